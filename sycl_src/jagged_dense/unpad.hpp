// From dense tensors to jagged values, as a segmented copy. Each leaf is a segment, and so are the
// rows before the first leaf and those after the last.
#pragma once
#include "jagged_dense/tree.hpp"
#include "primitives/numbers.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

struct LeafSegments {
  struct Source {
    uint32_t shift, kept_end;
  };

  JaggedTree tree;
  RowScale scale;

  LeafSegments(const Stream& stream, const kernels::JaggedLayout& layout, Buffer values,
               uint32_t unit_bytes)
      : tree(stream, layout),
        scale(as_units(values, unit_bytes).size, in_units(layout.width, values, unit_bytes)) {}

  uint32_t count() const { return tree.leaves.count + 2; }

  uint32_t start(uint32_t segment) const {
    const uint32_t row = tree.leaves.offsets[segment - 1];
    return scale(segment == 0 ? 0 : segment == count() ? scale.rows() : row);
  }

  Segment<Source> describe(uint32_t segment) const {
    const uint32_t from = start(segment), to = start(segment + 1);
    const uint32_t line = segment - 1 < tree.leaves.count ? tree.line_of(segment - 1) : kNowhere;
    const uint32_t length = tree.leaves.max_length * scale(1);
    return {from, to, {line * length - from, line == kNowhere ? 0 : from + length}, true};
  }

  // `dense` has at least one unit.
  template <class Unit>
  static Unit read(const Unit* dense, Source source, uint32_t position) {
    const bool kept = position < source.kept_end;
    const Unit unit = dense[kept ? source.shift + position : 0];
    return kept ? unit : Unit{};
  }
};

template <class Unit>
struct Unpadded : LeafSegments {
  const Unit* dense;

  Unit value(Source source, uint32_t position) const { return read(dense, source, position); }
};

template <class T, class Unit, uint32_t kTerms>
struct Combined : LeafSegments {
  static constexpr uint32_t kValueReads = 1 + kTerms;

  const Unit* values;
  std::array<const Unit*, kTerms> dense;
  bool multiply;

  // Rounds after each step, as FBGEMM does.
  Unit value(Source source, uint32_t position) const {
    Unit result = values[position];
#pragma unroll
    for (const Unit* term : dense) {
      const auto x = widen<T>(result), y = widen<T>(read(term, source, position));
      result = narrow<T, Unit>(
          [&](uint32_t i) { return kTerms == 1 && multiply ? x[i] * y[i] : x[i] + y[i]; });
    }
    return result;
  }
};

}  // namespace fbgemm_xpu
