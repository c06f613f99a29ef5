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
//   static constexpr bool kValueLoops = true;         // optional: calls of `value` cannot overlap
//   static constexpr uint32_t kValueReads = 1;        // optional: how many elements it combines
// Starts, ends and positions refer to the output. They are checked here, so they may be anything.
#pragma once
#include <algorithm>

#include "primitives/bundle_writer.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class Segments, class T>
struct SegmentedCopy {
  using Scratch = typename BundleWriter<Segments, T>::Source;

  // The part of a bundle that one sub-group writes.
  struct Job {
    uint32_t bundle, from, to;
  };

  Segments segments;
  T* out;
  uint32_t size, tile, bundle_size, bundles;
  uint32_t helper_fraction;  // of all sub-groups, in units of 2^-32
  Fault fault;

  void operator()(SubGroup group, Scratch* scratch) const {
    // Helpers are spread evenly among the heads, so that searching overlaps with writing.
    const uint32_t helpers_before = sycl::mul_hi(group.index, helper_fraction);
    const bool is_head = sycl::mul_hi(group.index + 1, helper_fraction) == helpers_before;
    const Job job =
        is_head ? Job{group.index - helpers_before, 0, size} : find_job(group, helpers_before);
    if (is_head ? segments.count() == 0 : job.from >= job.to) return;

    // Spare lanes hold empty segments at the bundle's end.
    const uint32_t first = job.bundle * bundle_size;
    const uint32_t last_lane = std::min(bundle_size, segments.count() - first) - 1;
    auto own = segments.describe(first + std::min(group.lane, last_lane));
    if (group.lane > last_lane) own.start = own.end;

    const uint32_t start = group.from_lane(0, own.start), end = group.from_lane(last_lane, own.end);
    const uint32_t next_start = group.from_lane((group.lane + 1) % kLanes, own.start);
    const bool in_order =
        own.start <= own.end && (next_start == own.end || group.lane == kLanes - 1);
    if (group.vote(!in_order || end > size)) return fault.raise();
    if (!own.valid) fault.raise();

    const uint32_t from = std::max(job.from, start),
                   to = std::min(is_head ? head_end(start) : job.to, end);
    if (from < to) BundleWriter<Segments, T>{group, segments, own, out, scratch}.write(from, to);
  }

  // Aligned, so that a head and a helper share no cache line.
  uint32_t head_end(uint32_t start) const {
    return (std::min(start, size) + tile) / kLanes * kLanes;
  }

  uint32_t bundle_start(uint32_t bundle) const {
    if (segments.count() == 0) return 0;  // there may be no offset to read
    return segments.start(std::min(bundle * bundle_size, segments.count()));
  }

  // Finds the last bundle that starts at or before the helper's tile, with a probe from each lane.
  Job find_job(SubGroup group, uint32_t helper) const {
    const uint32_t from = helper * tile, to = std::min(size, from + tile);
    uint32_t low = 0, span = bundles, start, end;
    do {
      const uint32_t step = divide_up(span, kLanes - 1), probe = std::min(group.lane * step, span);
      const uint32_t probed = bundle_start(low + probe);
      const uint32_t part = group.count(probe > 0 && probe < span && probed <= from);
      start = group.from_lane(part, probed);
      end = group.from_lane(part + 1, probed);
      low += part * step;
      span = std::min(step, span - part * step);
    } while (span > 1 && end > head_end(start));  // or else their heads need no help

    if (from < start) write_zeros(group, out, from, std::min(to, start));
    if (to > end) write_zeros(group, out, std::max(from, bundle_start(bundles)), to);
    return {low, std::max(from, head_end(start)), std::min(to, end)};
  }
};

template <class T, class Segments>
void segmented_copy(const Stream& stream, const Segments& segments, Buffer output) {
  // A bundle of average segments holds one share. Shares are small, for a short wait, until the
  // launch fills half the device; they then grow, so that fewer bundles are checked.
  using Writer = BundleWriter<Segments, T>;
  constexpr uint32_t kMinShare = Writer::kSlow || Writer::kWide ? kLanes : 128;
  constexpr uint32_t kMaxShare = Writer::kWide ? 128 : 768;
  constexpr uint32_t kSharesPerTile = Writer::kSlow ? 1 : Writer::kFree ? 8 : 2;

  const uint32_t size = output.size, count = segments.count();
  if (size == 0 && count == 0) return;
  const uint32_t half_device = stream.limits.resident_items / kLanes / 2;
  // Where the device has a lane for about each element, the wait is for one lane's instructions.
  const uint32_t share =
      Writer::kComputes && size <= 2 * half_device * kLanes
          ? kLanes
          : std::clamp(divide_up(size / half_device, kMinShare) * kMinShare, kMinShare, kMaxShare);
  const uint32_t bundle_size =
      std::clamp<uint64_t>(uint64_t(share) * count / std::max(size, 1u), 1, kLanes);
  const uint32_t bundles = std::max(divide_up(count, bundle_size), 1u);
  const uint32_t tile = kSharesPerTile * share, helpers = divide_up(size, tile),
                 total = bundles + helpers;
  const uint32_t helper_fraction = ((uint64_t(helpers) << 32) + total - 1) / total;
  launch(stream, total,
         SegmentedCopy<Segments, T>{segments, output.as<T>(), size, tile, bundle_size, bundles,
                                    helper_fraction, stream.fault});
}

}  // namespace fbgemm_xpu
