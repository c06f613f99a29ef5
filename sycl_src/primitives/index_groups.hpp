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
// members each sift a share of all that table's indices for those rows, count their finds, and then
// place them in order.
template <class List>
struct GroupByCounting {
  static constexpr uint32_t kRows = kGroupSize, kRowBits = std::countr_zero(kRows), kBatch = 12;
  static constexpr uint32_t kMostIndices = 128 * kGroupSize, kMostFinds = 512;
  using Counts = std::array<std::array<uint32_t, kRows>, WorkGroup::kMembers>;

  struct Shared {
    Counts counts;
    uint16_t finds[WorkGroup::kMembers][kMostFinds];  // their numbers in the table
  };

  DeviceList<List> lists;
  IndexGroups groups;
  Divisor parts;  // work-groups for each table
  Fault fault;

  void operator()(WorkGroup group, Shared& shared) const {
    const auto [table, part] = parts.divide(group.index);
    const IndexList list = lists[table];
    const uint32_t first_row = part * kRows, share = divide_up(list.count, kGroupSize) * kLanes;
    if (first_row >= list.rows) return;
    const uint32_t from = std::min(group.member * share, list.count),
                   to = std::min(from + share, list.count);
    uint32_t* const counts = shared.counts[group.member].data();
    uint16_t* const finds = shared.finds[group.member];
#pragma unroll
    for (uint32_t row = 0; row < kRows; row += kLanes) counts[row + group.lane] = 0;
    const auto row_at = [&](uint32_t at) {
      return list.row(list.indices.low_word(at)) - first_row;
    };
    const auto [smaller, found] = sift(group, from, to, row_at, finds);

    // With too many finds to list, it goes through its whole share again.
    const auto each_find = [&, found = found](auto body) {
      const uint32_t size = found <= kMostFinds ? found : to - from;
#pragma unroll 1
      for (uint32_t first = 0; first < size; first += kLanes) {
        const uint32_t own = std::min(first + group.lane, size - 1);
        const uint32_t at = found <= kMostFinds ? finds[own] : from + own, row = row_at(at);
        body(at, row, first + group.lane < size && row < kRows);
      }
    };
    each_find([&](uint32_t at, uint32_t row, bool is_find) {
      if (list.indices[at] >= list.rows) fault.raise();
      if (is_find) ++LocalCounter(counts[row]);
    });
    const IndexGroups::Range range =
        place_rows(group, shared.counts, list.first_index + group.total(smaller));
    if (groups.ranges && first_row + group.item() < list.rows)
      groups.ranges[list.first_row + first_row + group.item()] = range;
    each_find([&](uint32_t at, uint32_t row, bool is_find) {
      const uint32_t place = count_in_turn(group, counts[row % kRows],
                                           lanes_alike<kRowBits>(group, row, kRows, is_find));
      if (is_find)
        store_whole(groups.order[place], {list.first_row + first_row + row, list.first_index + at});
    });
  }

  // Returns how many of the lane's indices name earlier rows, and the number of finds.
  static std::pair<uint32_t, uint32_t> sift(SubGroup group, uint32_t from, uint32_t to, auto row_at,
                                            uint16_t* finds) {
    uint32_t smaller = 0, found = 0;
#pragma unroll 1
    for (; from < to; from += kBatch * kLanes) {
      const auto rows = load_batch<kBatch>(from + group.lane, to, kLanes, row_at);
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        const uint32_t at = from + i * kLanes + group.lane;
        const bool is_find = (at < to) & (rows[i] < kRows);
        const uint32_t votes = group.vote(is_find),
                       place = found + __builtin_popcount(votes & group.up_to_lane()) - 1;
        if (is_find & (place < kMostFinds)) finds[place] = at;
        smaller += (at < to) & (int32_t(rows[i]) < 0), found += __builtin_popcount(votes);
      }
    }
    sycl::group_barrier(group.lanes);
    return {smaller, found};
  }

  // Turns the members' counts into places, from `start`. Returns the range of the work-item's row.
  static IndexGroups::Range place_rows(const WorkGroup& group, Counts& counts, uint32_t start) {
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
