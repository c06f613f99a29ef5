// Moves columns between matrices. Four sub-groups own a tile of the output: a band of rows, and
// four columns for each lane. A lane finds its columns' source once, and then walks down the band.
//
// The widths of features are on the device, so the kernel chooses its unit. If the whole tile is
// aligned at both ends, each sub-group takes a quarter of the rows, in quads. Otherwise it takes a
// quarter of the columns, in single elements.
//
// `Map` describes the operator:
//   Target<T> target(SubGroup, uint32_t tile) const;
//   Source<T> source<Unit>(SubGroup, Target<T>, uint32_t first, uint32_t column, uint32_t from)
//   const; static constexpr bool kAdds;  // whether a column may have several sources
// `first` is the sub-group's first column, and `from` is zero or the `next` of an earlier source.
#pragma once
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "primitives/numbers.hpp"
#include "primitives/positions.hpp"

namespace fbgemm_xpu {

inline constexpr uint32_t kQuarters = 4, kTileColumns = kQuarters * kLanes;

template <class T>
struct Target {
  T* values;
  uint32_t width, first_column, tensor = 0;
};

template <class T>
struct Source {
  const T* column = nullptr;  // in the first row; null for zeros
  uint32_t width = 0;
  bool whole = true;  // the unit does not straddle two features
  uint32_t next = kNowhere;
};

template <class T, class Map>
struct MoveColumns {
  static constexpr uint32_t kBatch = sizeof(T) < 4 ? 8 : 4;

  Map map;
  uint32_t rows, band;
  Divisor tiles;  // in a band
  bool tries_quads;

  void operator()(SubGroup group) const {
    const auto [band_number, tile] = tiles.divide(group.index / kQuarters);
    const uint32_t quarter = group.index % kQuarters;
    const auto row_at = [&, start = band_number * band](uint32_t quarters) {
      return std::min(start + quarters * (band / kQuarters), rows);
    };
    const Target<T> target = map.target(group, tile);
    if (tries_quads && move<Quad<T>, kBatch>(group, target, target.first_column, row_at(quarter),
                                             row_at(quarter + 1)))
      return;
    if (const uint32_t first = target.first_column + quarter * kLanes; first < target.width)
      move<T, 2 * kBatch>(group, target, first, row_at(0), row_at(kQuarters));
  }

  // Whether it could, which does not depend on the rows.
  template <class Unit, uint32_t kRows>
  bool move(SubGroup group, Target<T> target, uint32_t first, uint32_t from, uint32_t to) const {
    constexpr uint32_t kCount = sizeof(Unit) / sizeof(T);
    if (target.width % kCount) return false;
    const uint32_t own = first + group.lane * kCount, column = std::min(own, target.width - kCount);
    const auto find = [&](uint32_t next) {
      return map.template source<Unit>(group, target, first, column, next);
    };
    const auto is_aligned = [](Source<T> source) {
      return source.whole &&
             (uintptr_t(source.column) | source.width * sizeof(T)) % sizeof(Unit) == 0;
    };
    const auto place = [&](uint32_t row) -> Unit& {
      return *reinterpret_cast<Unit*>(target.values + (row * target.width + column));
    };
    const auto loader = [](Source<T> source) {
      return [=](uint32_t row) {
        return *reinterpret_cast<const Unit*>(source.column + row * source.width);
      };
    };

    const Source<T> source = find(0);
    if (group.vote(!is_aligned(source))) return false;
    if constexpr (Map::kAdds)
      if (group.vote(source.next != kNowhere)) {
        constexpr uint32_t kSums = 4;
#pragma unroll 1
        do {
          std::array<UnitSum<T, Unit>, kSums> sums;
          for (Source<T> term = source;; term = find(term.next)) {
            if (group.vote(!is_aligned(term))) return false;
            if (term.column) {
              const auto units = load_batch<kSums>(from, to, 1, loader(term));
#pragma unroll
              for (uint32_t i = 0; i < kSums; ++i) sums[i].add(units[i]);
            }
            if (!group.vote(term.next != kNowhere)) break;
          }
#pragma unroll
          for (uint32_t i = 0; i < kSums; ++i)
            if (own == column && from + i < to) place(from + i) = sums[i].rounded();
        } while ((from += kSums) < to);
        return true;
      }

    if (own != column) return true;
    if (source.column)
      store_in_batches<kRows>(from, to, 1, loader(source),
                              [&](uint32_t row, Unit unit) { place(row) = unit; });
    else
#pragma unroll 1
      for (; from < to; ++from) place(from) = Unit{};
    return true;
  }
};

// A sub-group's rows of quads grow, up to `most_rows`, once the launch fills the device. On a tiny
// input, a try with quads would cost more than it can save.
template <class T, class Map>
void move_columns(const Stream& stream, const Map& map, uint32_t rows, uint32_t tiles,
                  uint32_t most_rows) {
  using Kernel = MoveColumns<T, Map>;
  constexpr uint32_t kWaves = 2;
  const uint32_t sub_groups = stream.limits.resident_items / kLanes,
                 to_fill = rows * tiles / (kWaves * sub_groups);
  const bool is_tiny = divide_up(rows, Kernel::kBatch) * tiles * kQuarters <= sub_groups / 2;
  const uint32_t band = is_tiny ? Kernel::kBatch
                                : kQuarters * std::clamp(to_fill / Kernel::kBatch * Kernel::kBatch,
                                                         Kernel::kBatch, most_rows);
  launch(stream, divide_up(rows, band) * tiles * kQuarters,
         Kernel{map, rows, band, Divisor(tiles), !is_tiny});
}

}  // namespace fbgemm_xpu
