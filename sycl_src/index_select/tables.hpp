// The tables of one call, as kernels see them. A sub-group owns a tile of one table's units.
#pragma once
#include <algorithm>
#include <vector>

#include "index_select/kernels.hpp"
#include "primitives/divisor.hpp"
#include "primitives/index_groups.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

inline constexpr uint32_t kUnitsForLane = 4, kLargestTile = kUnitsForLane * kLanes;

struct DeviceTable : IndexList {
  void *values, *selected;
  Divisor width;  // in units, like `stride`
  uint32_t stride, first_tile;
};

inline uint32_t widest_unit(const std::vector<kernels::Table>& tables) {
  uint32_t bytes = sizeof(Bytes16);
  for (const kernels::Table& table : tables)
    bytes = std::min(bytes, widest_unit(table.width | table.stride, table.values, table.selected));
  return bytes;
}

template <class Entry>
struct TiledTables {
  std::vector<Entry> entries;
  uint32_t tiles = 0;

  // Tiles cover the rows that the kernel writes: `Entry::rows` or `Entry::count`.
  TiledTables(const std::vector<kernels::Table>& tables, uint32_t unit_bytes,
              uint32_t IndexList::* written, uint32_t tile) {
    uint32_t indices = 0, rows = 0;
    for (const kernels::Table& table : tables) {
      if (table.width == 0) continue;
      const Entry entry{DeviceTable{{table.indices, table.indices.size, table.rows, indices, rows},
                                    table.values.data,
                                    table.selected.data,
                                    Divisor(in_units(table.width, table.values, unit_bytes)),
                                    in_units(table.stride, table.values, unit_bytes),
                                    tiles}};
      entries.push_back(entry);
      indices += entry.count, rows += entry.rows;
      tiles += divide_up(entry.*written * entry.width.value(), tile);
    }
  }
};

}  // namespace fbgemm_xpu
