// The family's kernels, as its operators see them.
#pragma once
#include <vector>

#include "embedding_lookup/lookup.hpp"

namespace fbgemm_xpu::kernels {

// A lookup whose `result` is the gradient. Rows are numbered through all tables, below 2^row_bits.
struct Backward {
  Lookup lookup;
  Buffer first_rows;  // int64: of each feature's table, and then the number of rows
  uint32_t row_bits;
};

enum class Optimizer {
  kSgd,
  kAdagrad,
  kRowwiseAdagrad,
  kAdam,
  kPartialRowwiseAdam,
  kLamb,
  kPartialRowwiseLamb,
  kLars
};

// Each optimizer reads those that it has.
struct Settings {
  enum Decay { kL2 = 1, kDecoupled = 2, kGlobal = 5 };

  float learning_rate, eps, beta1, beta2, weight_decay, max_norm, eta, momentum, least_decay;
  uint32_t decay_mode;
  float iteration;
  float correction1, correction2;  // of the moments' bias, as factors
};

struct Step {
  Optimizer optimizer;
  Settings settings;
  // A number for each element, twice, and then for each row, twice. Any may be absent.
  Storage states[4];
  Buffer seed;  // for stochastic rounding
};

// Updates each row that the lookup read, once, from the sum of its gradients.
void update(const Stream& stream, const Backward& backward, const Step& step);

// Lists those rows, and adds their sums to `sums`, which has a row for each. Both start as zeros.
void sparse_gradient(const Stream& stream, const Backward& backward, Buffer rows,
                     const Storage& sums);

// `wanted` has a flag for each feature, or is absent.
void sample_weight_gradient(const Stream& stream, const Lookup& lookup, Buffer wanted,
                            Buffer gradient);

// Each id's sample weight, times the decay that its row has missed since `last_steps`.
void decayed_weights(const Stream& stream, const Bags& bags, const Storage& last_steps,
                     const Settings& settings, Buffer sample_weights, Buffer decayed);

}  // namespace fbgemm_xpu::kernels
