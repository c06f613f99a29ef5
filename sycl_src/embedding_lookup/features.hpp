// Finds the features of bags and of ids. Kernels divide those evenly, so a share may span several.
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

  uint32_t first_bag(uint32_t feature) const {
    return batch == kNowhere ? first_bags[feature] : feature * batch;
  }

  // Calls `body(feature, from, to)` for each stretch of one feature among these ids, or bags.
  // Whatever the offsets hold, each is in one stretch. Returns whether the offsets made sense.
  bool each_stretch(SubGroup group, bool of_ids, uint32_t from, uint32_t to, auto body) const {
    const auto first = [&](uint32_t feature) {
      return of_ids ? offsets[first_bag(feature)] : first_bag(feature);
    };
    const uint32_t size = of_ids ? id_count : bag_count;
    uint32_t feature =
        search_together(group, 1, count, [&](uint32_t f) { return first(f) <= from; }) - 1;
    uint32_t start = feature ? first(feature) : 0;
    bool sensible = start <= from;
#pragma unroll 1
    for (; from < to; ++feature) {
      const uint32_t end = feature + 1 < count ? first(feature + 1) : size;
      sensible &= start <= end && end <= size;
      const uint32_t stop = std::clamp(end, from, to);
      if (from < stop) body(feature, from, stop);
      from = stop, start = end;
    }
    return sensible;
  }
};

template <class Body>
struct EachId {
  static constexpr uint32_t kTile = 4 * kLanes;

  Body body;
  Features features;
  Fault fault;

  void operator()(SubGroup group) const {
    const uint32_t first = group.index * kTile;
    const auto stretch = [&](uint32_t feature, uint32_t from, uint32_t to) {
      body(group, feature, from, to);
    };
    if (!features.each_stretch(group, true, first, std::min(first + kTile, features.id_count),
                               stretch))
      fault.raise();
  }
};

// Runs `body(SubGroup, feature, from, to)` on stretches that cover all ids.
template <class Body>
void for_stretches_of_ids(const Stream& stream, const Features& features, const Body& body) {
  launch(stream, divide_up(features.id_count, EachId<Body>::kTile),
         EachId<Body>{body, features, stream.fault});
}

}  // namespace fbgemm_xpu
