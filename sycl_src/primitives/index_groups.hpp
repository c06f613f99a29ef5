// For each row of some tables, the indices that name it, in their order. A gradient that gathers
// through these needs no atomics, so it gives the same bits every time.
#pragma once
#include <algorithm>
#include <array>
#include <vector>

#include "primitives/device_list.hpp"
#include "primitives/positions.hpp"

namespace fbgemm_xpu {

// One table's indices. Rows and indices are numbered through all the tables.
struct IndexList {
  Positions indices;
  uint32_t count, rows;
  uint32_t first_index, first_row;

  // A bad index counts as the last row, so that the groups always hold every index once.
  uint32_t row(uint32_t index) const { return std::min(index, rows - 1); }
};

struct IndexGroups {
  struct alignas(8) Range {
    uint32_t begin, end;
  };

  Range* ranges;    // of `order`, for each row
  uint64_t* order;  // the numbers of indices
};

// A sub-group owns a row, and reads all of its table's indices. That is one launch, for small
// input.
template <class List>
struct GroupByCounting {
  static constexpr uint32_t kPerLane = 8, kStep = kPerLane * kLanes;
  static constexpr uint32_t kMaxIndices = 32 * kStep;  // a bit for each step

  DeviceList<List> lists;
  IndexGroups groups;
  Fault fault;

  void operator()(SubGroup group) const {
    const IndexList list = lists.covering(group, group.index, &List::first_row);
    const uint32_t row = group.index - list.first_row;
    for (uint32_t at = row * kLanes + group.lane; at < list.count; at += list.rows * kLanes)
      if (list.indices[at] >= list.rows) fault.raise();

    uint32_t smaller = 0, steps_with_row = 0;
#pragma unroll 1
    for (uint32_t step = 0; step * kStep < list.count; ++step) {
      bool found = false;
#pragma unroll
      for (const uint32_t named : rows_in_step(group, list, step))
        smaller += named < row, found |= named == row;
      steps_with_row |= uint32_t(found) << step;
    }

    const uint32_t begin = list.first_index + group.sum(smaller);
    uint32_t end = begin;
    for (uint32_t steps = group.unite(steps_with_row); steps; steps &= steps - 1) {
      const uint32_t step = __builtin_ctz(steps);
      const auto named = rows_in_step(group, list, step);
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i) {
        const uint32_t matches = group.vote(named[i] == row);
        if (named[i] == row)
          groups.order[end + __builtin_popcount(matches & group.up_to_lane()) - 1] =
              list.first_index + step * kStep + i * kLanes + group.lane;
        end += __builtin_popcount(matches);
      }
    }
    if (group.lane == 0) groups.ranges[group.index] = {begin, end};
  }

  static std::array<uint32_t, kPerLane> rows_in_step(SubGroup group, const IndexList& list,
                                                     uint32_t step) {
    std::array<uint32_t, kPerLane> rows;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) {
      const uint32_t at = step * kStep + i * kLanes + group.lane;
      rows[i] = list.row(list.indices.low_word(at)) | -uint32_t(at >= list.count);
    }
    return rows;
  }
};

template <class List>
struct RowOfEachIndex {
  DeviceList<List> lists;
  uint32_t* rows;
  Fault fault;

  void operator()(uint32_t at) const {
    const IndexList list = lists.covering(at, &List::first_index);
    const uint32_t index = list.indices[at - list.first_index];
    if (index >= list.rows) fault.raise();
    rows[at] = list.first_row + list.row(index);
  }
};

template <class Row>
struct RangeOfEachRow {
  const Row* sorted;
  uint32_t size;
  IndexGroups::Range* ranges;

  void operator()(uint32_t row) const {
    const uint32_t begin = search(0, size, [&](uint32_t at) { return sorted[at] < row; });
    ranges[row] = {begin,
                   search_nearby(begin, size, [&](uint32_t at) { return sorted[at] == row; })};
  }
};

// `List` extends IndexList. A list with indices must have rows.
template <class List>
IndexGroups group_by_row(const Stream& stream, const std::vector<List>& on_host,
                         const DeviceList<List>& lists) {
  // The most indices that counting may read for each resident work-item.
  constexpr uint64_t kMaxForItem = 192, kCostOfRow = 256;

  const uint32_t rows = on_host.back().first_row + on_host.back().rows,
                 count = on_host.back().first_index + on_host.back().count;
  uint64_t reads = 0, longest = 0;
  for (const IndexList& list : on_host) {
    reads += list.rows * (list.count + kCostOfRow);
    longest = std::max<uint64_t>(longest, list.count);
  }
  const Workspace& workspace = *stream.workspace;
  IndexGroups groups{workspace.scratch(rows, 8).as<IndexGroups::Range>()};
  if (longest <= GroupByCounting<List>::kMaxIndices &&
      reads <= kMaxForItem * stream.limits.resident_items) {
    groups.order = workspace.scratch(count, 8).as<uint64_t>();
    launch(stream, rows, GroupByCounting<List>{lists, groups, stream.fault});
    return groups;
  }
  const Buffer keys = workspace.scratch(count);
  for_each(stream, count, RowOfEachIndex<List>{lists, keys.as<uint32_t>(), stream.fault});
  const Workspace::Sorted sorted = workspace.sort(keys);
  using Row = decltype(List::rows);  // keeps the kernel out of families that do not call this
  for_each(stream, rows, RangeOfEachRow<Row>{sorted.keys.as<Row>(), count, groups.ranges});
  return {groups.ranges, sorted.order.as<uint64_t>()};
}

}  // namespace fbgemm_xpu
