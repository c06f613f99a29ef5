// The family's kernels, as its operators see them. Their results are zero in rows that are in no
// list, or that `max_length` cuts off.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// Of jagged values, `[rows][heads][head_width]`.
struct ListLayout {
  Buffer offsets;
  uint32_t rows, max_length, head_width, heads = 1;
};

void softmax(const Stream& stream, const ListLayout& layout, Buffer values, Buffer results);

void softmax_backward(const Stream& stream, const ListLayout& layout, Buffer grads, Buffer results,
                      Buffer value_grads);

// Weights are `[list][heads][max_length]`, and sums `[list][heads][head_width]`.
struct WeightedRows {
  Buffer weights, values;
};

void weighted_sums(const Stream& stream, const ListLayout& layout, WeightedRows terms, Buffer sums);

void weighted_sums_backward(const Stream& stream, const ListLayout& layout, WeightedRows terms,
                            Buffer sum_grads, WeightedRows grads);

}  // namespace fbgemm_xpu::kernels
