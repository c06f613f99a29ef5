// The family's kernels, as its operators see them.
#pragma once
#include <vector>

#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// Pooled embeddings: a row for each sample, in which the features lie side by side.
struct Pooled {
  Buffer values;
  uint32_t width;
};

// Feature i of `output` is feature `permute[i]` of `input`.
struct FeaturePermute {
  Buffer permute, input_offsets, output_offsets;
};

void permute_features(const Stream& stream, const FeaturePermute& features, uint32_t rows,
                      Pooled input, Pooled output);

// The columns of a table of moves, each of which carries one feature.
enum Move : uint32_t { kFromTensor, kToTensor, kFromColumn, kToColumn, kLength, kNext, kMoveSize };

// Features that go to the same place are added. `reverse` swaps the ends of each move.
void regroup(const Stream& stream, Buffer moves, bool reverse, uint32_t rows,
             const std::vector<Pooled>& inputs, const std::vector<Pooled>& outputs);

// Fills three tensors in turn, for the launches of one.
void upload(const Stream& stream, const std::vector<int32_t>& words, Buffer first, Buffer second,
            Buffer third);

}  // namespace fbgemm_xpu::kernels
