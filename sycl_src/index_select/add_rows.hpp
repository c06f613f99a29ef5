// The gradient of selecting rows. A lane owns units of the result, and adds their terms in order,
// so there are no atomics and no launch to zero it.
//
// A row that is selected very often would hold its lanes up. So a first launch sums each chunk of
// the grouped indices that lies within one row, and the row reads those sums instead. Each further
// launch folds 16 such sums into the first of them.
//
// If few rows of large tables are selected, it is faster to zero all and then visit only those.
#pragma once
#include "index_select/tables.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

struct ChunkedTable : DeviceTable {
  uint32_t first_chunk_tile, first_index_tile;  // such tiles have one unit for each lane
};

template <class T, class Unit>
struct AddRows {
  using Sum = UnitSum<T, Unit>;
  static constexpr uint32_t kChunk = 16, kFoldBits = 4;
  // As many as fit the registers of Intel GPUs.
  static constexpr uint32_t kTermsAtOnce = sizeof(Sum) > 16 ? 3 : 8,
                            kSumsAtOnce = std::min<uint32_t>(64 / sizeof(Sum), 8);

  DeviceList<ChunkedTable> tables;
  IndexGroups groups;
  uint32_t tile;
  Sum* chunk_sums = nullptr;
  uint32_t span_bits = 0;  // the latest launch that sums chunks spans 2^span_bits of them
  enum Job { kSumChunks, kFillRows, kSumRuns } job = kFillRows;

  void operator()(SubGroup group) const {
    job == kFillRows ? fill_rows(group) : job == kSumRuns ? sum_runs(group) : sum_chunk(group);
  }

  // With zeros, if there are no ranges.
  void fill_rows(SubGroup group) const {
    const ChunkedTable table = tables.covering(group, group.index, &DeviceTable::first_tile);
    const uint32_t start = (group.index - table.first_tile) * tile, first = start + group.lane;
    const uint32_t size = std::min(table.rows * table.width.value(), start + tile);

    // Most rows have at most one term, so the loads of the first terms overlap.
    Unit firsts[kUnitsForLane] = {};
    uint32_t terms[kUnitsForLane] = {};
    if (groups.ranges && table.count > 0) {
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
      const auto [row, column] = table.width.divide(at);
      const auto [begin, end] = groups.ranges[table.first_row + row];
      sums[at] = sum_row(table, begin, end, column).rounded();
    }
  }

  // The first of a row's grouped indices stands for it.
  void sum_runs(SubGroup group) const {
    const ChunkedTable table = tables.covering(group, group.index, &ChunkedTable::first_index_tile);
    const auto [number, column] =
        table.width.divide((group.index - table.first_index_tile) * kLanes + group.lane);
    if (number >= table.count) return;
    const uint32_t begin = table.first_index + number, row = groups.order[begin].key;
    if (number > 0 && groups.order[begin - 1].key == row) return;
    const uint32_t end = search_nearby(begin + 1, table.first_index + table.count,
                                       [&](uint32_t at) { return groups.order[at].key == row; });
    static_cast<Unit*>(table.values)[(row - table.first_row) * table.width.value() + column] =
        sum_row(table, begin, end, column).rounded();
  }

  Sum sum_row(const ChunkedTable& table, uint32_t begin, uint32_t end, uint32_t column) const {
    const uint32_t first_chunk = divide_up(begin - table.first_index, kChunk),
                   end_chunk = (end - table.first_index) / kChunk;
    Sum sum;
    if (chunk_sums && first_chunk < end_chunk) {
      add_terms(sum, table, begin, table.first_index + first_chunk * kChunk, column);
      add_chunks(sum, table, first_chunk, end_chunk, span_bits, column);
      begin = table.first_index + end_chunk * kChunk;
    }
    add_terms(sum, table, begin, end, column);
    return sum;
  }

  void sum_chunk(SubGroup group) const {
    const ChunkedTable table = tables.covering(group, group.index, &ChunkedTable::first_chunk_tile);
    const auto [chunk, column] =
        table.width.divide((group.index - table.first_chunk_tile) * kLanes + group.lane);
    const uint32_t span = 1 << span_bits;
    if (chunk & (span - 1) || chunk + span > table.count / kChunk) return;
    const uint32_t begin = table.first_index + chunk * kChunk, end = begin + span * kChunk;
    if (groups.order[begin].key != groups.order[end - 1].key) return;
    Sum sum;
    span_bits ? add_chunks(sum, table, chunk, chunk + span, span_bits - kFoldBits, column)
              : add_terms(sum, table, begin, end, column);
    chunk_sums[size_t(group.index) * kLanes + group.lane] = sum;
  }

  // Each step is the largest aligned span that fits, up to 2^top_bits.
  void add_chunks(Sum& sum, const ChunkedTable& table, uint32_t chunk, uint32_t end,
                  uint32_t top_bits, uint32_t column) const {
    const Sum* const own = chunk_sums + size_t(table.first_chunk_tile) * kLanes + column;
#pragma unroll 1
    while (chunk < end) {
      const auto chunks = tabulate<kSumsAtOnce>([&](uint32_t) {
        const uint32_t bits =
            std::min(__builtin_ctz(chunk | 1 << top_bits), 31 - __builtin_clz(end - chunk | 1));
        return std::exchange(chunk, std::min(chunk + (1 << bits / kFoldBits * kFoldBits), end));
      });
      const auto sums = tabulate<kSumsAtOnce>(
          [&](uint32_t i) { return own[std::min(chunks[i], end - 1) * table.width.value()]; });
#pragma unroll
      for (uint32_t i = 0; i < kSumsAtOnce; ++i) sum.add(chunks[i] < end ? sums[i] : Sum{});
    }
  }

  void add_terms(Sum& sum, const DeviceTable& table, uint32_t begin, uint32_t end,
                 uint32_t column) const {
    fold_in_batches<kTermsAtOnce>(
        begin, end, 1, [&](uint32_t at) { return term(table, at, column); }, Unit{},
        [&](Unit unit) { sum.add(unit); });
  }

  Unit term(const DeviceTable& table, uint32_t grouped, uint32_t column) const {
    const uint32_t number = groups.order[grouped].value - table.first_index;
    return static_cast<const Unit*>(table.selected)[number * table.stride + column];
  }
};

template <class T, class Unit>
void add_rows_as(const Stream& stream, const std::vector<kernels::Table>& tables) {
  using Kernel = AddRows<T, Unit>;
  constexpr uint32_t kFewIndices = 512, kFewSums = 256;  // with no more, no row can take long
  constexpr uint64_t kSparse = 4, kUnitsToSpareLaunch = 8;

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
  uint32_t chunk_tiles = 0, index_tiles = 0, most_indices = 0;
  for (ChunkedTable& table : tiled.entries) {
    table.first_chunk_tile = chunk_tiles, table.first_index_tile = index_tiles;
    chunk_tiles += divide_up(table.count / Kernel::kChunk * table.width.value(), kLanes);
    index_tiles += divide_up(table.count * table.width.value(), kLanes);
    most_indices = std::max(most_indices, table.count);
  }
  const bool sparse = units > kSparse * terms + kUnitsToSpareLaunch * stream.limits.resident_items;
  const DeviceList<ChunkedTable> list(stream, tiled.entries);
  Kernel kernel{list, group_by_row(stream, tiled.entries, list, !sparse), tile};
  const auto run = [&](typename Kernel::Job job, uint32_t tiles) {
    kernel.job = job;
    launch(stream, tiles, kernel);
  };
  if (most_indices > kFewIndices) {
    using Sum = typename Kernel::Sum;
    kernel.chunk_sums = stream.workspace->scratch(int64_t(chunk_tiles) * kLanes * sizeof(Sum) / 4)
                            .template as<Sum>();
    for (;; kernel.span_bits += Kernel::kFoldBits) {
      run(Kernel::kSumChunks, chunk_tiles);
      if (most_indices / Kernel::kChunk >> kernel.span_bits <= kFewSums) break;
    }
  }
  run(Kernel::kFillRows, tiled.tiles);
  if (sparse) run(Kernel::kSumRuns, index_tiles);
}

}  // namespace fbgemm_xpu
