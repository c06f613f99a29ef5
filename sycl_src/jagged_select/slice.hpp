// Copies a part of each segment into the matching segment of the output, and zeroes the rest.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

struct SliceLength {
  Positions lengths, starts;
  PositionWriter sliced;
  uint32_t longest;

  // A start past the end is reported by the copy.
  void operator()(uint32_t segment) const {
    const uint32_t length = lengths[segment];
    sliced.set(segment, std::min(length - std::min(starts[segment], length), longest));
  }
};

template <class T>
struct SlicedSegments {
  struct Source {
    uint32_t first, target, length;
  };

  Ends input, output;
  Positions source_starts, target_starts;
  bool has_target_starts;
  const T* values;
  uint32_t size, longest, segments;

  uint32_t count() const { return segments; }
  uint32_t start(uint32_t segment) const { return output.start(segment); }

  Segment<Source> describe(uint32_t segment) const {
    const uint32_t first = input.start(segment), end = input.end(segment);
    const uint32_t from = start(segment), to = output.end(segment);
    const uint32_t skipped = source_starts[segment],
                   left = has_target_starts ? target_starts[segment] : 0;
    const bool valid = first <= end && end <= size && skipped <= end - first && left <= to - from;
    const uint32_t length = std::min({longest, end - first - skipped, to - from - left});
    return {from, to, {first + skipped, from + left, length}, valid};
  }

  T value(Source source, uint32_t position) const {
    const uint32_t offset = position - source.target;
    return offset < source.length ? values[source.first + offset] : 0;
  }
};

}  // namespace fbgemm_xpu
