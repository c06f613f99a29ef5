// Deals out a lookup's bags to work-groups. Each gets consecutive bags of one feature, and a
// feature of longer bags gets more groups. Without pooling, each id is a bag.
#pragma once
#include "embedding_lookup/stage.hpp"
#include "primitives/divisor.hpp"

namespace fbgemm_xpu {

class Shares {
 public:
  struct Share {
    uint32_t feature, from, to;
  };

  // A group gets `usual` bags of the mean length, and never more than it has work-items. Each
  // member gets some, unless the feature's bags are too long for one.
  Shares(const Layout& layout, uint32_t usual) {
    constexpr uint32_t kMostIds = 16 * kGroupSize;
    const uint32_t ids = layout.features.id_count, bags = layout.features.total(!layout.pooled());
    const uint64_t for_ids = uint64_t(bags) * (kGroupSize - usual);
    ids_for_group_ = Divisor(std::min<uint64_t>(
        for_ids ? uint64_t(ids) * usual * kGroupSize / for_ids : kMostIds, kMostIds));
    count_ = first_group(layout.features.count, bags, ids / ids_for_group_.value());
  }

  uint32_t count() const { return count_; }

  Share of(SubGroup group, const Layout& layout) const {
    const Features& features = layout.features;
    const auto start_of = [&](uint32_t feature) {
      const uint32_t id = features.first(feature, true);
      const uint32_t bag = layout.pooled() ? features.first(feature, false) : id;
      return Start{bag, id, first_group(feature, bag, ids_for_group_.divide(id).quotient)};
    };
    const auto is_before = [&](uint32_t other) { return start_of(other).group <= group.index; };
    const uint32_t feature = search_together(group, 1, features.count, is_before) - 1;
    // Some group checks each feature, which no search would find if it is out of order.
    const Start own =
        start_of(group.lane < 2 ? feature + group.lane
                                : std::min(group.index + group.lane % 2, features.count));
    const Start next = group.from_lane(group.lane | 1, own);
    const bool ordered = own.bag <= next.bag && own.id <= next.id && next.id <= features.id_count &&
                         next.bag <= features.total(!layout.pooled());
    if (group.vote(!ordered)) return layout.fault.raise(), Share{};

    const Start start = group.from_lane(0, own), end = group.from_lane(0, next);
    const uint32_t bags = end.bag - start.bag, least = divide_up(bags, end.group - start.group);
    const bool are_long = (end.id - start.id) / StagedIds::kSize > bags;
    const uint32_t size =
        are_long ? least : divide_up(least, WorkGroup::kMembers) * WorkGroup::kMembers;
    const uint64_t from = start.bag + uint64_t(group.index - start.group) * size;
    if (from >= end.bag) return {};
    return {feature, uint32_t(from), std::min(uint32_t(from) + size, end.bag)};
  }

 private:
  struct Start {
    uint32_t bag, id, group;
  };

  // Each feature gets two more, for the two roundings.
  static uint32_t first_group(uint32_t feature, uint32_t bag, uint32_t for_ids) {
    return bag / kGroupSize + for_ids + 2 * feature;
  }

  Divisor ids_for_group_;
  uint32_t count_;
};

}  // namespace fbgemm_xpu
