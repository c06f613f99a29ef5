// The `Map` for moves between several matrices. Moves have no order, so a sub-group reads them all.
#pragma once
#include "pooled/columns.hpp"
#include "pooled/kernels.hpp"
#include "primitives/device_list.hpp"

namespace fbgemm_xpu {

struct DeviceMatrix {
  void* values;
  uint32_t width, number, first_tile;
};

template <class T>
struct RegroupedFeatures {
  static constexpr bool kAdds = true;

  // One end of a move.
  struct End {
    uint32_t tensor, column, length;
  };

  DeviceList<DeviceMatrix, 8> matrices;  // the outputs, and then the inputs
  uint32_t outputs;
  const uint32_t* moves;
  uint32_t count, reverse;
  Fault fault;

  End end(uint32_t move, bool is_target) const {
    const uint32_t *fields = moves + move * kernels::kMoveSize, side = is_target ^ reverse;
    return {fields[kernels::kFromTensor + side], fields[kernels::kFromColumn + side],
            fields[kernels::kLength]};
  }

  // The matrix at this end. If that does not hold it, a fault and a null matrix.
  DeviceMatrix holder(End end, uint32_t first, uint32_t tensors) const {
    const DeviceMatrix matrix = matrices[first + std::min(end.tensor, tensors - 1)];
    if (end.tensor < tensors && end.column <= matrix.width &&
        end.length <= matrix.width - end.column)
      return matrix;
    fault.raise();
    return {};
  }

  Target<T> target(SubGroup group, uint32_t tile) const {
    if (group.index == 0)  // a move to nowhere would go unnoticed
      for (uint32_t move = group.lane; move < count; move += kLanes)
        holder(end(move, true), 0, outputs);
    const DeviceMatrix matrix = matrices.covering(group, tile, &DeviceMatrix::first_tile);
    return {static_cast<T*>(matrix.values), matrix.width, (tile - matrix.first_tile) * kTileColumns,
            matrix.number};
  }

  template <class Unit>
  Source<T> source(SubGroup group, Target<T> target, uint32_t first, uint32_t column,
                   uint32_t from) const {
    constexpr uint32_t kCount = sizeof(Unit) / sizeof(T);
    Source<T> source;
    uint32_t found = kNowhere, skipped = 0;
    for (uint32_t base = 0; base < count; base += kLanes) {
      const End own = end(std::min(base + group.lane, count - 1), true);
      const uint32_t own_stop = own.column + own.length;
      const bool in_tile = (base + group.lane < count) & (own.tensor == target.tensor) &
                           (own.column < std::min(own_stop, first + kCount * kLanes)) &
                           (first < own_stop);
      for (uint32_t waiting = group.vote(in_tile); waiting; waiting &= waiting - 1) {
        const uint32_t owner = __builtin_ctz(waiting), move = base + owner;
        const uint32_t start = group.from_lane(owner, own.column),
                       stop = group.from_lane(owner, own_stop);
        if (move < from || stop <= column || column + kCount <= start) continue;
        source.whole &= start <= column && column + kCount <= stop;
        if (found == kNowhere)
          found = move, skipped = column - start;
        else
          source.next = std::min(source.next, move);
      }
    }
    if (found == kNowhere || !source.whole) return source;
    const End origin = end(found, false);
    const DeviceMatrix matrix = holder(origin, outputs, matrices.size() - outputs);
    if (matrix.values)
      source.column = static_cast<const T*>(matrix.values) + origin.column + skipped;
    source.width = matrix.width;
    return source;
  }
};

}  // namespace fbgemm_xpu
