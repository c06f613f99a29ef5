// What `group_by_row` takes and gives.
#pragma once
#include <algorithm>

#include "primitives/positions.hpp"
#include "primitives/radix_sort.hpp"

namespace fbgemm_xpu {

// One table's indices. Rows and indices are numbered through all the tables.
struct IndexList {
  Positions indices;
  uint32_t count, rows;
  uint32_t first_index, first_row;

  // A bad index counts as the last row, so that the groups always hold every index once.
  uint32_t row(uint32_t index) const { return std::min(index, rows - 1); }
};

struct IndexGroups {
  struct alignas(8) Range {
    uint32_t begin, end;
  };

  Range* ranges;  // of `order`, for each row; null if not wanted
  Keyed* order;   // rows, and the numbers of their indices
};

}  // namespace fbgemm_xpu
