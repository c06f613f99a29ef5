// The gradient of selecting rows. A lane owns units of the result, and adds their terms in order,
// so there are no atomics and no launch to zero it.
//
// A row that is selected very often would hold its lanes up. So a first launch sums each chunk of
// the grouped indices that lies within one row, and the row reads those sums instead.
#pragma once
#include "index_select/tables.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

struct ChunkedTable : DeviceTable {
  uint32_t first_chunk_tile;  // such a tile has one unit for each lane
};

template <class T, class Unit>
struct AddRows {
  using Sum = UnitSum<T, Unit>;
  static constexpr uint32_t kChunk = 32, kTermsAtOnce = 4;

  DeviceList<ChunkedTable> tables;
  IndexGroups groups;
  uint32_t tile;
  Sum* chunk_sums = nullptr;
  bool chunks_only = false;

  void operator()(SubGroup group) const {
    if (chunks_only) return sum_chunk(group);
    const ChunkedTable table = tables.covering(group, group.index, &DeviceTable::first_tile);
    const uint32_t start = (group.index - table.first_tile) * tile, first = start + group.lane;
    const uint32_t size = std::min(table.rows * table.width.value(), start + tile);

    // Most rows have at most one term, so the loads of the first terms overlap.
    Unit firsts[kUnitsForLane] = {};
    uint32_t terms[kUnitsForLane] = {};
    if (table.count > 0) {
#pragma unroll
      for (uint32_t i = 0; i < kUnitsForLane; ++i) {
        const auto [row, column] = table.width.divide(std::min(first + i * kLanes, size - 1));
        const auto [begin, end] = groups.ranges[table.first_row + row];
        terms[i] = end - begin;
        firsts[i] = term(table, terms[i] ? begin : table.first_index, column);
      }
    }
    Unit* const sums = static_cast<Unit*>(table.values);
    uint32_t unfinished = 0;
#pragma unroll
    for (uint32_t i = 0; i < kUnitsForLane; ++i) {
      if (first + i * kLanes >= size) break;
      if (terms[i] <= 1) sums[first + i * kLanes] = terms[i] ? firsts[i] : Unit{};
      unfinished |= (terms[i] > 1) << i;
    }
    for (; unfinished; unfinished &= unfinished - 1) {
      const uint32_t at = first + __builtin_ctz(unfinished) * kLanes;
      sums[at] = sum_row(table, at).rounded();
    }
  }

  Sum sum_row(const ChunkedTable& table, uint32_t unit) const {
    const auto [row, column] = table.width.divide(unit);
    auto [begin, end] = groups.ranges[table.first_row + row];
    const uint32_t first_chunk = divide_up(begin - table.first_index, kChunk),
                   end_chunk = (end - table.first_index) / kChunk;
    Sum sum;
    if (chunk_sums && first_chunk < end_chunk) {
      add_terms(sum, table, begin, table.first_index + first_chunk * kChunk, column);
      const Sum* const own = chunk_sums + size_t(table.first_chunk_tile) * kLanes + column;
#pragma unroll kTermsAtOnce
      for (uint32_t chunk = first_chunk; chunk < end_chunk; ++chunk)
        sum.add(own[chunk * table.width.value()]);
      begin = table.first_index + end_chunk * kChunk;
    }
    add_terms(sum, table, begin, end, column);
    return sum;
  }

  void sum_chunk(SubGroup group) const {
    const ChunkedTable table = tables.covering(group, group.index, &ChunkedTable::first_chunk_tile);
    const auto [chunk, column] =
        table.width.divide((group.index - table.first_chunk_tile) * kLanes + group.lane);
    if (chunk >= table.count / kChunk) return;
    const uint32_t begin = table.first_index + chunk * kChunk;
    const uint32_t row = table.row(table.indices[index_number(table, begin)]);
    if (groups.ranges[table.first_row + row].end < begin + kChunk) return;
    Sum sum;
    add_terms(sum, table, begin, begin + kChunk, column);
    chunk_sums[size_t(group.index) * kLanes + group.lane] = sum;
  }

  void add_terms(Sum& sum, const DeviceTable& table, uint32_t begin, uint32_t end,
                 uint32_t column) const {
#pragma unroll 1
    for (; begin < end; begin += kTermsAtOnce) {
      Unit terms[kTermsAtOnce];
#pragma unroll
      for (uint32_t i = 0; i < kTermsAtOnce; ++i)
        terms[i] = term(table, std::min(begin + i, end - 1), column);
#pragma unroll
      for (uint32_t i = 0; i < kTermsAtOnce; ++i) sum.add(begin + i < end ? terms[i] : Unit{});
    }
  }

  uint32_t index_number(const DeviceTable& table, uint32_t grouped) const {
    return groups.order[grouped].value - table.first_index;
  }

  Unit term(const DeviceTable& table, uint32_t grouped, uint32_t column) const {
    return static_cast<const Unit*>(
        table.selected)[index_number(table, grouped) * table.stride + column];
  }
};

template <class T, class Unit>
void add_rows_as(const Stream& stream, const std::vector<kernels::Table>& tables) {
  using Kernel = AddRows<T, Unit>;
  constexpr uint32_t kMinIndicesToChunk = 1024;  // with fewer, no row can take long

  // A lane sums its units one after another. It takes several only if most have few terms, and
  // there are still enough sub-groups to fill the device.
  uint64_t units = 0, terms = 0;
  for (const kernels::Table& table : tables) {
    const uint64_t width = in_units(table.width, table.values, sizeof(Unit));
    units += table.rows * width, terms += table.indices.size * width;
  }
  const bool several = terms <= 3 * units && units >= kUnitsForLane * stream.limits.resident_items;
  const uint32_t tile = several ? kLargestTile : kLanes;
  TiledTables<ChunkedTable> tiled(tables, sizeof(Unit), &IndexList::rows, tile);
  if (tiled.tiles == 0) return;
  uint32_t chunk_tiles = 0, most_indices = 0;
  for (ChunkedTable& table : tiled.entries) {
    table.first_chunk_tile = chunk_tiles;
    chunk_tiles += divide_up(table.count / Kernel::kChunk * table.width.value(), kLanes);
    most_indices = std::max(most_indices, table.count);
  }
  const DeviceList<ChunkedTable> list(stream, tiled.entries);
  Kernel kernel{list, group_by_row(stream, tiled.entries, list), tile};
  if (most_indices >= kMinIndicesToChunk) {
    using Sum = typename Kernel::Sum;
    kernel.chunk_sums = stream.workspace->scratch(int64_t(chunk_tiles) * kLanes * sizeof(Sum) / 4)
                            .template as<Sum>();
    kernel.chunks_only = true;
    launch(stream, chunk_tiles, kernel);
    kernel.chunks_only = false;
  }
  launch(stream, tiled.tiles, kernel);
}

}  // namespace fbgemm_xpu
