// From jagged values to a dense tensor. A work-item owns a few units of one line, spread evenly
// over it. So it reads its offsets once, and neighbours take neighbouring units at any length of
// line.
#pragma once
#include "jagged_dense/tree.hpp"
#include "primitives/batches.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

template <class Unit>
struct Copied {
  const Unit* values;

  Unit operator[](uint32_t position) const { return values[position]; }
};

template <class T, class Unit>
struct Multiplied {
  const Unit *values, *factors;

  Unit operator[](uint32_t position) const {
    const auto one = widen<T>(values[position]), other = widen<T>(factors[position]);
    return narrow<T, Unit>([&](uint32_t i) { return one[i] * other[i]; });
  }
};

template <class Unit, class Values>
struct Pad {
  static constexpr uint32_t kPerItem = sizeof(Unit) > 8 ? 4 : 8;

  JaggedTree tree;
  Values values;
  Unit* dense;
  uint64_t padding;        // a repeated element
  uint32_t width, length;  // of a row and of a line, in units
  Divisor items;           // in a line

  void operator()(uint32_t index) const {
    const auto [line, first] = items.divide(index);
    const Lists::Extent leaf = tree.leaf_in(line);
    const uint32_t start = leaf.start * width, filled = leaf.kept * width;
    const Unit filler =
        __builtin_bit_cast(std::array<Unit, 16 / sizeof(Unit)>, (std::array{padding, padding}))[0];
    auto units = tabulate<kPerItem>([&](uint32_t) { return filler; });
    if (first < filled)
      units = load_batch<kPerItem>(first, filled, items.value(),
                                   [&](uint32_t at) { return values[start + at]; });
#pragma unroll
    for (uint32_t i = 0; i < kPerItem; ++i) {
      const uint32_t at = first + i * items.value();
      if (at < length) dense[line * length + at] = at < filled ? units[i] : filler;
    }
  }
};

template <class Unit, class Values>
void pad_as(const Stream& stream, const kernels::JaggedLayout& layout, Values values,
            uint64_t padding, Buffer dense) {
  using Kernel = Pad<Unit, Values>;
  if (dense.size == 0) return;
  for (uint32_t bytes = dense.element_bytes; bytes < 8; bytes *= 2) padding |= padding << 8 * bytes;
  const JaggedTree tree(stream, layout);
  const uint32_t width = in_units(layout.width, dense, sizeof(Unit));
  const uint32_t length = tree.leaves.max_length * width,
                 items = divide_up(length, Kernel::kPerItem);
  for_each(stream, as_units(dense, sizeof(Unit)).size / length * items,
           Kernel{tree, values, dense.as<Unit>(), padding, width, length, Divisor(items)});
}

}  // namespace fbgemm_xpu
