// A slice of each segment. With its two starts swapped, the second operator is the gradient.
#pragma once
#include <cstdlib>
#include <tuple>

#include "jagged_select/selection.hpp"

namespace fbgemm_xpu {
namespace {

struct SliceInput {
  SliceInput(const Call& call, const Tensor& values, const Tensor& lengths, int64_t slice_length)
      : call(call),
        values(call.input_1d("x_values", values, kValueTypes)),
        lengths(call.input_1d("x_lengths", lengths, kIndexTypes)),
        longest(std::abs(std::clamp(slice_length, -kMaxElements, kMaxElements))) {
    call.expect_segments("x_lengths", lengths.numel());
  }

  Tensor like_lengths(const char* argument, const Tensor& tensor) const {
    return call.input_sized(argument, tensor, kIndexTypes, lengths.numel(), "like x_lengths");
  }

  Tensor copy(const kernels::Slices& slices, const Tensor& new_lengths,
              std::optional<int64_t> size) const {
    const BothEnds ends(call, lengths.numel(), lengths.numel());
    kernels::scan_lengths(call.stream(), values.numel(), ends.for_input(lengths),
                          ends.for_output(buffer(new_lengths)));
    const Tensor sliced = call.output(values, {ends.output_size(call, "num_output_rows", size)});
    kernels::copy_slices(call.stream(), slices, ends.input(buffer(values)),
                         ends.output(buffer(sliced)));
    return sliced;
  }

  const Call& call;
  Tensor values, lengths;
  uint32_t longest;
};

std::tuple<Tensor, Tensor> jagged_slice(const Call& call, Tensor values, Tensor lengths,
                                        Tensor starts, int64_t slice_length) {
  const SliceInput input(call, values, lengths, slice_length);
  starts = input.like_lengths("start", starts);
  const kernels::Slices slices{.source_starts = buffer(starts), .longest = input.longest};
  const bool wide = starts.scalar_type() == ScalarType::Long;  // as in `lengths - start`
  const Tensor new_lengths = call.output(wide ? starts : lengths, lengths.sizes());
  kernels::slice_lengths(call.stream(), slices, buffer(input.lengths), buffer(new_lengths));
  return {input.copy(slices, new_lengths, std::nullopt), new_lengths};
}
FBGEMM_XPU_OPERATOR(jagged_slice,
                    "jagged_slice(Tensor x_values, Tensor x_lengths, Tensor start, int "
                    "slice_length) -> (Tensor, Tensor)");

Tensor jagged_slice_forward(const Call& call, Tensor values, Tensor lengths, Tensor source_starts,
                            Tensor new_lengths, Tensor target_starts, int64_t size,
                            int64_t slice_length, bool /*fill_zeros*/) {
  const SliceInput input(call, values, lengths, slice_length);
  source_starts = input.like_lengths("src_start", source_starts);
  target_starts = input.like_lengths("tgt_start", target_starts);
  return input.copy({buffer(source_starts), buffer(target_starts), input.longest},
                    input.like_lengths("output_lengths", new_lengths), size);
}
FBGEMM_XPU_OPERATOR(
    jagged_slice_forward,
    "jagged_slice_forward(Tensor x_values, Tensor x_lengths, Tensor src_start, "
    "Tensor output_lengths, Tensor tgt_start, int num_output_rows, int slice_length, "
    "bool fill_zeros) -> Tensor");
// For the gradient, whose size tracing must be able to leave open.
FBGEMM_XPU_OPERATOR(jagged_slice_forward,
                    "_jagged_slice_forward(Tensor x_values, Tensor x_lengths, Tensor src_start, "
                    "Tensor output_lengths, Tensor tgt_start, SymInt num_output_rows, "
                    "int slice_length, bool fill_zeros) -> Tensor");

}  // namespace
}  // namespace fbgemm_xpu
