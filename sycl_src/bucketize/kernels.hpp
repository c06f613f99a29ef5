// The family's kernels, as its operators see them.
#pragma once
#include <vector>

#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// Which rank each id belongs to. All buffers have an entry for each feature, and may be absent.
// Without block sizes, there is one feature and its ids are dealt in turn.
struct Sharding {
  uint32_t ranks;
  Buffer block_sizes, total_blocks, keep_ids_by_feature;
  std::vector<Buffer> boundaries;
  bool keep_ids = false;
  bool ids_are_ranks = false;
};

struct Bags {
  Buffer lengths, ids, weights;
  Buffer batch_sizes;  // of each feature; absent if they are equal
};

// Absent results are not computed. `positions` needs `lengths`, and that needs the bags' own.
struct Buckets {
  Buffer lengths, ids, weights, positions;
  Buffer destinations, ranks;  // of each id, in the input's order
};

void bucketize(const Stream& stream, const Sharding& sharding, const Bags& bags,
               const Buckets& buckets);

}  // namespace fbgemm_xpu::kernels
