// Reduces each segment of a tensor to one value, in an order that depends on the sizes alone.
//
// If segments are short on average, a sub-group owns a bundle of them. One of a few elements takes
// a lane, and the others take the whole sub-group in turn. Otherwise a work-group owns a segment.
// For very long ones a first launch reduces fixed tiles, and a segment reads only its ragged ends.
#pragma once
#include <algorithm>
#include <limits>
#include <utility>

#include "primitives/batches.hpp"
#include "primitives/numbers.hpp"
#include "primitives/positions.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

template <class T>
struct Total {
  using Value = SumOf<T>;
  static constexpr Value kOfNothing = 0;

  static Value combine(Value a, Value b) { return a + b; }
  static T finish(Value total, bool) { return T(total); }
};

// The size of a table that holds all these ids.
template <class T>
struct LargestPlusOne {
  using Value = std::make_signed_t<T>;
  static constexpr Value kOfNothing = std::numeric_limits<Value>::min();

  static Value combine(Value a, Value b) { return std::max(a, b); }
  static T finish(Value largest, bool empty) { return empty ? 0 : T(largest) + 1; }
};

// Segment s starts at element `scale(bounds[s * stride])`.
struct ScaledBounds {
  Positions bounds;
  uint32_t stride;
  RowScale scale;

  uint32_t operator[](uint32_t segment) const { return scale(bounds[segment * stride]); }
};

// What both kernels need.
template <class T, class Reduction>
struct Reducer {
  using Value = typename Reduction::Value;
  static constexpr uint32_t kPerLane = 8;

  ScaledBounds bounds;
  const T* values;
  T* results;
  uint32_t size, segments;
  Fault fault;

  // Its start and end. A segment that is invalid, or past the last, is empty.
  std::pair<uint32_t, uint32_t> extent(uint32_t segment) const {
    const uint32_t start = bounds[segment], end = bounds[segment + 1];
    if (segment < segments && start <= end && end <= size) return {start, end};
    if (segment < segments) fault.raise();
    return {0, 0};
  }

  // One work-item's share: every `stride`th element.
  static Value fold(const auto* data, uint32_t from, uint32_t to, uint32_t stride) {
    Value value = Reduction::kOfNothing;
    fold_in_batches<kPerLane>(
        from, to, stride, [&](uint32_t at) { return Value(data[at]); }, Reduction::kOfNothing,
        [&](Value next) { value = Reduction::combine(value, next); });
    return value;
  }

  static Value across(SubGroup group, Value value) {
    return group.combine(value, 1, kLanes,
                         [](Value a, Value b) { return Reduction::combine(a, b); });
  }
};

template <class T, class Reduction>
struct ReduceBundles {
  static constexpr uint32_t kForOneLane = 32;

  Reducer<T, Reduction> reducer;
  uint32_t bundle_size;

  void operator()(SubGroup group) const {
    const uint32_t segment =
        group.lane < bundle_size ? group.index * bundle_size + group.lane : reducer.segments;
    const auto [start, end] = reducer.extent(segment);
    const bool alone = end - start <= kForOneLane;
    auto result = reducer.fold(reducer.values, start, alone ? end : start, 1);
    for (uint32_t waiting = group.vote(!alone); waiting; waiting &= waiting - 1) {
      const uint32_t owner = __builtin_ctz(waiting), from = group.from_lane(owner, start);
      const auto share =
          reducer.fold(reducer.values, from + group.lane, group.from_lane(owner, end), kLanes);
      const auto value = reducer.across(group, share);
      if (group.lane == owner) result = value;
    }
    if (segment < reducer.segments)
      reducer.results[segment] = Reduction::finish(result, start == end);
  }
};

template <class T, class Reduction>
struct ReduceLongSegments {
  using Value = typename Reduction::Value;
  static constexpr uint32_t kTile = 4096;

  Reducer<T, Reduction> reducer;
  Value* tiles = nullptr;
  bool tiles_only = false;

  void operator()(WorkGroup group) const {
    const auto [start, end] = tiles_only ? std::pair(group.index * kTile, (group.index + 1) * kTile)
                                         : reducer.extent(group.index);
    const uint32_t item = group.item();
    const auto fold = [&](const auto* data, uint32_t from, uint32_t to) {
      return reducer.fold(data, from + item, to, kGroupSize);
    };

    const uint32_t first_tile = divide_up(start, kTile), end_tile = end / kTile;
    const bool tiled = tiles && !tiles_only && first_tile < end_tile;
    Value value = fold(reducer.values, tiled ? end_tile * kTile : start, end);
    if (tiled) {
      value = Reduction::combine(value, fold(reducer.values, start, first_tile * kTile));
      value = Reduction::combine(value, fold(tiles, first_tile, end_tile));
    }
    value = reducer.across(group,
                           group.from_members(reducer.across(group, value), Reduction::kOfNothing));
    if (item > 0) return;
    if (tiles_only)
      tiles[group.index] = value;
    else
      reducer.results[group.index] = Reduction::finish(value, start == end);
  }
};

template <class T, class Reduction>
void segment_reduce(const Stream& stream, const ScaledBounds& bounds, Buffer values,
                    Buffer results) {
  using Bundles = ReduceBundles<T, Reduction>;
  using Long = ReduceLongSegments<T, Reduction>;
  constexpr uint32_t kLongMean = 1024, kTiledMean = 4 * Long::kTile;

  const uint32_t count = results.size;
  if (count == 0) return;
  const Reducer<T, Reduction> reducer{bounds,      values.as<T>(), results.as<T>(),
                                      values.size, count,          stream.fault};
  const uint32_t mean = values.size / count, resident = stream.limits.resident_items;
  if (mean < (count <= resident / kGroupSize ? kGroupSize : kLongMean)) {
    // Unless lanes do the work, bundles grow only once every sub-group of the device has one.
    const uint32_t bundle_size =
        mean <= Bundles::kForOneLane / 2
            ? kLanes
            : std::clamp(std::min(count / (resident / kLanes), kLongMean / mean), 1u, kLanes);
    return launch(stream, divide_up(count, bundle_size), Bundles{reducer, bundle_size});
  }

  Long kernel{reducer};
  if (mean >= kTiledMean) {
    const uint32_t tiles = values.size / Long::kTile;
    kernel.tiles =
        stream.workspace->scratch(tiles, sizeof(*kernel.tiles)).template as<typename Long::Value>();
    launch_work_groups(stream, tiles, Long{reducer, kernel.tiles, true});
  }
  launch_work_groups(stream, count, kernel);
}

}  // namespace fbgemm_xpu
