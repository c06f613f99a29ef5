// Checks ids against their tables, and offsets against each other.
//
// Work-groups check even shares of both, and leave their counts. One more then adds those up. In
// the rare case of bad offsets it also repairs them, in order, and checks all ids again.
#pragma once
#include "embedding_lookup/features.hpp"
#include "embedding_lookup/kernels.hpp"
#include "primitives/batches.hpp"

namespace fbgemm_xpu {

struct BoundsCheck {
  static constexpr uint32_t kBatch = 8;

  Features features;
  PositionWriter ids, offsets;
  const int64_t* rows;
  kernels::BoundsMode mode;
  uint32_t* counts;  // of each work-group
  uint32_t id_groups, offset_groups;
  uint32_t ids_for_member, bags_for_group;
  int64_t* warnings;
  Fault fault;

  bool repairs() const { return mode != kernels::BoundsMode::kFatal; }

  void operator()(WorkGroup group) const {
    uint32_t bad = group.index < id_groups
                       ? replace_ids(group, ids_for_member)
                       : count_disorder(group, (group.index - id_groups) * bags_for_group);
    if (group.index + group.item() == 0) bad += replace_last_offset();
    bad = group.total(bad);
    if (group.item() > 0) return;
    counts[group.index] = bad;
    if (bad && !repairs()) fault.raise();
  }

  void settle(const WorkGroup& group) const {
    uint32_t bad = 0, disordered = 0;
    store_in_batches<kBatch>(
        group.item(), id_groups + offset_groups, kGroupSize,
        [&](uint32_t other) { return counts[other]; },
        [&](uint32_t other, uint32_t count) {
          bad += count, disordered |= other < id_groups ? 0 : count;
        });
    uint64_t total = group.total(bad);
    if (total && group.total(disordered != 0)) {
      if (group.member == 0) repair_offsets(group);
      sycl::group_barrier(group.all);
      total += group.total(replace_ids(group, divide_up(features.id_count, group.kMembers)));
    }
    if (group.item() == 0 && mode == kernels::BoundsMode::kWarning && (*warnings = total))
      fault.warn();
  }

  // It must be the number of ids. It is replaced at once, because nothing else reads it.
  bool replace_last_offset() const {
    const bool is_bad = features.offsets[features.bag_count] != features.id_count;
    if (is_bad && repairs()) offsets.set(features.bag_count, features.id_count);
    return is_bad;
  }

  uint32_t count_disorder(const WorkGroup& group, uint32_t first) const {
    const auto is_bad = [&](uint32_t bag) {
      const uint32_t start = features.offsets[bag],
                     end = features.offsets[std::min(bag + 1, features.bag_count - 1)];
      return uint32_t(start > end) | (end > features.id_count);
    };
    uint32_t found = 0;
    fold_in_batches<kBatch / 2>(first + group.item(),
                                std::min(first + bags_for_group, features.bag_count), kGroupSize,
                                is_bad, 0u, [&](uint32_t bad) { found += bad; });
    return found;
  }

  // Each member takes `share` ids.
  uint32_t replace_ids(const WorkGroup& group, uint32_t share) const {
    const uint32_t first = (group.index * group.kMembers + group.member) * share;
    const uint32_t end = std::min(first + share, features.id_count);
    if (first >= end) return 0;
    uint32_t replaced = 0;
    features.each_stretch(group, first, end, [&](uint32_t feature, uint32_t from, uint32_t to) {
      const int64_t bound = rows[feature];
      const auto is_bad = [&](int64_t id) { return id < kPrunedId || id >= bound; };
      bool found = false;
      features.ids.visit([&](const auto* given) {
        fold_in_batches<kBatch>(
            from + group.lane, to, kLanes, [&](uint32_t at) { return given[at]; }, kPrunedId,
            [&](int64_t id) { found |= is_bad(id); });
      });
#pragma unroll 1
      for (uint32_t at = from + group.lane; found && at < to; at += kLanes) {
        if (!is_bad(features.ids.signed_value(at))) continue;
        ++replaced;
        if (repairs()) ids.set(at, 0);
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

}  // namespace fbgemm_xpu
