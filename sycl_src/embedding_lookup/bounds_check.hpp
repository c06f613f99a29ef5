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
  static constexpr uint32_t kBatch = 4;

  struct alignas(8) Counts {
    uint32_t replaced, disordered;
  };

  Features features;
  PositionWriter ids, offsets;
  const int64_t* rows;
  kernels::BoundsMode mode;
  Counts* counts;  // of each work-group
  uint32_t groups;
  uint32_t ids_for_member, bags_for_group;
  int64_t* warnings;
  Fault fault;
  bool settling = false;

  bool repairs() const { return mode != kernels::BoundsMode::kFatal; }

  void operator()(WorkGroup group) const {
    const uint32_t item = group.member * kLanes + group.lane;
    Counts own{};
    uint32_t share = ids_for_member;
    if (settling) {
#pragma unroll kBatch
      for (uint32_t other = item; other < groups; other += kGroupSize)
        own.replaced += counts[other].replaced, own.disordered += counts[other].disordered;
      const bool disordered = group.over_members(group.sum(own.disordered)).total;
      if (disordered && group.member == 0) repair_offsets(group);
      sycl::group_barrier(group.all);
      share = disordered ? divide_up(features.id_count, group.kMembers) : 0;
    } else {
      own = check_offsets(group.index * bags_for_group, item);
    }
    own.replaced += check_ids(group, (group.index * group.kMembers + group.member) * share, share);

    const uint64_t both = group.sum(sycl::bit_cast<uint64_t>(own));
    const auto total = sycl::bit_cast<Counts>(group.over_members(both).total);
    if (item > 0) return;
    const int64_t bad = int64_t(total.replaced) + total.disordered;
    if (!repairs()) {
      if (bad) fault.raise();
    } else if (!settling) {
      counts[group.index] = total;
    } else if (mode == kernels::BoundsMode::kWarning) {
      if ((*warnings = bad)) fault.warn();
    }
  }

  // The last offset must be the number of ids. It is replaced at once, because nothing reads it.
  Counts check_offsets(uint32_t first, uint32_t item) const {
    const uint32_t last = features.bag_count, size = features.id_count;
    Counts found{};
    const auto is_bad = [&](uint32_t bag) {
      const uint32_t start = features.offsets[bag],
                     end = features.offsets[std::min(bag + 1, last - 1)];
      return uint32_t(start > end) | (end > size);
    };
    fold_in_batches<kBatch>(first + item, std::min(first + bags_for_group, last), kGroupSize,
                            is_bad, 0u, [&](uint32_t bad) { found.disordered += bad; });
    if (first + item == 0 && features.offsets[last] != size) {
      found.replaced = 1;
      if (repairs()) offsets.set(last, size);
    }
    return found;
  }

  uint32_t check_ids(SubGroup group, uint32_t first, uint32_t count) const {
    const uint32_t end = std::min(first + count, features.id_count);
    if (first >= end) return 0;
    uint32_t replaced = 0;
    features.each_stretch(group, first, end, [&](uint32_t feature, uint32_t from, uint32_t to) {
      const int64_t bound = rows[feature];
      store_in_batches<2 * kBatch>(
          from + group.lane, to, kLanes, [&](uint32_t at) { return features.ids.signed_value(at); },
          [&](uint32_t at, int64_t id) {
            if (id >= kPrunedId && id < bound) return;
            ++replaced;
            if (repairs()) ids.set(at, 0);
          });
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

}  // namespace fbgemm_xpu
