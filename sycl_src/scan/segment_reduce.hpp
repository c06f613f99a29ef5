// Reduces each segment of a tensor to one value, in an order that depends on the sizes alone.
//
// A sub-group owns a bundle of segments. A short one takes a lane, and the others take the whole
// sub-group in turn. If they are long on average, a first launch reduces fixed tiles of the tensor,
// and a segment reads only its two ragged ends itself.
#pragma once
#include <algorithm>
#include <limits>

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

template <class T, class Reduction>
struct SegmentReduce {
  using Value = typename Reduction::Value;
  static constexpr uint32_t kPerLane = 8, kTile = 1024, kShort = 32;

  ScaledBounds bounds;
  const T* values;
  T* results;
  uint32_t size, segments, bundle_size;
  Fault fault;
  Value* tiles = nullptr;
  bool tiles_only = false;

  void operator()(SubGroup group) const {
    if (tiles_only) {
      const uint32_t from = group.index * kTile;
      const Value value = across(group, fold(values, from + group.lane, from + kTile, kLanes));
      if (group.lane == 0) tiles[group.index] = value;
      return;
    }

    const uint32_t segment = group.index * bundle_size + group.lane;
    const bool exists = group.lane < bundle_size && segment < segments;
    const uint32_t start = bounds[segment], bound = bounds[segment + 1];
    const bool valid = start <= bound && bound <= size;
    if (exists && !valid) fault.raise();
    const uint32_t end = exists && valid ? bound : start;

    const bool is_short = end - start <= kShort;
    Value result = fold(values, start, is_short ? end : start, 1);
    for (uint32_t waiting = group.vote(!is_short); waiting; waiting &= waiting - 1) {
      const uint32_t owner = __builtin_ctz(waiting);
      const Value value =
          reduce_long(group, group.from_lane(owner, start), group.from_lane(owner, end));
      if (group.lane == owner) result = value;
    }
    if (exists) results[segment] = Reduction::finish(result, start == end);
  }

  Value reduce_long(SubGroup group, uint32_t from, uint32_t to) const {
    const uint32_t first_tile = divide_up(from, kTile), end_tile = to / kTile;
    Value value = Reduction::kOfNothing;
    if (tiles && first_tile < end_tile) {
      value = Reduction::combine(fold(values, from + group.lane, first_tile * kTile, kLanes),
                                 fold(tiles, first_tile + group.lane, end_tile, kLanes));
      from = end_tile * kTile;
    }
    return across(group, Reduction::combine(value, fold(values, from + group.lane, to, kLanes)));
  }

  // One lane's share: every `stride`th element.
  static Value fold(const auto* data, uint32_t from, uint32_t to, uint32_t stride) {
    Value value = Reduction::kOfNothing;
#pragma unroll 1
    for (; from < to; from += kPerLane * stride) {
      Value loaded[kPerLane];
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i)
        loaded[i] = Value(data[std::min(from + i * stride, to - 1)]);
#pragma unroll
      for (uint32_t i = 0; i < kPerLane; ++i)
        value =
            Reduction::combine(value, from + i * stride < to ? loaded[i] : Reduction::kOfNothing);
    }
    return value;
  }

  // By hand, because SYCL leaves the order of its own reduction open.
  static Value across(SubGroup group, Value value) {
#pragma unroll
    for (uint32_t distance = 1; distance < kLanes; distance *= 2)
      value = Reduction::combine(value, group.from_lane(group.lane ^ distance, value));
    return value;
  }
};

template <class T, class Reduction>
void segment_reduce(const Stream& stream, const ScaledBounds& bounds, Buffer values,
                    Buffer results) {
  using Kernel = SegmentReduce<T, Reduction>;
  if (results.size == 0) return;
  const uint32_t mean = values.size / results.size;
  // Bundles grow only once every sub-group of the device has one, unless lanes do the work.
  const uint32_t to_fill_device = results.size / (stream.limits.resident_items / kLanes);
  const uint32_t bundle_size =
      mean <= Kernel::kShort / 2
          ? kLanes
          : std::clamp(std::min(to_fill_device, Kernel::kTile / mean), 1u, kLanes);
  Kernel kernel{bounds,       values.as<T>(), results.as<T>(), values.size,
                results.size, bundle_size,    stream.fault};
  if (mean >= 2 * Kernel::kTile) {
    using Value = typename Kernel::Value;
    const uint32_t tiles = values.size / Kernel::kTile;
    kernel.tiles = stream.workspace->scratch(tiles, sizeof(Value)).template as<Value>();
    kernel.tiles_only = true;
    launch(stream, tiles, kernel);
    kernel.tiles_only = false;
  }
  launch(stream, divide_up(results.size, bundle_size), kernel);
}

}  // namespace fbgemm_xpu
