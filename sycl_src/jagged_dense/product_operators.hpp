// Matrix products of jagged values. Large, wide ones are torch's batched product, on padded copies.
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

struct Product {
  Product(const Call& call, const Tensor& left, const Tensor& offsets, int64_t max_length)
      : call(call),
        left(call.input("x_values", left, kGradientTypes, 2)),
        jagged(call, "x_offsets", {offsets}),
        longest(std::min(max_length, left.size(0))) {
    call.expect(max_length >= 0, "max_L to be at least 0, got ", max_length);
    call.expect_size("the jagged rows", left.size(0));
  }

  // torch's arithmetic is several times as fast as ours, but needs two more launches and passes.
  bool pays_to_pad(double columns) const {
    constexpr double kTermsForByte = 3, kTermsForItem = 96;
    const double width = left.size(1), matrix = width * columns;
    const double padded = jagged.batch() * (longest * (width + columns) + matrix);
    return std::min(left.size(0), jagged.batch() * longest) * matrix >
           kTermsForByte * padded * left.element_size() +
               kTermsForItem * call.stream().limits.resident_items;
  }

  Tensor padded(const Tensor& values) const { return jagged.pad(values, {longest}); }

  Tensor direct(kernels::ListProducts::Form form, const Tensor& right, Shape shape) const {
    const Tensor results = call.output(left, shape);
    call.size_of("the lists times their width", {jagged.batch(), shape.back()});
    kernels::multiply_lists(
        call.stream(),
        {form, buffer(jagged.innermost()), buffer(left), buffer(right), uint32_t(left.size(0)),
         uint32_t(longest), uint32_t(left.size(1)), uint32_t(shape.back())},
        buffer(results));
    return results;
  }

  const Call& call;
  Tensor left;
  Jagged jagged;
  int64_t longest;
};

Tensor jagged_dense_bmm(const Call& call, Tensor values, Tensor offsets, Tensor dense,
                        int64_t max_length) {
  using enum kernels::ListProducts::Form;
  const Product product(call, values, offsets, max_length);
  call.check("y", dense, {values.scalar_type()});
  call.expect_dimensions("y", dense, 3);
  const int64_t rows = values.size(0), width = values.size(1), columns = dense.size(2);
  call.expect_shape("y", dense, {product.jagged.batch(), width, columns});
  if (product.pays_to_pad(columns))
    return product.jagged.unpad(bmm(call, product.padded(product.left), dense), rows);
  if (dense.strides().equals({width * columns, 1, width}))  // as gradients pass it
    return product.direct(kTransposed, dense, {rows, columns});
  return product.direct(kDense, made_contiguous(dense), {rows, columns});
}
FBGEMM_XPU_OPERATOR(jagged_dense_bmm,
                    "jagged_dense_bmm_forward(Tensor x_values, Tensor x_offsets, Tensor y, "
                    "int max_L) -> Tensor");

Tensor jagged_jagged_bmm(const Call& call, Tensor left, Tensor right, Tensor offsets,
                         int64_t max_length) {
  const Product product(call, left, offsets, max_length);
  right = call.input("y_values", right, {left.scalar_type()}, 2);
  call.expect_shape("y_values", right, {left.size(0), right.size(1)});
  if (product.pays_to_pad(right.size(1)))
    return bmm(call, torch::stable::transpose(product.padded(product.left), 1, 2),
               product.padded(right));
  return product.direct(kernels::ListProducts::kJagged, right,
                        {product.jagged.batch(), left.size(1), right.size(1)});
}
FBGEMM_XPU_OPERATOR(jagged_jagged_bmm,
                    "jagged_jagged_bmm_forward(Tensor x_values, Tensor y_values, Tensor x_offsets, "
                    "int max_L) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
