// Gathers rows from any number of tables in one launch.
#pragma once
#include "index_select/tables.hpp"

namespace fbgemm_xpu {

template <class Unit>
struct SelectRows {
  DeviceList<DeviceTable> tables;
  Fault fault;

  void operator()(SubGroup group) const {
    const DeviceTable table = tables.covering(group, group.index, &DeviceTable::first_tile);
    const uint32_t width = table.width.value(), size = table.count * width;
    const uint32_t first = (group.index - table.first_tile) * kLargestTile + group.lane;
    Unit units[kUnitsForLane];
    uint32_t targets[kUnitsForLane], largest = 0;
#pragma unroll
    for (uint32_t i = 0; i < kUnitsForLane; ++i) {
      const auto [at, column] = table.width.divide(std::min(first + i * kLanes, size - 1));
      const uint32_t index = table.indices[at];
      largest = std::max(largest, index);
      units[i] = static_cast<const Unit*>(table.values)[table.row(index) * width + column];
      targets[i] = at * table.stride + column;
    }
#pragma unroll
    for (uint32_t i = 0; i < kUnitsForLane; ++i)
      if (first + i * kLanes < size) static_cast<Unit*>(table.selected)[targets[i]] = units[i];
    if (largest >= table.rows) fault.raise();
  }
};

template <class Unit>
void select_rows_as(const Stream& stream, const std::vector<kernels::Table>& tables) {
  const TiledTables<DeviceTable> tiled(tables, sizeof(Unit), &IndexList::count, kLargestTile);
  launch(stream, tiled.tiles, SelectRows<Unit>{{stream, tiled.entries}, stream.fault});
}

}  // namespace fbgemm_xpu
