// The family's kernels, as its operators see them.
#pragma once
#include <vector>

#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// The tables of one call share a dtype.
struct Table {
  Buffer values, indices;
  Buffer selected;  // a row for each index, `stride` elements apart
  uint32_t rows, width, stride;
};

// From `values` to `selected`.
void select_rows(const Stream& stream, const std::vector<Table>& tables);

// The transpose: each row of `values` becomes the sum of those selected from it.
void add_rows(const Stream& stream, const std::vector<Table>& tables);

}  // namespace fbgemm_xpu::kernels
