// The `Map` for a permutation of one matrix's features, whose sorted offsets it searches.
#pragma once
#include "pooled/columns.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

template <class T>
struct PermutedFeatures {
  static constexpr bool kAdds = false;

  const T* input;
  T* output;
  uint32_t input_width, output_width;
  Positions permute, input_offsets, output_offsets;
  uint32_t input_features, output_features;  // at least one of the latter
  Fault fault;

  Target<T> target(SubGroup, uint32_t tile) const {
    return {output, output_width, tile * kTileColumns};
  }

  template <class Unit>
  Source<T> source(SubGroup group, Target<T>, uint32_t first, uint32_t column, uint32_t) const {
    const auto ends_by = [&](uint32_t place) {
      return [&, place](uint32_t feature) { return output_offsets[feature + 1] <= place; };
    };
    const uint32_t last = output_features - 1;
    const uint32_t feature =
        search_nearby(search_together(group, 0, last, ends_by(first)), last, ends_by(column));
    const uint32_t start = output_offsets[feature], end = output_offsets[feature + 1];
    const uint32_t taken = permute[feature];
    const uint32_t from = input_offsets[taken], to = input_offsets[taken + 1];
    if (start <= column && column < end && taken < input_features && from <= to &&
        to <= input_width && to - from == end - start)
      return {input + from + (column - start), input_width,
              end - column >= sizeof(Unit) / sizeof(T)};
    fault.raise();
    return {};
  }
};

}  // namespace fbgemm_xpu
