// One lookup in a batch of embedding tables, as operators describe it to kernels.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// Tables and optimizer state, which are exempt from the limit on a tensor's size.
struct Storage {
  Buffer buffer;  // its `size` is meaningless
  uint64_t size = 0;
  Buffer starts;  // int64: where each feature's table begins
};

// Ids, listed by feature and then by bag.
struct Bags {
  Buffer ids, offsets;
  uint32_t features;
  Buffer first_bags;  // of each feature, if their batches differ
};

enum class Pooling { kSum, kMean, kNone };

struct Lookup {
  Storage tables;
  Bags bags;
  Pooling pooling;
  Buffer sample_weights;
  Buffer columns;  // where each feature begins in a row of the result
  uint32_t max_width;

  Buffer result;      // or its gradient
  uint32_t width;     // of a row of the result
  uint32_t stride;    // between those rows
  Buffer bag_places;  // in the result, if the batches differ
};

}  // namespace fbgemm_xpu::kernels
