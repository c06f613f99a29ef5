// Matrix products of jagged values: torch's batched product, on padded copies.
#pragma once
#include "jagged_dense/jagged.hpp"

namespace fbgemm_xpu {
namespace {

// Autocast leaves the `out` variant alone, but autograd refuses it.
Tensor bmm(const Call& call, const Tensor& left, const Tensor& right) {
  using torch::stable::detail::from, torch::stable::detail::to;
  const Tensor product = call.output(left, {left.size(0), left.size(1), right.size(2)});
  std::array<StableIValue, 3> stack{from(left), from(right), from(product)};
  const bool grad_mode = aoti_torch_grad_mode_is_enabled();
  aoti_torch_grad_mode_set_enabled(false);
  const auto error = torch_call_dispatcher("aten::bmm", "out", stack.data(), TORCH_ABI_VERSION);
  aoti_torch_grad_mode_set_enabled(grad_mode);
  TORCH_ERROR_CODE_CHECK(error);
  return to<Tensor>(stack[0]);
}

Tensor padded(const Call& call, const Jagged& jagged, const Tensor& values, int64_t max_length) {
  call.expect(max_length >= 0, "max_L to be at least 0, got ", max_length);
  return jagged.pad(values, {std::min(max_length, values.size(0))});
}

Tensor jagged_dense_bmm(const Call& call, Tensor values, Tensor offsets, Tensor dense,
                        int64_t max_length) {
  values = call.input("x_values", values, kGradientTypes, 2);
  const Jagged jagged(call, "x_offsets", {offsets});
  call.check("y", dense, {values.scalar_type()});  // gradients pass it transposed
  call.expect_dimensions("y", dense, 3);
  call.expect_shape("y", dense, {jagged.batch(), values.size(1), dense.size(2)});
  return jagged.unpad(bmm(call, padded(call, jagged, values, max_length), dense), values.size(0));
}
FBGEMM_XPU_OPERATOR(jagged_dense_bmm,
                    "jagged_dense_bmm_forward(Tensor x_values, Tensor x_offsets, Tensor y, "
                    "int max_L) -> Tensor");

Tensor jagged_jagged_bmm(const Call& call, Tensor left, Tensor right, Tensor offsets,
                         int64_t max_length) {
  left = call.input("x_values", left, kGradientTypes, 2);
  right = call.input("y_values", right, {left.scalar_type()}, 2);
  call.expect_shape("y_values", right, {left.size(0), right.size(1)});
  const Jagged jagged(call, "x_offsets", {offsets});
  return bmm(call, torch::stable::transpose(padded(call, jagged, left, max_length), 1, 2),
             padded(call, jagged, right, max_length));
}
FBGEMM_XPU_OPERATOR(jagged_jagged_bmm,
                    "jagged_jagged_bmm_forward(Tensor x_values, Tensor y_values, Tensor x_offsets, "
                    "int max_L) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
