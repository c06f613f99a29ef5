// Checks and result shapes of the family that reduces along each list of a jagged tensor.
#include <tuple>

#include "jagged_reduce/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {
namespace {

kernels::ListLayout layout(const Call& call, const Tensor& values, const Tensor& offsets,
                           int64_t max_length, int64_t heads = 1) {
  call.expect(max_length >= 0, "max_L to be at least 0, got ", max_length);
  call.expect_size("the jagged rows", values.size(0));
  call.size_of("the lists times their width", {offsets.numel() - 1, values.size(1)});
  return {buffer(offsets), uint32_t(values.size(0)), uint32_t(std::min(max_length, kMaxElements)),
          uint32_t(values.size(1) / heads), uint32_t(heads)};
}

Tensor softmax(const Call& call, Tensor values, Tensor offsets, int64_t max_length) {
  values = call.input("values", values, kFloatTypes, 2);
  offsets = call.offsets("x_offsets", offsets);
  const Tensor results = call.output(values, values.sizes());
  kernels::softmax(call.stream(), layout(call, values, offsets, max_length), buffer(values),
                   buffer(results));
  return results;
}
FBGEMM_XPU_OPERATOR(softmax,
                    "jagged_softmax_forward(Tensor values, Tensor x_offsets, int max_L) -> Tensor");

Tensor softmax_backward(const Call& call, Tensor grad, Tensor results, Tensor offsets,
                        int64_t max_length) {
  grad = call.input("grad_output", grad, kFloatTypes, 2);
  results = call.input_like("output", results, grad, grad.sizes());
  offsets = call.offsets("x_offsets", offsets);
  const Tensor value_grads = call.output(grad, grad.sizes());
  kernels::softmax_backward(call.stream(), layout(call, grad, offsets, max_length), buffer(grad),
                            buffer(results), buffer(value_grads));
  return value_grads;
}
FBGEMM_XPU_OPERATOR(softmax_backward,
                    "jagged_softmax_backward(Tensor grad_output, Tensor output, Tensor x_offsets, "
                    "int max_L) -> Tensor");

// Checks the three tensors of a weighted sum, and makes them contiguous.
kernels::ListLayout check_weighted(const Call& call, Tensor& weights, Tensor& values,
                                   Tensor& offsets) {
  weights = call.input("v", weights, kFloatTypes, 2);
  values = call.input("a_values", values, {weights.scalar_type()}, 2);
  offsets = call.offsets("a_offsets", offsets);
  const int64_t heads = std::max<int64_t>(
      call.whole_multiple("v", weights.size(0), "the batch of a_offsets", offsets.numel() - 1), 1);
  call.expect(weights.size(0) > 0 || offsets.numel() == 1, "v to have at least 1 head, got 0");
  call.expect_size("the rows of v", weights.size(0));
  call.expect(values.size(1) % heads == 0, "a_values to have a width that its ", heads,
              " heads divide, got ", values.size(1));
  return layout(call, values, offsets, weights.size(1), heads);
}

Tensor weighted_sums(const Call& call, Tensor weights, Tensor values, Tensor offsets) {
  const kernels::ListLayout lists = check_weighted(call, weights, values, offsets);
  const Tensor sums = call.output(weights, {weights.size(0), lists.head_width});
  kernels::weighted_sums(call.stream(), lists, {buffer(weights), buffer(values)}, buffer(sums));
  return sums;
}
FBGEMM_XPU_OPERATOR(weighted_sums,
                    "batched_dense_vec_jagged_2d_mul_forward(Tensor v, Tensor a_values, "
                    "Tensor a_offsets) -> Tensor");

std::tuple<Tensor, Tensor> weighted_sums_backward(const Call& call, Tensor grad, Tensor weights,
                                                  Tensor values, Tensor offsets) {
  const kernels::ListLayout lists = check_weighted(call, weights, values, offsets);
  grad = call.input_like("grad_output", grad, weights, {weights.size(0), lists.head_width});
  const Tensor weight_grads = call.output(weights, weights.sizes());
  const Tensor value_grads = call.output(values, values.sizes());
  kernels::weighted_sums_backward(call.stream(), lists, {buffer(weights), buffer(values)},
                                  buffer(grad), {buffer(weight_grads), buffer(value_grads)});
  return {weight_grads, value_grads};
}
FBGEMM_XPU_OPERATOR(weighted_sums_backward,
                    "batched_dense_vec_jagged_2d_mul_backward(Tensor grad_output, Tensor v, "
                    "Tensor a_values, Tensor a_offsets) -> (Tensor, Tensor)");

}  // namespace
}  // namespace fbgemm_xpu
