// Padding, unpadding and elementwise arithmetic, for lists that offsets describe.
#pragma once
#include <tuple>

#include "jagged_dense/jagged.hpp"

namespace fbgemm_xpu {
namespace {

Tensor to_padded(const Call& call, Tensor values, Tensors offsets, Sizes max_lengths,
                 double padding) {
  values = call.input("values", values, kNumberTypes);
  call.expect(values.dim() == 1 || values.dim() == 2, "values to have 1 or 2 dimensions, got ",
              values.dim());
  call.expect(max_lengths.size() == offsets.size(), "max_lengths to have ", offsets.size(),
              " entries, like offsets, got ", max_lengths.size());
  for (const int64_t length : max_lengths) call.expect_size("max_lengths", length);
  return Jagged(call, "offsets", std::move(offsets)).pad(values, max_lengths, padding);
}
FBGEMM_XPU_OPERATOR(to_padded,
                    "jagged_to_padded_dense_forward(Tensor values, Tensor[] offsets, "
                    "SymInt[] max_lengths, float padding_value=0.) -> Tensor");

Tensor to_padded_backward(const Call& call, Tensor grad, Tensors offsets, int64_t rows) {
  const bool has_width = grad.dim() != int64_t(offsets.size()) + 1;
  const Jagged jagged(call, "offsets", std::move(offsets));
  call.expect_size("total_L", rows);
  return jagged.unpad(jagged.dense("grad_output", grad, kNumberTypes, has_width), rows);
}
FBGEMM_XPU_OPERATOR(to_padded_backward,
                    "jagged_to_padded_dense_backward(Tensor grad_output, Tensor[] offsets, "
                    "SymInt total_L) -> Tensor");

Tensor to_jagged(const Call& call, Tensor dense, Tensors offsets, std::optional<int64_t> rows) {
  const Jagged jagged(call, "x_offsets", std::move(offsets));
  dense = jagged.dense("dense", dense, kNumberTypes);
  return jagged.unpad(dense, call.given_or_last("total_L", rows, jagged.innermost()));
}
FBGEMM_XPU_OPERATOR(to_jagged,
                    "dense_to_jagged_forward(Tensor dense, Tensor[] x_offsets, "
                    "SymInt? total_L=None) -> Tensor");

// Checked jagged values and a dense tensor that goes with them.
struct Operands {
  Operands(const Call& call, const Tensor& given_values, Tensors offsets, const char* dense_name,
           const Tensor& given_dense, Dtypes dtypes = kArithmeticTypes)
      : call(call),
        values(call.input("x_values", given_values, dtypes, 2)),
        jagged(call, "x_offsets", std::move(offsets)),
        dense(jagged.dense_for(dense_name, given_dense, values)) {}

  Tensor combine(kernels::Combination terms) const {
    const Tensor results = call.output(values, values.sizes());
    if (!terms.values) terms.values = buffer(values);
    terms.dense = buffer(dense);
    kernels::combine(call.stream(), jagged.layout(values, dense), terms, buffer(results));
    return results;
  }

  const Call& call;
  Tensor values;
  Jagged jagged;
  Tensor dense;
};

Tensor add(const Call& call, Tensor values, Tensors offsets, Tensor dense) {
  return Operands(call, values, std::move(offsets), "y", dense).combine({});
}
// For tracing, which must not see an operator return its arguments.
FBGEMM_XPU_OPERATOR(add,
                    "_jagged_dense_add(Tensor x_values, Tensor[] x_offsets, Tensor y) -> Tensor");

std::tuple<Tensor, Tensors> add_with_offsets(const Call& call, Tensor values, Tensors offsets,
                                             Tensor dense) {
  return {add(call, values, offsets, dense), offsets};
}
FBGEMM_XPU_OPERATOR(add_with_offsets,
                    "jagged_dense_elementwise_add_jagged_output(Tensor x_values, "
                    "Tensor[] x_offsets, Tensor y) -> (Tensor, Tensor[])");

Tensor add_two(const Call& call, Tensor values, Tensors offsets, Tensor dense, Tensor addend) {
  const Operands operands(call, values, std::move(offsets), "y_0", dense);
  if (values.scalar_type() == ScalarType::BFloat16 && addend.scalar_type() == ScalarType::Float)
    addend = torch::stable::to(addend, ScalarType::BFloat16);  // the one mix that FBGEMM takes
  addend = operands.jagged.dense("y_1", addend, {dense.scalar_type()});
  call.expect_shape("y_1", addend, dense.sizes());
  return operands.combine({.addend = buffer(addend)});
}
FBGEMM_XPU_OPERATOR(add_two,
                    "jagged_dense_dense_elementwise_add_jagged_output_forward(Tensor x_values, "
                    "Tensor[] x_offsets, Tensor y_0, Tensor y_1) -> Tensor");

Tensor multiply(const Call& call, Tensor values, Tensors offsets, Tensor dense) {
  return Operands(call, values, std::move(offsets), "y", dense).combine({.multiply = true});
}
FBGEMM_XPU_OPERATOR(multiply,
                    "jagged_dense_elementwise_mul_forward(Tensor x_values, Tensor[] x_offsets, "
                    "Tensor y) -> Tensor");

std::tuple<Tensor, Tensor> multiply_backward(const Call& call, Tensor grad, Tensors offsets,
                                             Tensor dense, Tensor values) {
  const Operands operands(call, values, std::move(offsets), "y", dense, kGradientTypes);
  grad = call.input_like("grad_output", grad, values, values.sizes());
  const Tensor dense_grad = operands.jagged.new_dense(dense, dense.sizes());
  kernels::pad_product(call.stream(), operands.jagged.layout(values, dense), buffer(grad),
                       buffer(operands.values), buffer(dense_grad));
  return {operands.combine({.values = buffer(grad), .multiply = true}), dense_grad};
}
FBGEMM_XPU_OPERATOR(multiply_backward,
                    "jagged_dense_elementwise_mul_backward(Tensor grad_output, Tensor[] x_offsets, "
                    "Tensor y, Tensor x_values) -> (Tensor, Tensor)");

}  // namespace
}  // namespace fbgemm_xpu
