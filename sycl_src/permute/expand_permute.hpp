// Segment s of the output counts up from where segment permute[s] of the input starts.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

template <class T>
struct ExpandedPermute {
  Positions permute, output_offsets;
  const T* input_offsets;  // values rather than positions, so they keep their full width
  uint32_t segments;

  uint32_t count() const { return segments; }
  uint32_t start(uint32_t segment) const { return output_offsets[segment]; }

  Segment<T> describe(uint32_t segment) const {
    const uint32_t input = permute[segment], from = start(segment), to = start(segment + 1);
    return {from, to, input_offsets[std::min(input, segments)] - from, input < segments};
  }

  T value(T shift, uint32_t position) const { return shift + position; }
};

}  // namespace fbgemm_xpu
