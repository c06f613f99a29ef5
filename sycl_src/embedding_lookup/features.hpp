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

  uint32_t first_bag(uint32_t feature) const {
    return batch == kNowhere ? first_bags[feature] : feature * batch;
  }

  // Where a feature's ids begin, or its bags. Whatever the offsets hold, those of all features
  // together run from zero to the end.
  uint32_t first(uint32_t feature, bool of_ids) const {
    const uint32_t given = of_ids ? offsets[first_bag(feature)] : first_bag(feature);
    return feature == 0 ? 0 : feature < count ? given : of_ids ? id_count : bag_count;
  }

  // Calls `body(feature, from, to)` for each stretch of one feature among these ids. Each id is in
  // one stretch. Returns whether the offsets made sense.
  bool each_stretch(SubGroup group, uint32_t from, uint32_t to, auto body) const {
    uint32_t feature =
        search_together(group, 1, count, [&](uint32_t f) { return first(f, true) <= from; }) - 1;
    uint32_t start = first(feature, true);
    bool sensible = start <= from;
#pragma unroll 1
    for (; from < to; ++feature) {
      const uint32_t end = first(feature + 1, true), stop = std::clamp(end, from, to);
      sensible &= start <= end && end <= id_count;
      if (from < stop) body(feature, from, stop);
      from = stop, start = end;
    }
    return sensible;
  }

  struct Share {
    uint32_t feature, from, to;
  };

  // Up to 2^bits ids or bags of one feature, for each of `size / 2^bits + count` groups. A feature
  // has one group more than those that end in it, so none need share.
  Share share(SubGroup group, bool of_ids, uint32_t bits, Fault fault) const {
    const auto first_group = [&](uint32_t f) { return (first(f, of_ids) >> bits) + f; };
    if (group.index < count && first(group.index, of_ids) > first(group.index + 1, of_ids))
      fault.raise();
    const uint32_t feature =
        search_together(group, 1, count,
                        [&](uint32_t f) { return first_group(f) <= group.index; }) -
        1;
    const uint32_t start = first(feature, of_ids), end = first(feature + 1, of_ids);
    const uint32_t number = group.index - first_group(feature), from = start + (number << bits);
    if (start > end || end > first(count, of_ids) || number > (end - start) >> bits) return {};
    return {feature, from, std::min(from + (1 << bits), end)};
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
    if (!features.each_stretch(group, first, std::min(first + kTile, features.id_count), stretch))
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
