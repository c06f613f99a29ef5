// Checks of the family that trains embedding tables. compositions.py has the names that users call.
#include <cmath>
#include <string_view>
#include <tuple>

#include "embedding_lookup/arguments.hpp"
#include "embedding_update/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

using enum ScalarType;
using kernels::Optimizer;

struct Known {
  std::string_view name;
  Optimizer optimizer;
  uint32_t needed, allowed;  // a bit for each of a Step's states
};

constexpr Known kOptimizers[] = {
    {"sgd", Optimizer::kSgd, 0b0000, 0b0000},
    {"adagrad", Optimizer::kAdagrad, 0b0001, 0b0001},
    {"rowwise_adagrad", Optimizer::kRowwiseAdagrad, 0b0100, 0b1100},
    {"adam", Optimizer::kAdam, 0b0011, 0b0111},
    {"partial_rowwise_adam", Optimizer::kPartialRowwiseAdam, 0b0101, 0b0101},
    {"lamb", Optimizer::kLamb, 0b0011, 0b0011},
    {"partial_rowwise_lamb", Optimizer::kPartialRowwiseLamb, 0b0101, 0b0101},
    {"lars_sgd", Optimizer::kLars, 0b0001, 0b0001},
};

// `numbers` are the floats that follow the learning rate in Settings.
kernels::Settings settings(const Call& call, const Tensor& rate, const std::vector<double>& numbers,
                           int64_t decay_mode, int64_t iteration) {
  call.expect(rate.is_cpu() && rate.scalar_type() == Float && rate.numel() == 1,
              "learning_rate_tensor to be one Float on cpu");
  call.expect(numbers.size() == 8, "8 settings, got ", numbers.size());
  const auto at = [&](size_t i) { return float(numbers[i]); };
  const auto correction = [&](float beta) {
    return float(1 / (1 - std::pow(double(beta), iteration)));
  };
  return {*static_cast<const float*>(rate.const_data_ptr()),
          at(0),
          at(1),
          at(2),
          at(3),
          at(4),
          at(5),
          at(6),
          at(7),
          uint32_t(decay_mode),
          float(iteration),
          correction(at(1)),
          correction(at(2))};
}

Buffer first_rows_of(LookupArguments& arguments, const Tensor& first_rows, uint32_t features) {
  return arguments.sized("hash_size_cumsum", first_rows, {Long}, features + 1,
                         "one more than the features");
}

kernels::Backward backward(const Call& call, LookupArguments& arguments, kernels::Lookup lookup,
                           const Tensor& grad, const Tensor& first_rows, int64_t row_bits) {
  call.expect(row_bits >= 0 && row_bits <= kSizeBits,
              "fewer than 2^31 rows in all tables, got total_hash_size_bits ", row_bits);
  arguments.add_gradient(lookup, grad);
  return {lookup, first_rows_of(arguments, first_rows, lookup.bags.features), uint32_t(row_bits)};
}

void update(const Call& call, Tensor grad, Tensor tables, LookupTensors tensors, int64_t width,
            int64_t max_width, int64_t pooling, Tensor first_rows, int64_t row_bits, Text name,
            Tensors states, Tensors state_starts, Sizes kinds, Tensor rate,
            std::vector<double> numbers, int64_t decay_mode, int64_t iteration, Optional seed) {
  const Known* const known = std::ranges::find(kOptimizers, std::string_view(name), &Known::name);
  call.expect(known != std::end(kOptimizers), "a known optimizer, got ", std::string_view(name));
  uint32_t given = 0;
  for (const int64_t kind : kinds) given |= 1u << std::min<uint64_t>(kind, 31);
  call.expect(states.size() == kinds.size() && state_starts.size() == kinds.size() &&
                  !(known->needed & ~given) && !(given & ~known->allowed),
              "the states of ", known->name);
  LookupArguments arguments(call);
  const kernels::Lookup lookup =
      arguments.training_lookup(tables, tensors, width, max_width, pooling, true);
  kernels::Step step{known->optimizer, settings(call, rate, numbers, decay_mode, iteration)};
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Buffer starts = arguments.keep(call.input_1d("state_offsets", state_starts[i], {Long}));
    call.expect(starts.size >= lookup.bags.features,
                "state_offsets to have an element for each feature, got ", starts.size);
    step.states[kinds[i]] =
        arguments.storage("the optimizer's state", states[i], kFloatTypes, starts, true);
  }
  if (seed && tables.scalar_type() == Half)
    step.seed = arguments.sized("seed", *seed, {Int}, 1, "the seed");
  kernels::update(call.stream(), backward(call, arguments, lookup, grad, first_rows, row_bits),
                  step);
}
FBGEMM_XPU_OPERATOR(
    update,
    "_embedding_update(Tensor grad_output, Tensor(a!) weights, Tensor?[] tensors, SymInt total_D, "
    "SymInt max_D, int pooling_mode, Tensor hash_size_cumsum, int total_hash_size_bits, "
    "str optimizer, Tensor(b!)[] states, Tensor[] state_offsets, int[] state_kinds, "
    "Tensor learning_rate_tensor, float[] settings, int weight_decay_mode, SymInt iter, "
    "Tensor? seed) -> ()");

// Both results must start as zeros.
void sparse_gradient(const Call& call, Tensor grad, Tensor tables, LookupTensors tensors,
                     int64_t width, int64_t max_width, int64_t pooling, Tensor first_rows,
                     int64_t row_bits, Tensor rows, Tensor sums) {
  LookupArguments arguments(call);
  const kernels::Lookup lookup =
      arguments.training_lookup(tables, tensors, width, max_width, pooling);
  call.expect(rows.is_contiguous(), "rows to be contiguous");
  call.check("rows", rows, {Long});
  call.expect_shape("sums", sums, {rows.numel(), max_width});
  kernels::sparse_gradient(call.stream(),
                           backward(call, arguments, lookup, grad, first_rows, row_bits),
                           buffer(rows), arguments.storage("sums", sums, kFloatTypes, {}, true));
}
FBGEMM_XPU_OPERATOR(sparse_gradient,
                    "_embedding_sparse_gradient(Tensor grad_output, Tensor weights, "
                    "Tensor?[] tensors, SymInt total_D, SymInt max_D, int pooling_mode, "
                    "Tensor hash_size_cumsum, int total_hash_size_bits, Tensor(a!) rows, "
                    "Tensor(b!) sums) -> ()");

Tensor sample_weight_gradient(const Call& call, Tensor grad, Tensor tables, LookupTensors tensors,
                              int64_t width, int64_t max_width, int64_t pooling, Optional wanted) {
  LookupArguments arguments(call);
  kernels::Lookup lookup = arguments.training_lookup(tables, tensors, width, max_width, pooling);
  arguments.add_gradient(lookup, grad);
  const Buffer flags =
      wanted && wanted->numel()
          ? arguments.sized("feature_requires_grad", *wanted, kIndexTypes, lookup.bags.features)
          : Buffer{};
  const Tensor gradient = call.output(Float, {lookup.bags.ids.size});
  kernels::sample_weight_gradient(call.stream(), lookup, flags, buffer(gradient));
  return gradient;
}
FBGEMM_XPU_OPERATOR(sample_weight_gradient,
                    "_embedding_sample_weight_gradient(Tensor grad_output, Tensor weights, "
                    "Tensor?[] tensors, SymInt total_D, SymInt max_D, int pooling_mode, "
                    "Tensor? feature_requires_grad) -> Tensor");

Tensor decayed_weights(const Call& call, Tensor tables, LookupTensors tensors, int64_t width,
                       int64_t max_width, int64_t pooling, Tensor first_rows, Tensor last_steps,
                       Tensor rate, std::vector<double> numbers, int64_t iteration) {
  LookupArguments arguments(call);
  const kernels::Lookup lookup =
      arguments.training_lookup(tables, tensors, width, max_width, pooling);
  const Buffer starts = first_rows_of(arguments, first_rows, lookup.bags.features);
  const Tensor decayed = call.output(Float, {lookup.bags.ids.size});
  kernels::decayed_weights(
      call.stream(), lookup.bags, arguments.storage("prev_iter_dev", last_steps, {Float}, starts),
      settings(call, rate, numbers, 0, iteration), lookup.sample_weights, buffer(decayed));
  return decayed;
}
FBGEMM_XPU_OPERATOR(
    decayed_weights,
    "_embedding_decayed_weights(Tensor weights, Tensor?[] tensors, SymInt total_D, "
    "SymInt max_D, int pooling_mode, Tensor hash_size_cumsum, Tensor prev_iter_dev, "
    "Tensor learning_rate_tensor, float[] settings, SymInt iter) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
