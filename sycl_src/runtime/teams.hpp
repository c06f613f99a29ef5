// The work-items that a kernel can use together. All of them must reach each function together.
#pragma once
#include <array>

#include "runtime/sycl.hpp"

namespace fbgemm_xpu {

inline constexpr uint32_t kLanes = 32;  // every Intel GPU offers this sub-group size

template <class T>
struct Prefix {
  T before, total;
};

// SYCL's own shuffle of a struct goes through memory.
template <class T>
T by_word(T value, auto shuffle) {
  auto words = sycl::bit_cast<std::array<uint32_t, sizeof(T) / 4>>(value);
#pragma unroll
  for (uint32_t& word : words) word = shuffle(word);
  return sycl::bit_cast<T>(words);
}

struct SubGroup {
  sycl::sub_group lanes;
  uint32_t index;  // within the launch
  uint32_t lane;

  // Bit i is lane i's answer.
  uint32_t vote(bool answer) const {
    uint32_t bits;
    sycl::ext::oneapi::group_ballot(lanes, answer).extract_bits(bits);
    return bits;
  }

  uint32_t count(bool answer) const { return __builtin_popcount(vote(answer)); }

  // The bits of this lane and the lanes before it.
  uint32_t up_to_lane() const { return (2u << lane) - 1; }

  // The bitwise or over all lanes.
  uint32_t unite(uint32_t bits) const {
    return sycl::reduce_over_group(lanes, bits, sycl::bit_or<>());
  }

  template <class T>
  T sum(T value) const {
    return sycl::reduce_over_group(lanes, value, sycl::plus<>());
  }

  // The sum over this lane and the lanes before it.
  template <class T>
  T running_sum(T value) const {
#pragma unroll
    for (uint32_t distance = 1; distance < kLanes; distance *= 2) {
      const T earlier = sycl::shift_group_right(lanes, value, distance);
      if (lane >= distance) value += earlier;
    }
    return value;
  }

  template <class T>
  T from_lane(uint32_t source, T value) const {
    return by_word(value,
                   [&](uint32_t word) { return sycl::select_from_group(lanes, word, source); });
  }

  // For a value that all lanes share. Told so, Intel's compiler keeps one copy instead of 32.
  template <class T>
  T uniform(T value) const {
    return by_word(value, [&](uint32_t word) { return sycl::group_broadcast(lanes, word); });
  }

  // Combines the values of lanes that are a multiple of `step` apart, within runs of `span` lanes.
  // Both are powers of two. The order is fixed, which that of SYCL's own reduction is not.
  template <class T>
  T combine(T value, uint32_t step, uint32_t span, auto operation) const {
    for (; step < span; step *= 2) value = operation(value, from_lane(lane ^ step, value));
    return value;
  }

  // A sub-group can stand in for a WorkGroup, as its only member.
  static constexpr uint32_t kMembers = 1, member = 0;

  template <class T>
  Prefix<T> over_members(T own) const {
    return {0, own};
  }

  template <class T>
  T total(T own) const {
    return sum(own);
  }
};

// Several sub-groups. `index` is the work-group's.
struct WorkGroup : SubGroup {
  static constexpr uint32_t kMembers = 8;  // 256 work-items, which every GPU allows

  sycl::group<1> all;
  uint32_t member;
  void* slots;  // local memory, 8 bytes for each member

  uint32_t item() const { return member * kLanes + lane; }

  // Takes a value that is the same in all lanes of a member. Lane m gets member m's, and the lanes
  // after the last member get `otherwise`.
  template <class T>
  T from_members(T own, T otherwise) const {
    T* const values = static_cast<T*>(slots);
    if (lane == 0) values[member] = own;
    sycl::group_barrier(all);
    // Every lane loads: in a sanitized build, the CPU driver miscompiles a load by only some.
    const T value = values[lane % kMembers];
    sycl::group_barrier(all);
    return lane < kMembers ? value : otherwise;
  }

  template <class T>
  Prefix<T> over_members(T own) const {
    const T other = from_members<T>(own, 0);
    return {sum<T>(lane < member ? other : 0), sum(other)};
  }

  // The sum over all work-items.
  template <class T>
  T total(T own) const {
    return sum(from_members<T>(sum(own), 0));
  }
};

}  // namespace fbgemm_xpu
