// Counting, the one use of atomics: the totals do not depend on the order.
#pragma once
#include "runtime/teams.hpp"

namespace fbgemm_xpu {

template <sycl::memory_scope kScope>
using Counter = sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, kScope>;

using LocalCounter =
    sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                     sycl::access::address_space::local_space>;

// Whether this is the last of `lanes`, which have a bit each.
inline bool is_last_of(SubGroup group, uint32_t lanes) { return lanes >> group.lane == 1; }

// The lanes that are `inside` and have this lane's digit, which is below `digits`.
template <uint32_t kUnrolled>
uint32_t lanes_alike(SubGroup group, uint32_t digit, uint32_t digits, bool inside) {
  uint32_t alike = group.vote(inside);
#pragma unroll kUnrolled
  for (uint32_t bit = 1; bit < digits; bit *= 2)
    alike &= group.vote(digit & bit) ^ (digit & bit ? 0 : ~0u);
  return alike;
}

// Adds the lanes `alike`, which share `counter`, to it. Returns its value at this lane's turn.
uint32_t count_in_turn(SubGroup group, auto& counter, uint32_t alike) {
  sycl::group_barrier(group.lanes);
  const uint32_t after = counter + __builtin_popcount(alike & group.up_to_lane());
  sycl::group_barrier(group.lanes);
  if (is_last_of(group, alike)) counter = after;
  return after - 1;
}

}  // namespace fbgemm_xpu
