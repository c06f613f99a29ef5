// For each row of some tables, the indices that name it, in their order. A gradient that gathers
// through these needs no atomics, so it gives the same bits every time.
#pragma once
#include <algorithm>
#include <bit>
#include <vector>

#include "primitives/device_list.hpp"
#include "primitives/divisor.hpp"
#include "primitives/positions.hpp"
#include "primitives/radix_sort.hpp"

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

  Range* ranges;  // of `order`, for each row
  Keyed* order;   // the values are the numbers of indices
};

// One launch, for small input. A work-group owns as many rows of a table as it has work-items. Its
// members each read a share of all that table's indices twice: to count, and then to place them.
template <class List>
struct GroupByCounting {
  static constexpr uint32_t kRows = kGroupSize, kRowBits = std::countr_zero(kRows), kBatch = 8;
  using Shared = std::array<std::array<uint32_t, kRows>, WorkGroup::kMembers>;

  DeviceList<List> lists;
  IndexGroups groups;
  Divisor parts;  // work-groups for each table
  Fault fault;

  void operator()(WorkGroup group, Shared& counts) const {
    const auto [table, part] = parts.divide(group.index);
    const IndexList list = lists[table];
    const uint32_t first_row = part * kRows, share = divide_up(list.count, kGroupSize) * kLanes;
    if (first_row >= list.rows) return;
    const uint32_t from = group.member * share, to = std::min(from + share, list.count);
    uint32_t* const own = counts[group.member].data();
#pragma unroll
    for (uint32_t row = 0; row < kRows; row += kLanes) own[row + group.lane] = 0;
    sycl::group_barrier(group.lanes);

    uint32_t smaller = 0;
    const auto load = [&](uint32_t at) { return list.indices[at]; };
    store_in_batches<kBatch>(from + group.lane, to, kLanes, load, [&](uint32_t, uint32_t index) {
      if (index >= list.rows) fault.raise();
      smaller += list.row(index) < first_row;
      if (list.row(index) - first_row < kRows) ++LocalCounter(own[list.row(index) - first_row]);
    });
    const IndexGroups::Range range =
        place_rows(group, counts, list.first_index + group.total(smaller));
    if (first_row + group.item() < list.rows)
      groups.ranges[list.first_row + first_row + group.item()] = range;

#pragma unroll 1
    for (uint32_t at = from; at < to;) {
      auto indices = load_batch<kBatch>(at + group.lane, to, kLanes, load);
#pragma unroll 1
      for (uint32_t i = 0; i < kBatch && at < to; ++i, at += kLanes) {
        const uint32_t row = list.row(pop_front(indices)) - first_row;
        const bool inside = row < kRows && at + group.lane < to;
        if (!group.vote(inside)) continue;
        const uint32_t place = count_in_turn(group, own[row % kRows],
                                             lanes_alike<kRowBits>(group, row, kRows, inside));
        if (inside) groups.order[place].value = list.first_index + at + group.lane;
      }
    }
  }

  // Turns the members' counts into places, from `start`. Returns the range of the work-item's row.
  static IndexGroups::Range place_rows(const WorkGroup& group, Shared& counts, uint32_t start) {
    uint32_t count = 0;
#pragma unroll
    for (const auto& member : counts) count += member[group.item()];
    const uint32_t running = group.running_sum(count);
    const uint32_t end =
        start + group.over_members(group.from_lane(kLanes - 1, running)).before + running;
    uint32_t place = end - count;
#pragma unroll
    for (auto& member : counts) place += std::exchange(member[group.item()], place);
    sycl::group_barrier(group.all);
    return {end - count, end};
  }
};

template <class List>
struct RowOfEachIndex {
  DeviceList<List> lists;
  Keyed* rows;
  Fault fault;

  void operator()(uint32_t at) const {
    const IndexList list = lists.covering(at, &List::first_index);
    const uint32_t index = list.indices[at - list.first_index];
    if (index >= list.rows) fault.raise();
    store_whole(rows[at], {list.first_row + list.row(index), at});
  }
};

struct RangeOfEachRow {
  const Keyed* sorted;
  uint32_t size;
  IndexGroups::Range* ranges;

  void operator()(uint32_t row) const {
    const uint32_t begin = search(0, size, [&](uint32_t at) { return sorted[at].key < row; });
    ranges[row] = {begin,
                   search_nearby(begin, size, [&](uint32_t at) { return sorted[at].key == row; })};
  }
};

// `List` extends IndexList. A list with indices must have rows.
template <class List>
IndexGroups group_by_row(const Stream& stream, const std::vector<List>& on_host,
                         const DeviceList<List>& lists) {
  using Counting = GroupByCounting<List>;
  // Sorting is faster if a table has more indices than this, or if counting would read more than
  // these for each resident work-item and each index.
  constexpr uint64_t kMostIndices = 128 * kGroupSize, kReadsForItem = 64, kReadsForIndex = 16;

  const uint32_t rows = on_host.back().first_row + on_host.back().rows,
                 count = on_host.back().first_index + on_host.back().count;
  uint64_t reads = 0, longest = 0, parts = 0;
  for (const IndexList& list : on_host) {
    const uint64_t own = divide_up(list.rows, Counting::kRows);
    reads += own * list.count, parts = std::max(parts, own);
    longest = std::max<uint64_t>(longest, list.count);
  }
  const Buffer order = stream.workspace->scratch(count, sizeof(Keyed));
  IndexGroups groups{stream.workspace->scratch(rows, 8).as<IndexGroups::Range>(),
                     order.as<Keyed>()};
  const uint64_t work_groups = parts * on_host.size();
  if (longest <= kMostIndices &&
      reads + work_groups * kGroupSize <=
          kReadsForItem * stream.limits.resident_items + kReadsForIndex * count + rows) {
    launch_work_groups(stream, work_groups, Counting{lists, groups, Divisor(parts), stream.fault});
    return groups;
  }
  for_each(stream, count, RowOfEachIndex<List>{lists, groups.order, stream.fault});
  groups.order = radix_sort(stream, order, std::bit_width(rows - 1)).as<Keyed>();
  for_each(stream, rows, RangeOfEachRow{groups.order, count, groups.ranges});
  return groups;
}

}  // namespace fbgemm_xpu
