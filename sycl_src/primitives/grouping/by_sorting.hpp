// The kernels before and after `radix_sort`, for input of any size.
#pragma once
#include "primitives/device_list.hpp"
#include "primitives/grouping/index_list.hpp"

namespace fbgemm_xpu {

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

}  // namespace fbgemm_xpu
