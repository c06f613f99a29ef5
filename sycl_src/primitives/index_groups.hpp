// For each row of some tables, the indices that name it, in their order. A gradient that gathers
// through these needs no atomics, so it gives the same bits every time.
#pragma once
#include <algorithm>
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
  static constexpr uint32_t kPerLane = 8;

  DeviceList<List> lists;
  IndexGroups groups;
  Fault fault;

  void operator()(SubGroup group) const {
    const IndexList list = lists.covering(group, group.index, &List::first_row);
    const uint32_t row = group.index - list.first_row;
    uint32_t smaller = 0, largest = 0;
    in_steps(group, list, [&](uint32_t, uint32_t index, bool exists) {
      smaller += exists & (list.row(index) < row);
      largest = std::max(largest, index);
    });
    if (largest >= list.rows) fault.raise();

    const uint32_t begin = list.first_index + group.sum(smaller);
    uint32_t end = begin;
    in_steps(group, list, [&](uint32_t at, uint32_t index, bool exists) {
      const uint32_t matches = group.vote(exists & (list.row(index) == row));
      if (matches >> group.lane & 1)
        groups.order[end + __builtin_popcount(matches & group.up_to_lane()) - 1] =
            list.first_index + at;
      end += __builtin_popcount(matches);
    });
    if (group.lane == 0) groups.ranges[group.index] = {begin, end};
  }

  static void in_steps(SubGroup group, const IndexList& list, auto visit) {
#pragma unroll 1
    for (uint32_t step = 0; step < list.count; step += kPerLane * kLanes) {
      const uint32_t at = step + group.lane;
      uint32_t indices[kPerLane];
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i) indices[i] = list.indices[at + i * kLanes];
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i)
        visit(at + i * kLanes, indices[i], at + i * kLanes < list.count);
    }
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
  // Limits on the indices that counting reads: for one row, and for each resident work-item.
  constexpr uint64_t kMaxForRow = 8192, kMaxForItem = 96, kCostOfRow = 256;

  const uint32_t rows = on_host.back().first_row + on_host.back().rows,
                 count = on_host.back().first_index + on_host.back().count;
  uint64_t reads = 0, longest = 0;
  for (const IndexList& list : on_host) {
    reads += list.rows * (list.count + kCostOfRow);
    longest = std::max<uint64_t>(longest, list.count);
  }
  const Workspace& workspace = *stream.workspace;
  IndexGroups groups{workspace.scratch(rows, 8).as<IndexGroups::Range>()};
  if (longest <= kMaxForRow && reads <= kMaxForItem * stream.limits.resident_items) {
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
