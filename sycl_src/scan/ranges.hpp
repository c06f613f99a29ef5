// Each segment of the output counts up from zero. The last one runs to the output's end.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

template <class T>
struct Ranges {
  static constexpr uint32_t kValueReads = 0;

  Positions offsets;
  uint32_t segments, size;

  uint32_t count() const { return segments; }

  // If the offsets have a last end, it is read only so that one past the output is a fault.
  uint32_t start(uint32_t segment) const {
    return std::max(offsets[segment], segment < segments ? 0 : size);
  }

  Segment<uint32_t> describe(uint32_t segment) const {
    const uint32_t from = offsets[segment];
    return {from, start(segment + 1), from, true};
  }

  T value(uint32_t from, uint32_t position) const { return position - from; }
};

}  // namespace fbgemm_xpu
