// Padding and unpadding, for lists that lengths describe.
#pragma once
#include <tuple>

#include "jagged_dense/jagged.hpp"

namespace fbgemm_xpu {
namespace {

// `lengths` is `[batch]` or `[keys][batch]`. The result has one more column.
Tensor offsets_of(const Call& call, const Tensor& lengths, int64_t least_total = 0) {
  Sizes shape = lengths.sizes().vec();
  ++shape.back();
  const Tensor offsets = call.output(ScalarType::Int, shape);
  kernels::offsets_by_key(call.stream(), buffer(lengths), offsets.numel() / shape.back(),
                          least_total, buffer(offsets));
  return offsets;
}

std::tuple<Tensor, Optional> pack_v2(const Call& call, Tensor values, Tensor lengths,
                                     int64_t max_length, bool pad_minf, bool with_mask) {
  values = call.input("t_in", values, pad_minf ? kGradientTypes : kNumberTypes);
  call.expect(values.dim() > 0, "t_in to have at least 1 dimension, got 0");
  lengths = call.input_1d("lengths", lengths, kIndexTypes);
  call.expect_size("max_length", max_length);
  const Tensor packed = Jagged(call, "lengths", {offsets_of(call, lengths, values.size(0))})
                            .pad(values, {max_length}, pad_minf ? -INFINITY : 0);
  if (!with_mask) return {packed, std::nullopt};
  const Tensor mask = call.output(ScalarType::Bool, {lengths.numel(), max_length});
  kernels::mark_present(call.stream(), buffer(lengths), max_length, buffer(mask));
  return {packed, mask};
}
FBGEMM_XPU_OPERATOR(pack_v2,
                    "pack_segments_v2(Tensor t_in, Tensor lengths, SymInt max_length, "
                    "bool pad_minf=False, bool return_presence_mask=False) -> "
                    "(Tensor packed_segments, Tensor? presence_mask)");

Tensor pack(const Call& call, Tensor values, Tensor lengths, int64_t max_length) {
  return std::get<0>(pack_v2(call, values, lengths, max_length, false, false));
}
FBGEMM_XPU_OPERATOR(pack,
                    "pack_segments(Tensor t_in, Tensor lengths, SymInt max_length) -> Tensor");

Tensor pack_backward(const Call& call, Tensor grad, Tensor lengths, int64_t rows,
                     int64_t max_length) {
  call.check("data", grad, kNumberTypes, kernels::kDenseSizeBits);
  lengths = call.input_1d("lengths", lengths, kIndexTypes);
  call.expect(grad.dim() >= 2 && grad.size(0) == lengths.numel() && grad.size(1) == max_length,
              "data to have a shape that starts with ", lengths.numel(), " lengths and max_length ",
              max_length, ", got ", grad.sizes());
  call.expect_size("total_length", rows);
  return Jagged(call, "lengths", {offsets_of(call, lengths)}).unpad(made_contiguous(grad), rows);
}
FBGEMM_XPU_OPERATOR(pack_backward,
                    "pack_segments_backward(Tensor data, Tensor lengths, SymInt total_length, "
                    "SymInt max_length) -> Tensor");

// Several keys' lists, whose rows lie one key after another. It makes no views, which cost more
// than a launch.
class Stack {
 public:
  Stack(const Call& call, const Tensor& values, const Tensor& lengths, const Sizes& starts)
      : values_(buffer(values)),
        width_(row_width(values)),
        starts_(starts),
        offsets_(offsets_of(call, call.input("lengths", lengths, kIndexTypes, 2))) {
    call.expect_size("the jagged rows", values.size(0));
    call.expect_segments("lengths", lengths.size(1));
    call.expect(starts.size() == keys() + 1, "offset_per_key to have ", keys() + 1,
                " entries, one more than lengths has rows, got ", starts.size());
    call.expect(starts[0] >= 0 && std::ranges::is_sorted(starts) && starts.back() <= values.size(0),
                "offset_per_key to rise within 0 to ", values.size(0), ", got ", Shape(starts));
  }

  size_t keys() const { return offsets_.size(0); }
  int64_t batch() const { return offsets_.size(1) - 1; }

  kernels::JaggedLayout layout(size_t key, uint32_t max_length) const {
    const uint32_t size = batch() + 1, rows = starts_[key + 1] - starts_[key];
    return {1, {buffer(offsets_).part(key * size, size)}, {max_length}, rows, width_};
  }

  Buffer values(size_t key) const {
    return values_.part(starts_[key] * width_, (starts_[key + 1] - starts_[key]) * width_);
  }

 private:
  Buffer values_;
  uint32_t width_;
  const Sizes& starts_;
  Tensor offsets_;
};

template <int64_t kDimensions>
Tensors pad_stack(const Call& call, Tensor values, Tensor lengths, Sizes starts, Sizes max_lengths,
                  int64_t padding) {
  values = call.input("values", values, kNumberTypes, kDimensions);
  const Stack stack(call, values, lengths, starts);
  call.expect(max_lengths.size() == stack.keys(), "max_lengths_per_key to have ", stack.keys(),
              " entries, one for each row of lengths, got ", max_lengths.size());
  Tensors results;
  for (size_t key = 0; key < stack.keys(); ++key) {
    call.expect_size("max_lengths_per_key", max_lengths[key]);
    const int64_t shape[] = {stack.batch(), max_lengths[key], row_width(values)};
    results.push_back(call.output(values, Shape(shape, kDimensions + 1)));
    kernels::pad(call.stream(), stack.layout(key, max_lengths[key]), stack.values(key),
                 padding_bits(call, padding, values), buffer(results[key]));
  }
  return results;
}
FBGEMM_XPU_OPERATOR(
    pad_stack<1>,
    "stacked_jagged_1d_to_dense(Tensor values, Tensor lengths, int[] offset_per_key, "
    "int[] max_lengths_per_key, int padding_value) -> Tensor[]");
FBGEMM_XPU_OPERATOR(
    pad_stack<2>,
    "stacked_jagged_2d_to_dense(Tensor values, Tensor lengths, int[] offset_per_key, "
    "int[] max_lengths_per_key, int padding_value=0) -> Tensor[]");

// The gradient, for keys that cover all rows.
Tensor unpad_stack(const Call& call, Tensors grads, Tensor lengths, Sizes starts) {
  call.expect(!grads.empty() && starts.size() == grads.size() + 1 && starts[0] == 0,
              "offset_per_key to start at 0, and to have one more entry than grads");
  call.expect_dimensions("grads", grads[0], 3);
  const Tensor values = call.output(grads[0], {starts.back(), grads[0].size(2)});
  const Stack stack(call, values, lengths, starts);
  for (size_t key = 0; key < stack.keys(); ++key) {
    const Tensor grad = call.input("grads", grads[key], {values.scalar_type()}, 3);
    call.expect_shape("grads", grad, {stack.batch(), grad.size(1), values.size(1)});
    kernels::unpad(call.stream(), stack.layout(key, grad.size(1)), buffer(grad), stack.values(key));
  }
  return values;
}
FBGEMM_XPU_OPERATOR(unpad_stack,
                    "_stacked_dense_to_jagged(Tensor[] grads, Tensor lengths, "
                    "int[] offset_per_key) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
