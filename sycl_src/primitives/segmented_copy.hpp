// Fills an output that is divided into segments, at the same speed whatever their lengths are.
//
// Consecutive segments, at most one for each lane, form a bundle. Sub-groups have one of two jobs,
// and neither writes more than `tile` elements:
//  - A head takes one bundle, checks it, and writes its first `tile` elements. It needs no search,
//    and for short segments it does all the work.
//  - A helper takes one tile of the output, and writes what the heads leave there. Only the bundle
//    that covers the tile's start can reach into it past its own head, so one search finds it.
// Each element has one writer, so the result is deterministic. Elements in no segment become zero.
//
// `Segments` describes the operator:
//   uint32_t count() const;
//   uint32_t start(uint32_t segment) const;           // for searching; `segment` may be count()
//   Segment<Source> describe(uint32_t segment) const;
//   T value(Source source, uint32_t position) const;  // only asked within a valid segment
// Starts, ends and positions refer to the output. They are checked here, so they may be anything.
#pragma once
#include <algorithm>

#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class Source>
struct Segment {
  uint32_t start, end;
  Source source;         // travels between lanes, so keep it to a few 32-bit words
  bool valid;            // otherwise the segment is zeroed and a fault is raised
  bool padding = false;  // the segment is zeroed
};

template <class Segments, class T>
struct SegmentedCopy {
  static constexpr uint32_t kPerLane = 4, kStep = kLanes * kPerLane;

  Segments segments;
  T* out;
  uint32_t size, tile, helpers, bundle_size, bundles;
  Fault fault;

  // The part of a bundle that one sub-group writes.
  struct Job {
    uint32_t bundle, from, to;
  };

  void operator()(SubGroup group) const {
    const bool is_head = group.index >= helpers;
    const Job job = is_head ? Job{group.index - helpers, 0, size} : find_job(group);
    if (!is_head && job.from >= job.to) return;

    // Spare lanes repeat the last segment.
    const uint32_t first = job.bundle * bundle_size;
    const uint32_t last_lane = std::min(bundle_size, segments.count() - first) - 1;
    const auto own = segments.describe(first + std::min(group.lane, last_lane));
    const uint32_t start = group.from_lane(0, own.start), end = group.from_lane(last_lane, own.end);
    const uint32_t next_start = group.from_lane((group.lane + 1) % kLanes, own.start);
    const bool in_order = own.start <= own.end && (next_start == own.end || group.lane >= last_lane);
    if (group.vote(!in_order || end > size)) return fault.raise();
    if (!own.valid) fault.raise();

    const uint32_t from = std::max(job.from, start), to = std::min(is_head ? head_end(start) : job.to, end);
    if (from < to) write(group, from, to, own);
  }

  // Aligned, so that a head and a helper share no cache line.
  uint32_t head_end(uint32_t start) const { return (std::min(start, size) + tile) / kLanes * kLanes; }

  uint32_t bundle_start(uint32_t bundle) const {
    return segments.start(std::min(bundle * bundle_size, segments.count()));
  }

  // Finds the last bundle that starts at or before the helper's tile, with a probe from each lane.
  Job find_job(SubGroup group) const {
    const uint32_t from = group.index * tile, to = std::min(size, from + tile);
    uint32_t low = 0, span = bundles, start, end;
    do {
      const uint32_t step = divide_up(span, kLanes - 1), probe = std::min(group.lane * step, span);
      const uint32_t probed = bundle_start(low + probe);
      const uint32_t part = group.count(probe > 0 && probe < span && probed <= from);
      start = group.from_lane(part, probed);
      end = group.from_lane(part + 1, probed);
      low += part * step;
      span = std::min(step, span - part * step);
    } while (span > 1);

    if (from < start) zero(group, from, std::min(to, start));
    if (to > end) zero(group, std::max(from, bundle_start(bundles)), to);
    return {low, std::max(from, head_end(start)), std::min(to, end)};
  }

  template <class Source>
  void write(SubGroup group, uint32_t from, uint32_t to, const Segment<Source>& own) const {
    const uint32_t first = group.count(own.end <= from), last = group.count(own.end < to);
    const uint32_t zeroed = group.vote(!own.valid || own.padding);
    if (!zeroed && to - from < (last - first) * kStep) {
      // Short segments share a step, so each element searches the lanes for its own.
      const uint32_t widest_jump = 1u << (31 - __builtin_clz(last - first));
      return in_steps(group, from, to, [&](const uint32_t(&at)[kPerLane], T(&values)[kPerLane]) {
        uint32_t owner[kPerLane];
        for_each_slot([&](uint32_t i) { owner[i] = first; });
#pragma unroll 1
        for (uint32_t jump = widest_jump; jump > 0; jump /= 2)
          for_each_slot([&](uint32_t i) {
            const uint32_t next = std::min(owner[i] + jump, last);
            if (group.from_lane(next, own.start) <= at[i]) owner[i] = next;
          });
        for_each_slot([&](uint32_t i) { values[i] = segments.value(group.from_lane(owner[i], own.source), at[i]); });
      });
    }
#pragma unroll 1
    for (uint32_t owner = first; owner <= last; ++owner) {
      const uint32_t stop = std::min(to, group.from_lane(owner, own.end));
      const Source source = group.from_lane(owner, own.source);
      if (zeroed >> owner & 1)
        zero(group, from, stop);
      else
        in_steps(group, from, stop, [&](const uint32_t(&at)[kPerLane], T(&values)[kPerLane]) {
          for_each_slot([&](uint32_t i) { values[i] = segments.value(source, at[i]); });
        });
      from = stop;
    }
  }

  // A step issues all its loads before its first store, to keep several in flight. Lanes past the
  // end load the last element again, which costs less than a branch.
  template <class Load>
  void in_steps(SubGroup group, uint32_t from, uint32_t to, Load load) const {
#pragma unroll 1
    while (from < to) {
      const uint32_t stop = to - from <= kStep ? to : (from + kStep) / kLanes * kLanes;
      const uint32_t own = from + group.lane;
      uint32_t at[kPerLane];
      T values[kPerLane];
      for_each_slot([&](uint32_t i) { at[i] = std::min(own + i * kLanes, stop - 1); });
      load(at, values);
      T* const target = out + own;
      for_each_slot([&](uint32_t i) {
        if (own + i * kLanes < stop) target[i * kLanes] = values[i];
      });
      from = stop;
    }
  }

  void zero(SubGroup group, uint32_t from, uint32_t to) const {
#pragma unroll 1
    for (uint32_t at = std::min(from, to) + group.lane; at < to; at += kLanes) out[at] = 0;
  }

  template <class Body>
  static void for_each_slot(Body body) {
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) body(i);
  }
};

template <class T, class Segments>
void segmented_copy(const Stream& stream, const Segments& segments, Buffer output) {
  using Kernel = SegmentedCopy<Segments, T>;
  constexpr uint32_t kMinShare = 128;
  constexpr uint32_t kMaxShare = 1024;
  constexpr uint32_t kMinTile = 512;
  constexpr uint32_t kTileShares = 2;
  constexpr uint32_t kLoad = 4;

  // A bundle of average segments holds one share, which grows once the device is full.
  const uint32_t size = output.size, count = segments.count();
  const uint32_t resident = stream.limits.resident_items / kLanes * kLoad / 4;
  const uint32_t share = std::clamp(divide_up(size / resident, Kernel::kStep) * Kernel::kStep, kMinShare, kMaxShare);
  const uint32_t tile = std::max(kMinTile, kTileShares * share);
  const uint32_t bundle_size = std::clamp<uint64_t>(uint64_t(share) * count / std::max(size, 1u), 1, kLanes);
  const uint32_t helpers = divide_up(size, tile), bundles = divide_up(count, bundle_size);
  launch(stream, helpers + bundles,
         Kernel{segments, output.as<T>(), size, tile, helpers, bundle_size, bundles, stream.fault});
}

}  // namespace fbgemm_xpu
