// One launch, for few indices of many rows, without ranges. A sub-group finds the place of one
// index by comparing it with all of its table's.
#pragma once
#include "primitives/device_list.hpp"
#include "primitives/grouping/index_list.hpp"

namespace fbgemm_xpu {

template <class List>
struct GroupByComparing {
  static constexpr uint32_t kBatch = 8, kMostIndices = 8 * kBatch * kLanes;

  DeviceList<List> lists;
  Keyed* order;
  Fault fault;

  void operator()(SubGroup group) const {
    const IndexList list = lists.covering(group, group.index, &List::first_index);
    const uint32_t own = group.index - list.first_index, row = list.row(list.indices.low_word(own));
    if (list.indices[own] >= list.rows) fault.raise();
    uint32_t before = 0;
    fold_in_batches<kBatch>(
        group.lane, list.count, kLanes,
        [&](uint32_t at) {
          return uint32_t(list.row(list.indices.low_word(at)) < row + (at < own));
        },
        0u, [&](uint32_t is_before) { before += is_before; });
    before = group.sum(before);
    if (group.lane == 0)
      store_whole(order[list.first_index + before], {list.first_row + row, group.index});
  }
};

}  // namespace fbgemm_xpu
