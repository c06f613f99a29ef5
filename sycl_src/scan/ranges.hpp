// Each segment of the output counts up from zero.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

template <class T>
struct Ranges {
  Positions bounds;
  uint32_t segments, size;
  uint32_t missing;  // 1 if `bounds` lacks its leading zero

  uint32_t count() const { return segments; }

  uint32_t start(uint32_t segment) const {
    const uint32_t bound = bounds[segment - missing];
    return segment >= segments ? size : segment < missing ? 0 : bound;
  }

  Segment<uint32_t> describe(uint32_t segment) const {
    const uint32_t from = start(segment);
    return {from, start(segment + 1), from, true};
  }

  T value(uint32_t from, uint32_t position) const { return position - from; }
};

}  // namespace fbgemm_xpu
