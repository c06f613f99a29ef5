// Reductions down the columns of each list. A sub-group owns a *strip*: a few neighbouring units of
// all rows of one list. Lanes lie across the strip, and then down it, so that any width fills them.
#pragma once
#include <bit>

#include "jagged_reduce/kernels.hpp"
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "primitives/lists.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

struct JaggedRows : Lists {
  uint32_t width;  // in units
  Fault fault;

  JaggedRows(const Stream& stream, const kernels::ListLayout& layout, uint32_t unit_elements)
      : Lists(layout.offsets, layout.rows, layout.max_length),
        width(layout.heads * layout.head_width / unit_elements),
        fault(stream.fault) {}

  // Zeroes this sub-group's share of the rows that are in no list.
  template <class Unit>
  void clear_unlisted(SubGroup group, uint32_t sub_groups, Unit* results) const {
    const uint32_t items = std::min<uint32_t>(sub_groups, kMaxElements / kLanes) * kLanes;
    const uint32_t item =
        group.index * kLanes + group.lane;  // if it wraps, two store the same zeros
    const uint32_t first = std::min(offsets[0], entries) * width;
    const uint32_t end = std::min(offsets[count], entries) * width;
#pragma unroll 1
    for (uint32_t at = item; at < first; at += items) results[at] = Unit{};
#pragma unroll 1
    for (uint32_t at = end + item; at < entries * width; at += items) results[at] = Unit{};
  }
};

// One lane's part of a strip. `row` counts from the start of the list.
struct Strip {
  static constexpr uint32_t kBatch = 4;

  SubGroup group;
  uint32_t list, column, width, across;
  uint32_t first_row, step;
  Lists::Extent extent;  // empty for a lane past the last column

  uint32_t at(uint32_t row) const { return (extent.start + row) * width + column; }

  void fold(auto load, auto neutral, auto add) const {
    fold_in_batches<kBatch>(first_row, extent.kept, step, load, neutral, add);
  }

  // Over the lanes that share this one's column.
  template <size_t kCount>
  void combine(std::array<float, kCount>& values, auto operation) const {
    using Values = std::array<float, kCount>;
    values = group.combine(values, across, kLanes, [&](const Values& one, const Values& other) {
      return tabulate<kCount>([&](uint32_t i) { return operation(one[i], other[i]); });
    });
  }

  // Stores `finish(load(row))` in the rows that are kept, and zeros in the others.
  template <class Unit>
  void fill(Unit* results, auto load, auto finish) const {
    store_in_batches<kBatch>(first_row, extent.kept, step, load,
                             [&](uint32_t row, auto loaded) { results[at(row)] = finish(loaded); });
#pragma unroll 1
    for (uint32_t row = extent.kept + first_row; row < extent.length; row += step)
      results[at(row)] = Unit{};
  }
};

// Runs `body(Strip)`. If `Body` has `results`, those have a row for each jagged row.
template <class Body>
struct EachStrip {
  Body body;
  JaggedRows rows;
  Divisor strips;  // in a list
  uint32_t across_bits, teams;

  void operator()(SubGroup group) const {
    const auto [list, strip] = strips.divide(group.index);
    const uint32_t across = 1 << across_bits, column = strip * across + (group.lane & (across - 1));
    const Lists::Extent extent = rows.extent(list, rows.fault);
    body(Strip{group, list, column, rows.width, across, group.lane >> across_bits,
               kLanes >> across_bits, column < rows.width ? extent : Lists::Extent{}});
    if constexpr (requires { body.results; }) rows.clear_unlisted(group, teams, body.results);
  }
};

template <class T, class Unit, class Body>
void for_each_strip(const Stream& stream, const kernels::ListLayout& layout, const Body& body) {
  // A narrower strip gives more sub-groups, but uses less of each cache line that it touches.
  constexpr uint32_t kWidest = std::min<uint32_t>(128 / sizeof(Unit), kLanes),
                     kNarrowest = 32 / sizeof(Unit);
  constexpr uint32_t kWaves = 2;

  const JaggedRows rows(stream, layout, sizeof(Unit) / sizeof(T));
  const uint32_t lists = std::max(rows.count, 1u), mean = rows.entries / lists;
  uint32_t across = std::min(std::bit_ceil(rows.width), kLanes);
  const auto teams = [&] { return lists * divide_up(rows.width, across); };
  while (across > kNarrowest && mean >= 2 * kLanes / across &&
         (across > kWidest || teams() < kWaves * stream.limits.resident_items / kLanes))
    across /= 2;
  launch(stream, teams(),
         EachStrip<Body>{body, rows, Divisor(divide_up(rows.width, across)),
                         uint32_t(std::countr_zero(across)), teams()});
}

}  // namespace fbgemm_xpu
