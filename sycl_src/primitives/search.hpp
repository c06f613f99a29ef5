// Each finds the first index from `low` for which `is_before` is false, or else `high`. They stay
// in that range even if the data are not sorted.
#pragma once
#include <algorithm>

#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class IsBefore>
uint32_t search(uint32_t low, uint32_t high, IsBefore is_before) {
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    is_before(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

// For an answer that is probably close to `low`.
template <class IsBefore>
uint32_t search_nearby(uint32_t low, uint32_t high, IsBefore is_before) {
  uint32_t span = 1;
  for (; low + span <= high && is_before(low + span - 1); span *= 2) low += span;
  return search(low, std::min(high, low + span - 1), is_before);
}

// One answer for the whole sub-group, with a probe from each lane.
template <class IsBefore>
uint32_t search_together(SubGroup group, uint32_t low, uint32_t high, IsBefore is_before) {
  while (low < high) {
    const uint32_t step = divide_up(high - low, kLanes), probe = low + (group.lane + 1) * step - 1;
    low += step * group.count(is_before(std::min(probe, high - 1)) & (probe < high));
    high = std::min(high, low + step - 1);
  }
  return low;
}

}  // namespace fbgemm_xpu
