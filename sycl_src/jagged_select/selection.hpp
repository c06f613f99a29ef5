// The steps that the family's operators share.
#pragma once
#include "jagged_select/kernels.hpp"
#include "runtime/operator.hpp"

namespace fbgemm_xpu {

using Optional = std::optional<Tensor>;

inline kernels::Selection selection(const Call& call, const char* argument, const Tensor& indices,
                                    int64_t choices, int64_t groups = 1) {
  call.expect(choices > 0 || groups * indices.numel() == 0, argument,
              " to be empty with nothing to select from, got ", indices.numel(), " elements");
  call.expect_segments(argument, groups * indices.numel());
  return {buffer(indices), uint32_t(choices), uint32_t(groups)};
}

// Scratch for the ends of an input's segments and of an output's, in one allocation.
struct BothEnds {
  BothEnds(const Call& call, int64_t inputs, int64_t outputs)
      : both(call.output(ScalarType::Int, {outputs ? inputs + outputs : 0})),
        input(buffer(both).part(0, outputs ? inputs : 0)),
        output(buffer(both).part(input.size, outputs)) {}

  Tensor both;  // its last element is the output's size
  Buffer input, output;
};

inline Optional weights_input(const Call& call, const Optional& weights, int64_t values) {
  if (!weights) return std::nullopt;
  const Tensor checked = call.input("weights", *weights, kNumberTypes);
  call.expect(checked.dim() > 0 && checked.size(0) == values, "weights to have a row for each of ",
              values, " values, got ", checked.dim() > 0 ? checked.size(0) : 0);
  return checked;
}

}  // namespace fbgemm_xpu
