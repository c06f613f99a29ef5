// The lists of one jagged dimension, from offsets that have their leading zero.
#pragma once
#include <algorithm>

#include "primitives/positions.hpp"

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
};

}  // namespace fbgemm_xpu
