// Moves columns between matrices. A sub-group owns a tile of the output: a band of rows, and four
// columns for each lane. A lane finds its columns' source once, and then walks down the band.
//
// The widths of features are on the device, so the kernel chooses its unit: quads if the whole tile
// is aligned at both ends, and otherwise four passes of single elements. On a small input, each of
// those passes has a sub-group of its own.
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

inline constexpr uint32_t kPasses = 4, kTileColumns = kPasses * kLanes;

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
  bool split;

  void operator()(SubGroup group) const {
    const auto [band_number, tile] = tiles.divide(split ? group.index / kPasses : group.index);
    const uint32_t from = band_number * band, to = std::min(from + band, rows);
    const Target<T> target = map.target(group, tile);
    if (!split && move<Quad<T>, kBatch>(group, target, target.first_column, from, to)) return;
    const uint32_t start = target.first_column + (split ? group.index % kPasses * kLanes : 0),
                   end = std::min(start + (split ? kLanes : kTileColumns), target.width);
#pragma unroll 1
    for (uint32_t first = start; first < end; first += kLanes)
      move<T, 2 * kBatch>(group, target, first, from, to);
  }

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
        for (; from < to; from += kSums) {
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
        }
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

// Bands grow, up to `longest_band`, once the launch fills the device.
template <class T, class Map>
void move_columns(const Stream& stream, const Map& map, uint32_t rows, uint32_t tiles,
                  uint32_t longest_band) {
  using Kernel = MoveColumns<T, Map>;
  constexpr uint32_t kWaves = 2;
  const uint32_t to_fill = rows * tiles / (kWaves * stream.limits.resident_items / kLanes);
  const uint32_t band =
      std::clamp(to_fill / Kernel::kBatch * Kernel::kBatch, Kernel::kBatch, longest_band);
  const uint32_t count = divide_up(rows, band) * tiles;
  const bool split = count <= stream.limits.resident_items / kLanes / kPasses / 2;
  launch(stream, split ? count * kPasses : count, Kernel{map, rows, band, Divisor(tiles), split});
}

}  // namespace fbgemm_xpu
