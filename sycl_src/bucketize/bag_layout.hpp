// Finds the bag and the feature of a position among the ids. Bad lengths give a wrong one, but
// always one that exists.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

struct BagLayout {
  const uint32_t *bag_ends, *batch_ends;  // `batch_ends` is null if all features have `batch_size`
  uint32_t bags, features, batch_size;

  uint32_t bag_start(uint32_t bag) const { return bag ? bag_ends[bag - 1] : 0; }

  uint32_t feature_end(uint32_t feature) const {
    if (feature + 1 == features) return kNowhere;
    return bag_start(batch_ends ? std::min(batch_ends[feature], bags) : (feature + 1) * batch_size);
  }

  bool adds_up_to(uint32_t ids) const {
    return bag_start(bags) == ids && (!batch_ends || batch_ends[features - 1] == bags);
  }

  uint32_t first_feature(SubGroup group, uint32_t position) const {
    return search_together(group, 0, features - 1,
                           [&](uint32_t each) { return feature_end(each) <= position; });
  }

  uint32_t next_feature(uint32_t from, uint32_t position) const {
    return search_nearby(from, features - 1,
                         [&](uint32_t each) { return feature_end(each) <= position; });
  }

  uint32_t first_bag(SubGroup group, uint32_t position) const {
    return search_together(group, 0, bags - 1,
                           [&](uint32_t each) { return bag_ends[each] <= position; });
  }

  // Each lane's bag, from the one that all share as a lower bound. The lanes hold the next ends,
  // and search each other's; only a run of empty bags takes one further.
  uint32_t next_bag(SubGroup group, uint32_t from, uint32_t position) const {
    const uint32_t held = bag_ends[std::min(from + group.lane, bags - 1)];
    uint32_t ended = 0;
#pragma unroll
    for (uint32_t step = kLanes / 2; step > 0; step /= 2)
      if (group.from_lane(ended + step - 1, held) <= position) ended += step;
    const uint32_t bag = std::min(from + ended, bags - 1);
    if (ended < kLanes - 1) return bag;
    return search_nearby(bag, bags - 1, [&](uint32_t each) { return bag_ends[each] <= position; });
  }
};

}  // namespace fbgemm_xpu
