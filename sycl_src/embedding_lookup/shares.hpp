// Deals out a lookup's bags to work-groups. Each gets consecutive bags of one feature, and a
// feature of longer bags gets more groups. Without pooling, each id is a bag.
#pragma once
#include "embedding_lookup/layout.hpp"
#include "primitives/divisor.hpp"

namespace fbgemm_xpu {

class Shares {
 public:
  struct Share {
    uint32_t feature, from, to;
  };

  // A group gets `usual` bags of the mean length, and never more than it has work-items. Bags of
  // more than `own_ids` take all its members.
  Shares(const Layout& layout, uint32_t usual, uint32_t own_ids)
      : own_id_bits_(__builtin_ctz(own_ids)) {
    constexpr uint64_t kMostIds = 16 * kGroupSize;
    const uint32_t ids = layout.features.id_count, bags = layout.bag_count();
    const uint64_t for_ids = uint64_t(bags) * (kGroupSize - usual);
    ids_for_group_ = Divisor(
        for_ids ? std::min(uint64_t(ids) * usual * kGroupSize / for_ids, kMostIds) : kMostIds);
    count_ = first_group(layout.features.count, bags, ids / ids_for_group_.value());
    features_for_group_ = (uint64_t(layout.features.count) << 32) / count_;
  }

  uint32_t count() const { return count_; }

  // Lanes first read the features around the one that the group would have if all were alike. That
  // usually spares a search, and has some group check each feature's order.
  Share of(SubGroup group, const Layout& layout) const {
    const uint32_t features = layout.features.count;
    const uint32_t guess = sycl::mul_hi(group.index, features_for_group_) + kLanes / 2;
    uint32_t first = std::max(std::min(guess, features), kLanes - 1) - (kLanes - 1);
#pragma unroll 1
    for (bool searched = false;; searched = true) {
      const Start own = start_of(layout, std::min(first + group.lane, features));
      const Start next = group.from_lane(std::min(group.lane + 1, kLanes - 1), own);
      const bool ordered = (own.bag <= next.bag) & (next.bag <= layout.bag_count()) &
                           (own.id <= next.id) & (next.id <= layout.features.id_count);
      if (group.vote(!ordered)) break;
      if (const uint32_t found =
              group.vote((own.group <= group.index) & (group.index < next.group))) {
        const uint32_t lane = __builtin_ctz(found);
        return group.from_lane(lane, within(first + lane, own, next, group.index - own.group));
      }
      if (searched) break;
      const auto is_before = [&](uint32_t f) { return start_of(layout, f).group <= group.index; };
      first = search_together(group, 1, features, is_before) - 1;
    }
    layout.fault.raise();
    return {};
  }

 private:
  struct Start {
    uint32_t bag, id, group;
  };

  // Each feature gets two more, for the two roundings.
  static uint32_t first_group(uint32_t feature, uint32_t bag, uint32_t for_ids) {
    return bag / kGroupSize + for_ids + 2 * feature;
  }

  Start start_of(const Layout& layout, uint32_t feature) const {
    const uint32_t id = layout.features.first(feature, true);
    const uint32_t bag = layout.pooled() ? layout.features.first(feature, false) : id;
    return {bag, id, first_group(feature, bag, ids_for_group_.divide(id).quotient)};
  }

  // Each member gets as many bags as the others, unless they are too long for one.
  Share within(uint32_t feature, Start start, Start end, uint32_t number) const {
    constexpr uint32_t kMembers = WorkGroup::kMembers;
    const uint32_t bags = end.bag - start.bag;
    const uint32_t least = divide_up(bags, std::max(end.group - start.group, 1u));
    const bool are_long = (end.id - start.id) >> own_id_bits_ >= bags;
    const uint32_t size = are_long ? least : divide_up(least, kMembers) * kMembers;
    const uint32_t from = start.bag + std::min<uint64_t>(uint64_t(number) * size, bags);
    return {feature, from, std::min(from + size, end.bag)};
  }

  uint32_t own_id_bits_;
  Divisor ids_for_group_;
  uint32_t count_, features_for_group_;  // the second is a fraction, of 2^32
};

}  // namespace fbgemm_xpu
