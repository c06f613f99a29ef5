// Finds the features of bags and of ids.
#pragma once
#include <algorithm>

#include "embedding_lookup/lookup.hpp"
#include "primitives/positions.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

// What pruning leaves. It names no row, and is no fault.
inline constexpr int64_t kPrunedId = -1;

struct Features {
  Positions ids, offsets, first_bags;
  uint32_t count, bag_count, id_count;
  uint32_t batch;  // kNowhere if it varies

  Features(const kernels::Bags& bags)
      : ids(bags.ids),
        offsets(bags.offsets),
        first_bags(bags.first_bags),
        count(bags.features),
        bag_count(bags.offsets.size - 1),
        id_count(bags.ids.size),
        batch(bags.first_bags ? kNowhere : bag_count / count) {}

  uint32_t total(bool of_ids) const { return of_ids ? id_count : bag_count; }

  uint32_t first_bag(uint32_t feature) const {
    return batch == kNowhere ? first_bags[feature] : feature * batch;
  }

  // Where a feature's ids begin, or its bags. Whatever the offsets hold, those of all features
  // together run from zero to the end.
  uint32_t first(uint32_t feature, bool of_ids) const {
    const uint32_t bag = first_bag(feature), given = of_ids ? offsets[bag] : bag;
    return feature == 0 ? 0 : feature < count && bag != bag_count ? given : total(of_ids);
  }

  // The feature of an id that the whole sub-group shares.
  uint32_t holding(SubGroup group, uint32_t id) const {
    return search_together(group, 1, count, [&](uint32_t f) { return first(f, true) <= id; }) - 1;
  }

  // Calls `body(feature, from, to)` for each stretch of one feature among these ids. Each id is in
  // one stretch. `feature` moves from the first's to the last's. Returns whether the offsets made
  // sense.
  bool each_stretch(uint32_t& feature, uint32_t from, uint32_t to, auto body) const {
    uint32_t start = first(feature, true);
    bool sensible = start <= from;
#pragma unroll 1
    for (;; ++feature) {
      const uint32_t end = first(feature + 1, true), stop = std::clamp(end, from, to);
      sensible &= start <= end && end <= id_count;
      if (from < stop) body(feature, from, stop);
      if (stop == to) return sensible;
      from = stop, start = end;
    }
  }
};

template <class Body>
struct EachId {
  Body body;
  Features features;
  uint32_t tile;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * tile;
    const auto stretch = [&](uint32_t feature, uint32_t from, uint32_t to) {
      body(group, feature, from, to);
    };
    uint32_t feature = features.holding(group, first);
    if (!features.each_stretch(feature, first, std::min(first + tile, features.id_count), stretch))
      fault.raise();
  }
};

// Runs `body(SubGroup, feature, from, to)` on stretches that cover all ids.
template <class Body>
void for_stretches_of_ids(const Stream& stream, const Features& features, const Body& body) {
  // Each sub-group starts with a search, so there are no more than usually run at once.
  constexpr uint32_t kMostForLane = 16;
  const uint32_t tile =
      kLanes * std::min(features.id_count / (stream.limits.resident_items / 2) + 1, kMostForLane);
  launch(stream, divide_up(features.id_count, tile),
         EachId<Body>{body, features, tile, stream.fault});
}

}  // namespace fbgemm_xpu
