// The lists of one jagged dimension, from offsets that have their leading zero.
#pragma once
#include <algorithm>

#include "primitives/positions.hpp"
#include "runtime/teams.hpp"

namespace fbgemm_xpu {

struct Lists {
  struct Extent {
    uint32_t start, length;
    uint32_t kept;  // the length after truncation
  };

  Positions offsets;
  uint32_t count, entries;  // of lists, and of what they list
  uint32_t max_length;

  Lists() = default;
  Lists(Buffer offsets, uint32_t entries, uint32_t max_length)
      : offsets(offsets), count(offsets.size - 1), entries(entries), max_length(max_length) {}

  // An invalid list is empty, and so is one past the last.
  Extent extent(uint32_t list, Fault fault) const {
    const uint32_t start = offsets[list], end = offsets[list + 1];
    if (start <= end && end <= entries)
      return {start, end - start, std::min(end - start, max_length)};
    fault.raise();
    return {};
  }

  // Zeroes this sub-group's share of the rows that are in no list.
  template <class Unit>
  void clear_unlisted(uint32_t sub_group, uint32_t lane, uint32_t sub_groups, uint32_t width,
                      Unit* results) const {
    const uint32_t items = std::min<uint32_t>(sub_groups, kMaxElements / kLanes) * kLanes;
    const uint32_t item = sub_group * kLanes + lane;  // if it wraps, two store the same zeros
    const uint32_t first = std::min(offsets[0], entries) * width;
    const uint32_t end = std::min(offsets[count], entries) * width;
#pragma unroll 1
    for (uint32_t at = item; at < first; at += items) results[at] = Unit{};
#pragma unroll 1
    for (uint32_t at = end + item; at < entries * width; at += items) results[at] = Unit{};
  }
};

}  // namespace fbgemm_xpu
