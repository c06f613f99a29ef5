// Checks ids against their tables, and offsets against each other.
//
// Work-groups check even shares of both, and leave their counts. One more then adds those up. In
// the rare case of bad offsets it also repairs them, in order, and checks all ids again. Small
// input is left to that one alone.
#pragma once
#include "embedding_lookup/features.hpp"
#include "embedding_lookup/kernels.hpp"
#include "primitives/batches.hpp"

namespace fbgemm_xpu {

struct BoundsCheck {
  static constexpr uint32_t kBatch = 8, kBatchAlone = 12;

  Features features;
  PositionWriter ids, offsets;
  const int64_t* rows;
  kernels::BoundsMode mode;
  int64_t* warnings;
  Fault fault;
  uint32_t id_groups = 0, offset_groups = 0;
  uint32_t ids_for_member = 0, bags_for_group = 0;
  uint32_t* counts = nullptr;  // of each work-group

  bool repairs() const { return mode != kernels::BoundsMode::kFatal; }

  void operator()(WorkGroup group) const {
    const uint32_t bad = group.total(
        group.index < id_groups
            ? replace_ids<kBatch>(group, ids_for_member)
            : count_disorder(group, (group.index - id_groups) * bags_for_group, bags_for_group));
    if (group.item() == 0) counts[group.index] = bad;
  }

  void settle(const WorkGroup& group) const {
    const bool ends_badly = features.offsets[features.bag_count] != features.id_count;
    uint32_t replaced = 0, disordered = counts ? 0 : count_disorder(group, 0, features.bag_count);
    store_in_batches<kBatch>(
        group.item(), id_groups + offset_groups, kGroupSize,
        [&](uint32_t other) { return counts[other]; },
        [&](uint32_t other, uint32_t count) {
          (other < id_groups ? replaced : disordered) += count;
        });
    disordered = group.total(disordered);
    if (disordered && repairs()) {
      if (group.member == 0) repair_offsets(group);
      sycl::group_barrier(group.all);
    }
    if (disordered || !counts)
      replaced += replace_ids<kBatchAlone>(group, divide_up(features.id_count, group.kMembers));

    const int64_t bad = int64_t(group.total(replaced)) + disordered + ends_badly;
    if (group.item() > 0) return;
    if (!repairs()) return bad ? fault.raise() : void();
    if (ends_badly) offsets.set(features.bag_count, features.id_count);
    if (mode == kernels::BoundsMode::kWarning && (*warnings = bad)) fault.warn();
  }

  // All but the last offset, which must be the number of ids.
  uint32_t count_disorder(const WorkGroup& group, uint32_t first, uint32_t count) const {
    const auto is_bad = [&](uint32_t bag) {
      const uint32_t start = features.offsets[bag],
                     end = features.offsets[std::min(bag + 1, features.bag_count - 1)];
      return uint32_t(start > end) | (end > features.id_count);
    };
    uint32_t found = 0;
    fold_in_batches<kBatch / 2>(first + group.item(), std::min(first + count, features.bag_count),
                                kGroupSize, is_bad, 0u, [&](uint32_t bad) { found += bad; });
    return found;
  }

  // Each member takes `share` ids.
  template <uint32_t kAtOnce>
  uint32_t replace_ids(const WorkGroup& group, uint32_t share) const {
    const uint32_t first = (group.index * group.kMembers + group.member) * share;
    const uint32_t end = std::min(first + share, features.id_count);
    if (first >= end) return 0;
    uint32_t replaced = 0, feature = kNowhere;
    features.ids.visit([&](const auto* given) {
#pragma unroll 1
      for (uint32_t start = first; start < end; start += kAtOnce * kLanes) {
        // Loaded first, so that neither the search nor short stretches wait for them in turn.
        const auto loaded = load_batch<kAtOnce>(start + group.lane, end, kLanes,
                                                [&](uint32_t at) { return given[at]; });
        if (start == first) feature = features.holding(group, first);
        uint32_t bad = 0;
        const auto mark = [&](uint32_t feature, uint32_t from, uint32_t to) {
          // Counted from the pruned id, all bad ones are too large.
          const auto rank = [](int64_t id) { return uint64_t(id) - kPrunedId; };
          const uint64_t bound = rank(std::max<int64_t>(rows[feature], 0));
#pragma unroll
          for (uint32_t i = 0; i < kAtOnce; ++i)
            bad |=
                ((start + i * kLanes + group.lane - from < to - from) & (rank(loaded[i]) >= bound))
                << i;
        };
        features.each_stretch(feature, start, std::min(start + kAtOnce * kLanes, end), mark);
        replaced += __builtin_popcount(bad);
        for (; bad && repairs(); bad &= bad - 1)
          ids.set(start + __builtin_ctz(bad) * kLanes + group.lane, 0);
      }
    });
    return replaced;
  }

  // Each becomes the largest so far, within the ids.
  void repair_offsets(SubGroup group) const {
    uint32_t largest = 0;
    for (uint32_t first = 0; first < features.bag_count; first += kLanes) {
      const uint32_t bag = first + group.lane;
      const int64_t given = bag < features.bag_count ? features.offsets.signed_value(bag) : 0;
      const uint32_t own = std::clamp<int64_t>(given, largest, features.id_count);
      const uint32_t repaired =
          sycl::inclusive_scan_over_group(group.lanes, own, sycl::maximum<>());
      if (bag < features.bag_count && repaired != given) offsets.set(bag, repaired);
      largest = group.from_lane(kLanes - 1, repaired);
    }
  }
};

struct SettleBounds {
  BoundsCheck check;

  void operator()(WorkGroup group) const { check.settle(group); }
};

inline void check_bounds(const Stream& stream, BoundsCheck kernel) {
  constexpr uint32_t kLeastForGroup = BoundsCheck::kBatch / 2 * kGroupSize;
  const uint32_t ids = kernel.features.id_count, bags = kernel.features.bag_count;
  // A member takes its features in turn, so it should have few.
  if (ids > 2 * BoundsCheck::kBatchAlone * kGroupSize || bags > 2 * kLeastForGroup ||
      kernel.features.count > 8 * WorkGroup::kMembers) {
    const auto groups_for = [&](uint32_t count) {
      return std::clamp(divide_up(count, kLeastForGroup), 1u,
                        stream.limits.resident_items / kGroupSize);
    };
    kernel.id_groups =
        std::max(groups_for(ids),
                 std::min(kernel.features.count / WorkGroup::kMembers, divide_up(ids, kGroupSize)));
    kernel.offset_groups = groups_for(bags);
    kernel.ids_for_member = divide_up(ids, kernel.id_groups * kGroupSize) * kLanes;
    kernel.bags_for_group = divide_up(bags, kernel.offset_groups);
    const uint32_t groups = kernel.id_groups + kernel.offset_groups;
    kernel.counts = stream.workspace->scratch(groups).as<uint32_t>();
    launch_work_groups(stream, groups, kernel);
  }
  launch_work_groups(stream, 1, SettleBounds{kernel});
}

}  // namespace fbgemm_xpu
