// A stable sort of 32-bit keys with a value each. It looks only at the bits that keys can have.
//
// Each digit takes three steps, so that no work-group waits for another: count the digits of each
// tile, scan those counts, and move the tiles. A tile is first ordered in local memory, so that
// neighbouring lanes store to neighbouring places.
#pragma once
#include <utility>

#include "primitives/batches.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

struct alignas(8) Keyed {
  uint32_t key, value;
};

struct RadixPass {
  // The tile is as large as fits in 48 KB of local memory beside the counters.
  static constexpr uint32_t kBits = 9, kDigits = 1 << kBits, kPerLane = 12;
  static constexpr uint32_t kPerMember = kPerLane * kLanes, kTile = kPerLane * kGroupSize;
  static constexpr uint32_t kDigitsForItem = kDigits / kGroupSize;

  const Keyed* from;
  Keyed* to;
  uint32_t size, tiles, shift;
  uint32_t *counts, *earlier;  // by digit and then tile: in the tile, and in those before it
  uint32_t* totals;            // by digit

  uint32_t digit(Keyed item) const { return item.key >> shift & (kDigits - 1); }

  // A member owns consecutive items of its tile.
  static uint32_t first_own(const WorkGroup& group) {
    return group.index * kTile + group.member * kPerMember;
  }

  void count_own(const WorkGroup& group, uint32_t* counters) const {
    const uint32_t first = first_own(group);
    store_in_batches<kPerLane>(
        first + group.lane, std::min(first + kPerMember, size), kLanes,
        [&](uint32_t at) { return digit(from[at]); },
        [&](uint32_t, uint32_t digit) {
          sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                           sycl::access::address_space::local_space>(counters[digit])
              .fetch_add(1);
        });
  }
};

// These are templates so that only the families that sort compile them.
template <class Pass>
struct CountDigits {
  static constexpr uint32_t kDigits = Pass::kDigits;
  using Shared = std::array<uint32_t, kDigits>;

  Pass pass;

  void operator()(WorkGroup group, Shared& counters) const {
    const uint32_t item = group.member * kLanes + group.lane;
    for (uint32_t digit = item; digit < kDigits; digit += kGroupSize) counters[digit] = 0;
    sycl::group_barrier(group.all);
    pass.count_own(group, counters.data());
    sycl::group_barrier(group.all);
    for (uint32_t digit = item; digit < kDigits; digit += kGroupSize)
      pass.counts[digit * pass.tiles + group.index] = counters[digit];
  }
};

template <class Pass>
struct CountsOfDigits {
  struct Row {
    uint32_t size;
    const uint32_t* counts;
    uint32_t *earlier, *total;

    uint32_t term(uint32_t tile) const { return counts[tile]; }
    void store(uint32_t tile, uint32_t before, uint32_t count) const {
      earlier[tile] = before;
      if (tile == size - 1) *total = before + count;
    }
  };

  Pass pass;

  uint32_t count() const { return Pass::kDigits; }
  uint32_t longest() const { return pass.tiles; }
  void with_row(uint32_t digit, auto body) const {
    const uint32_t first = digit * pass.tiles;
    body(Row{pass.tiles, pass.counts + first, pass.earlier + first, pass.totals + digit});
  }
};

template <class Pass>
struct MoveByDigit {
  static constexpr uint32_t kDigits = Pass::kDigits, kOwnDigits = Pass::kDigitsForItem, kBatch = 4;

  struct Shared {
    Keyed ordered[Pass::kTile];
    uint32_t next[WorkGroup::kMembers][kDigits];  // where in `ordered` a member's next item goes
    uint32_t distance[kDigits];                   // from `ordered` to the result
  };

  Pass pass;

  void operator()(WorkGroup group, Shared& shared) const {
    const uint32_t item = group.member * kLanes + group.lane;
    uint32_t* const next = shared.next[group.member];
    for (uint32_t digit = group.lane; digit < kDigits; digit += kLanes) next[digit] = 0;
    sycl::group_barrier(group.lanes);
    pass.count_own(group, next);
    place_digits(group, shared, item * kOwnDigits);
    order_own(group, next, shared.ordered);
    sycl::group_barrier(group.all);

    const uint32_t size = std::min(Pass::kTile, pass.size - group.index * Pass::kTile);
#pragma unroll kBatch
    for (uint32_t at = item; at < size; at += kGroupSize) {
      const Keyed moved = shared.ordered[at];
      pass.to[shared.distance[pass.digit(moved)] + at] = moved;
    }
  }

  // Turns the members' counts into places. The scan's barriers come after the counting.
  void place_digits(const WorkGroup& group, Shared& shared, uint32_t first) const {
    // One scan serves the tile, in the low word, and the whole input, in the high one.
    uint64_t counts[kOwnDigits], own = 0;
    uint32_t earlier[kOwnDigits];
#pragma unroll
    for (uint32_t i = 0; i < kOwnDigits; ++i) {
      const uint32_t at = (first + i) * pass.tiles + group.index;
      earlier[i] = pass.earlier[at];
      own += counts[i] = uint64_t(pass.totals[first + i]) << 32 | pass.counts[at];
    }
    const uint64_t running = group.running_sum(own);
    uint64_t before =
        group.over_members(group.from_lane(kLanes - 1, running)).before + running - own;
#pragma unroll
    for (uint32_t i = 0; i < kOwnDigits; ++i) {
      uint32_t place = before;
      shared.distance[first + i] = (before >> 32) + earlier[i] - place;
#pragma unroll
      for (auto& next : shared.next) place += std::exchange(next[first + i], place);
      before += counts[i];
    }
    sycl::group_barrier(group.all);
  }

  void order_own(const WorkGroup& group, uint32_t* next, Keyed* ordered) const {
    const uint32_t first = Pass::first_own(group),
                   end = std::min(first + Pass::kPerMember, pass.size);
#pragma unroll 1
    for (uint32_t start = first; start < end; start += kBatch * kLanes) {
      const auto items = load_batch<kBatch>(start + group.lane, end, kLanes,
                                            [&](uint32_t at) { return pass.from[at]; });
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        const bool inside = start + i * kLanes + group.lane < end;
        const uint32_t digit = pass.digit(items[i]);
        uint32_t alike = group.vote(inside);
#pragma unroll
        for (uint32_t bit = 1; bit < kDigits; bit *= 2)
          alike &= group.vote(digit & bit) ^ (digit & bit ? 0 : ~0u);
        const uint32_t after = next[digit] + __builtin_popcount(alike & group.up_to_lane());
        sycl::group_barrier(group.lanes);
        if (inside) ordered[after - 1] = items[i];
        if (alike >> group.lane == 1) next[digit] = after;
        sycl::group_barrier(group.lanes);
      }
    }
  }
};

// `items` is a whole scratch buffer of Keyed, with keys below 2^bits. The result replaces it.
template <class Pass = RadixPass>
Buffer radix_sort(const Stream& stream, Buffer items, uint32_t bits) {
  const Workspace& workspace = *stream.workspace;
  const uint32_t tiles = divide_up(items.size, Pass::kTile), cells = Pass::kDigits * tiles;
  Buffer spare = workspace.scratch(items.size, sizeof(Keyed));
  const Buffer counters = workspace.scratch(2 * cells + Pass::kDigits);
  uint32_t* const counts = counters.as<uint32_t>();
  for (uint32_t shift = 0; shift < bits; shift += Pass::kBits) {
    const Pass pass{items.as<Keyed>(), spare.as<Keyed>(), items.size, tiles, shift, counts,
                    counts + cells,    counts + 2 * cells};
    launch_work_groups(stream, tiles, CountDigits<Pass>{pass});
    scan_short_rows<uint32_t>(stream, CountsOfDigits<Pass>{pass});
    launch_work_groups(stream, tiles, MoveByDigit<Pass>{pass});
    std::swap(items, spare);
  }
  workspace.release(spare);
  workspace.release(counters);
  return items;
}

}  // namespace fbgemm_xpu
