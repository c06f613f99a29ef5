// One launch, for small input. A work-group owns as many rows of a table as it has work-items. Its
// members each sift a share of all that table's indices for those rows, count their finds, and then
// place them in order.
#pragma once
#include <bit>
#include <vector>

#include "primitives/device_list.hpp"
#include "primitives/divisor.hpp"
#include "primitives/grouping/index_list.hpp"

namespace fbgemm_xpu {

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

}  // namespace fbgemm_xpu
