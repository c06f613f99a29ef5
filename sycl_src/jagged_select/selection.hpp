// The steps that the family's operators share.
#pragma once
#include "jagged_select/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {

inline kernels::Selection selection(const Call& call, const char* argument, const Tensor& indices,
                                    int64_t choices, int64_t groups = 1) {
  call.expect(choices > 0 || groups * indices.numel() == 0, argument,
              " to be empty with nothing to select from, got ", indices.numel(), " elements");
  call.expect_segments(argument, groups * indices.numel());
  return {buffer(indices), uint32_t(choices), uint32_t(groups)};
}

// Scratch for the ends of an input's segments and of an output's, in one allocation. Each segment
// has `block` lengths.
class BothEnds {
 public:
  BothEnds(const Call& call, int64_t inputs, int64_t outputs, int64_t block = 1)
      : parts_(std::max(kernels::parts_of(block), 1u)),
        both_(call.output(ScalarType::Int, {block ? (inputs + outputs) * parts_ : 0})),
        input_(buffer(both_).part(0, block ? inputs * parts_ : 0)),
        output_(buffer(both_).part(input_.size, both_.numel() - input_.size)) {}

  kernels::Lengths for_input(const Tensor& lengths) const { return {buffer(lengths), input_}; }
  kernels::Lengths for_output(Buffer lengths) const { return {lengths, output_}; }
  kernels::Jagged input(Buffer values) const { return {values, input_, parts_}; }
  kernels::Jagged output(Buffer values) const { return {values, output_, parts_}; }

  int64_t output_size(const Call& call, const char* argument, std::optional<int64_t> given) const {
    return call.given_or_last(argument, output_.size ? given : given.value_or(0), both_);
  }

 private:
  uint32_t parts_;
  Tensor both_;
  Buffer input_, output_;
};

inline Optional weights_input(const Call& call, const Optional& weights, int64_t values) {
  if (!weights) return std::nullopt;
  const Tensor checked = call.input("weights", *weights, kNumberTypes);
  call.expect(checked.dim() > 0 && checked.size(0) == values, "weights to have a row for each of ",
              values, " values, got ", checked.dim() > 0 ? checked.size(0) : 0);
  return checked;
}

}  // namespace fbgemm_xpu
