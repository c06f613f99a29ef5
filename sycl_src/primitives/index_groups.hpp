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

  Range* ranges;  // of `order`, for each row; null if not wanted
  Keyed* order;   // rows, and the numbers of their indices
};

// One launch, for small input. A work-group owns as many rows of a table as it has work-items. Its
// members each count in a share of all that table's indices, and then go back to place their finds.
template <class List>
struct GroupByCounting {
  static constexpr uint32_t kRows = kGroupSize, kRowBits = std::countr_zero(kRows), kBatch = 16;
  static constexpr uint32_t kMostIndices = 128 * kGroupSize;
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

    // A step is one index for each lane. Lane b keeps a bit for each step of batch b with a find.
    const auto row_at = [&](uint32_t at) {
      return list.row(list.indices.low_word(at)) - first_row;
    };
    uint32_t smaller = 0, finds = 0;
#pragma unroll 1
    for (uint32_t batch = 0, at = from; at < to; ++batch, at += kBatch * kLanes) {
      const auto rows = load_batch<kBatch>(at + group.lane, to, kLanes, row_at);
      uint32_t steps = 0;
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        const bool inside = at + i * kLanes + group.lane < to, found = inside & (rows[i] < kRows);
        smaller += inside & (int32_t(rows[i]) < 0), steps |= found << i;
        if (found) ++LocalCounter(own[rows[i]]);
      }
      steps = group.unite(steps);
      if (group.lane == batch) finds = steps;
    }
    const IndexGroups::Range range =
        place_rows(group, counts, list.first_index + group.total(smaller));
    if (groups.ranges && first_row + group.item() < list.rows)
      groups.ranges[list.first_row + first_row + group.item()] = range;

#pragma unroll 1
    for (uint32_t batch = 0; from + batch * kBatch * kLanes < to; ++batch)
      for (uint32_t steps = group.from_lane(batch, finds); steps; steps &= steps - 1) {
        const uint32_t at = from + (batch * kBatch + __builtin_ctz(steps)) * kLanes + group.lane;
        const uint32_t index = list.indices[at], row = row_at(at);
        const bool found = at < to && row < kRows;
        const uint32_t place =
            count_in_turn(group, own[row % kRows], lanes_alike<kRowBits>(group, row, kRows, found));
        if (!found) continue;
        if (index >= list.rows) fault.raise();
        store_whole(groups.order[place], {list.first_row + first_row + row, list.first_index + at});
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

template <class List>
struct RangeOfEachRow {
  const Keyed* sorted;
  uint32_t size, rows;
  IndexGroups::Range* ranges;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * kLanes, row = first + group.lane;
    const auto below = [&](uint32_t limit) {
      return [=, this](uint32_t at) { return sorted[at].key < limit; };
    };
    const uint32_t begin =
        search_nearby(search_together(group, 0, size, below(first)), size, below(row));
    if (row < rows) ranges[row] = {begin, search_nearby(begin, size, below(row + 1))};
  }
};

// Counting is serial in a table's indices, the more so if few work-groups share their finds. And
// each of those reads them all.
template <class List>
bool counting_beats_sorting(const Stream& stream, const std::vector<List>& lists,
                            uint64_t work_groups) {
  using Counting = GroupByCounting<List>;
  constexpr uint64_t kReadsForItem = 96, kReadsForIndex = 16, kFindsForGroup = 32 * kGroupSize;
  uint64_t reads = work_groups * kGroupSize, allowed = kReadsForItem * stream.limits.resident_items;
  for (const IndexList& list : lists) {
    const uint64_t parts = divide_up(list.rows, Counting::kRows);
    if (list.count > std::min<uint64_t>(Counting::kMostIndices, parts * kFindsForGroup))
      return false;
    reads += parts * list.count, allowed += kReadsForIndex * list.count;
  }
  return reads <= allowed;
}

// `List` extends IndexList. A list with indices must have rows, unless none has any.
template <class List>
IndexGroups group_by_row(const Stream& stream, const std::vector<List>& on_host,
                         const DeviceList<List>& lists, bool with_ranges = true) {
  using Counting = GroupByCounting<List>;
  const uint32_t rows = on_host.back().first_row + on_host.back().rows,
                 count = on_host.back().first_index + on_host.back().count;
  if (rows == 0) return {};
  const Buffer order = stream.workspace->scratch(count, sizeof(Keyed));
  IndexGroups groups{
      with_ranges ? stream.workspace->scratch(rows, 8).as<IndexGroups::Range>() : nullptr,
      order.as<Keyed>()};
  const uint32_t parts =
      divide_up(std::ranges::max(on_host, {}, &List::rows).rows, Counting::kRows);
  if (const uint64_t work_groups = parts * on_host.size();
      counting_beats_sorting(stream, on_host, work_groups)) {
    launch_work_groups(stream, work_groups, Counting{lists, groups, Divisor(parts), stream.fault});
    return groups;
  }
  for_each(stream, count, RowOfEachIndex<List>{lists, groups.order, stream.fault});
  groups.order = radix_sort(stream, order, std::bit_width(rows - 1)).as<Keyed>();
  if (with_ranges)
    launch(stream, divide_up(rows, kLanes),
           RangeOfEachRow<List>{groups.order, count, rows, groups.ranges});
  return groups;
}

}  // namespace fbgemm_xpu
