// From dense tensors to jagged values. A sub-group owns a tile of the values, so its work does not
// depend on the lengths. It searches for the tile's first leaf; each lane then describes one leaf
// from there on, and each unit picks the lane that has its own.
#pragma once
#include <bit>

#include "jagged_dense/tree.hpp"
#include "primitives/batches.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

// An `Operation` has `kTerms` dense tensors. It reads `own(position)` of the jagged side, and then
// combines that with their units.
template <class Unit>
struct Taken {
  static constexpr uint32_t kTerms = 1;

  bool own(uint32_t) const { return false; }
  Unit operator()(bool, std::array<Unit, 1> terms) const { return terms[0]; }
};

// Rounds after each step, as FBGEMM does.
template <class T, class Unit, uint32_t kDenseTerms>
struct Combined {
  static constexpr uint32_t kTerms = kDenseTerms;

  const Unit* values;
  bool multiply;

  Unit own(uint32_t position) const { return values[position]; }

  Unit operator()(Unit result, std::array<Unit, kTerms> terms) const {
#pragma unroll
    for (const Unit term : terms) {
      const auto x = widen<T>(result), y = widen<T>(term);
      result = narrow<T, Unit>(
          [&](uint32_t i) { return kTerms == 1 && multiply ? x[i] * y[i] : x[i] + y[i]; });
    }
    return result;
  }
};

template <class Unit, class Operation>
struct Unpad {
  static constexpr uint32_t kPerLane = sizeof(Unit) > 8 ? 4 : 8, kTile = kPerLane * kLanes;

  // The units of one leaf that the dense tensors have.
  struct Span {
    uint32_t start, kept, source;
  };

  JaggedTree tree;
  Operation operation;
  std::array<const Unit*, Operation::kTerms> dense;  // each has at least one unit
  Unit* results;
  Divisor width;
  uint32_t size, tile, sub_groups;

  void operator()(SubGroup group) const {
    const uint32_t from = group.index * tile;
    if (from < size) write(group, from, std::min(from + tile, size));
    // No tile sees the offsets that its search passes over.
#pragma unroll 1
    for (uint32_t leaf = group.index * kLanes + group.lane; leaf < tree.leaves.count;
         leaf += sub_groups * kLanes)
      tree.leaves.extent(leaf, tree.fault);
  }

  void write(SubGroup group, uint32_t from, uint32_t to) const {
    const uint32_t first = from + group.lane;
    const auto own =
        load_batch<kPerLane>(first, to, kLanes, [&](uint32_t at) { return operation.own(at); });
    const auto sources = find_sources(group, from, to);
    const auto terms = tabulate<kPerLane>([&](uint32_t i) {
      return tabulate<Operation::kTerms>([&](uint32_t term) {
        const Unit unit = dense[term][sources[i] == kNowhere ? 0 : sources[i]];
        return sources[i] == kNowhere ? Unit{} : unit;
      });
    });
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      if (first + i * kLanes < to) results[first + i * kLanes] = operation(own[i], terms[i]);
  }

  std::array<uint32_t, kPerLane> find_sources(SubGroup group, uint32_t from, uint32_t to) const {
    const auto position = [&](uint32_t i) { return from + group.lane + i * kLanes; };
    const uint32_t count = tree.leaves.count, units = width.value();
    auto sources = tabulate<kPerLane>([](uint32_t) { return kNowhere; });
    uint32_t first_leaf = 0, covered = from;
    for (bool is_lost = true; covered < to && first_leaf < count; first_leaf += kLanes) {
      if (const uint32_t row = width.divide(covered).quotient; is_lost)
        first_leaf = search_together(group, first_leaf, count, [&](uint32_t leaf) {
          return tree.leaves.offsets[leaf + 1] <= row;
        });
      const uint32_t leaf = first_leaf + group.lane;
      const auto [start, length, kept] = tree.leaves.extent(leaf, tree.fault);
      const bool in_tile = leaf < count && start * units < to;
      const uint32_t line = in_tile ? tree.line_of(leaf) : kNowhere;
      const Span span{start * units, line == kNowhere ? 0 : kept * units,
                      line * tree.leaves.max_length * units};

      std::array<uint32_t, kPerLane> owners{};
      for (uint32_t step = std::bit_ceil(group.count(in_tile)) / 2; step > 0; step /= 2)
#pragma unroll
        for (uint32_t i = 0; i < kPerLane; ++i)
          if (group.from_lane(owners[i] + step, span.start) <= position(i)) owners[i] += step;
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i) {
        const Span owned = group.from_lane(owners[i], span);
        const uint32_t within = position(i) - owned.start;
        if (within < owned.kept) sources[i] = owned.source + within;
      }
      const uint32_t end = group.from_lane(kLanes - 1, (start + length) * units);
      is_lost = end <= covered;  // in a run of empty leaves
      covered = end;
    }
    return sources;
  }
};

template <class Unit, class Operation>
void unpad_as(const Stream& stream, const kernels::JaggedLayout& layout, Operation operation,
              std::array<Buffer, Operation::kTerms> dense, Buffer results) {
  using Kernel = Unpad<Unit, Operation>;
  if (layout.width == 0) return;
  const uint32_t size = as_units(results, sizeof(Unit)).size;
  const uint32_t leaves = layout.offsets[layout.dimensions - 1].size - 1;
  // Tiles shrink until they have about one leaf for each lane.
  const uint32_t tile = std::clamp<uint64_t>(
      std::bit_floor(uint64_t(size) * kLanes / std::max(leaves, 1u)), 1, Kernel::kTile);
  const uint32_t sub_groups = std::max(divide_up(size, tile), divide_up(leaves, Kernel::kTile));
  const auto terms = tabulate<Operation::kTerms>(
      [&](uint32_t i) -> const Unit* { return readable(dense[i], results).template as<Unit>(); });
  launch(stream, sub_groups,
         Kernel{{stream, layout},
                operation,
                terms,
                results.as<Unit>(),
                Divisor(in_units(layout.width, results, sizeof(Unit))),
                size,
                tile,
                sub_groups});
}

}  // namespace fbgemm_xpu
