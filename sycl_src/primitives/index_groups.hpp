// For each row of some tables, the indices that name it, in their order. A gradient that gathers
// through these needs no atomics, so it gives the same bits every time.
#pragma once
#include <algorithm>
#include <bit>
#include <vector>

#include "primitives/grouping/by_comparing.hpp"
#include "primitives/grouping/by_counting.hpp"
#include "primitives/grouping/by_sorting.hpp"

namespace fbgemm_xpu {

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
  if (!with_ranges && count <= 2 * stream.limits.resident_items / kLanes &&
      std::ranges::max(on_host, {}, &List::count).count <= GroupByComparing<List>::kMostIndices) {
    launch(stream, count, GroupByComparing<List>{lists, groups.order, stream.fault});
    return groups;
  }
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
