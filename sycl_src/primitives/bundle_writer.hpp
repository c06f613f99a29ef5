// Writes a range of the output with one sub-group, whose lanes each hold one of the consecutive
// segments that cover it. Lanes take neighbouring elements, so stores coalesce at any length.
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

template <class T>
void write_zeros(SubGroup group, T* out, uint32_t from, uint32_t to) {
#pragma unroll 1
  for (uint32_t at = std::min(from, to) + group.lane; at < to; at += kLanes) out[at] = T{};
}

template <class Segments, class T>
struct BundleWriter {
  using Source = decltype(std::declval<Segments>().describe(0).source);

  // A row is one element for each lane. A step loads all its rows before it stores the first.
  static constexpr bool kSlow = requires { Segments::kValueLoops; }, kWide = sizeof(T) > 8;
  static constexpr uint32_t kReads = [] {
    if constexpr (requires { Segments::kValueReads; }) return Segments::kValueReads;
    return 1u;
  }();
  static constexpr bool kFree = kReads == 0, kComputes = kReads > 1;
  // More would not fit the registers of Intel GPUs.
  static constexpr uint32_t kMostRows = kSlow ? 1 : 128 / (std::max(kReads, 2u) * sizeof(T));
  static constexpr uint32_t kRowsOfShort = std::min(kMostRows, 5u),
                            kRowsOfLong = std::min(kMostRows, 8u);
  static constexpr uint32_t kLongSegment = 8 * kLanes, kTiny = 4, kFewRows = 2;

  SubGroup group;
  const Segments& segments;
  const Segment<Source>& own;
  T* out;
  Source* scratch;

  void write(uint32_t from, uint32_t to) const {
    if (kFree && !group.vote(own.end - own.start > kTiny || own.padding || !own.valid))
      return write_own(from, to);
    const uint32_t first = group.count(own.end <= from), last = group.count(own.end < to);
    const uint32_t zeroed = group.vote(!own.valid || own.padding);
    if constexpr (kComputes && kFewRows < kRowsOfShort)
      if (!zeroed && to - from <= kFewRows * kLanes) return write_together<kFewRows>(from, to);
    if (!zeroed && to - from < (last - first) * kLongSegment)
      return write_together<kRowsOfShort>(from, to);
#pragma unroll 1
    for (uint32_t owner = first; owner <= last; ++owner) {
      const uint32_t stop = std::min(to, group.from_lane(owner, own.end));
      const Source source = group.from_lane(owner, own.source);
      if (zeroed >> owner & 1)
        write_zeros(group, out, from, stop);
      else
        in_steps<kRowsOfLong>(from, stop, [&](Step) { return [&](uint32_t) { return source; }; });
      from = stop;
    }
  }

 private:
  struct Step {
    uint32_t from, to;
  };

  // Tiny segments lie close enough together for each lane to write its own.
  void write_own(uint32_t from, uint32_t to) const {
    from = std::max(from, own.start), to = std::min(to, own.end);
#pragma unroll
    for (uint32_t i = 0; i < kTiny; ++i)
      if (from + i < to) out[from + i] = segments.value(own.source, from + i);
  }

  // Short segments share rows. A bit marks where each begins, so an element finds its own by
  // counting the bits up to its lane.
  template <uint32_t kRows>
  void write_together(uint32_t from, uint32_t to) const {
    const bool empty = own.start == own.end;
    const uint32_t start = empty ? kMaxElements : own.start, up_to_lane = group.up_to_lane();
    const uint32_t rank = __builtin_popcount(group.vote(!empty) & up_to_lane) - 1;
    if (!empty) scratch[rank] = own.source;
    sycl::group_barrier(group.lanes);

    in_steps<kRows>(from, to, [&](Step step) {
      const uint32_t mark = start < step.to ? start - step.from : kMaxElements;
      return [&, mark, owner = group.count(start < step.from) - 1](uint32_t row) mutable {
        const uint32_t lane = mark - row * kLanes;
        const uint32_t marks = group.unite(lane < kLanes ? 1u << lane : 0);
        const Source source = scratch[owner + __builtin_popcount(marks & up_to_lane)];
        owner += __builtin_popcount(marks);
        return source;
      };
    });
  }

  // `sources_for(step)` returns a function that gives the lane's source in each row, in order.
  template <uint32_t kRows, class SourcesFor>
  void in_steps(uint32_t from, uint32_t to, SourcesFor sources_for) const {
    constexpr uint32_t kStep = kRows * kLanes;
#pragma unroll 1
    while (from < to) {
      // Every step but the last ends on a row's boundary, which aligns the next.
      const uint32_t stop = to - from <= kStep ? to : (from + kStep) / kLanes * kLanes;
      const uint32_t at = from + group.lane;
      auto source_in = sources_for(Step{from, stop});
      // Lanes past the end load the last element again, which costs less than a branch.
      T values[kRows];
#pragma unroll
      for (uint32_t row = 0; row < kRows; ++row)
        values[row] = segments.value(source_in(row), std::min(at + row * kLanes, stop - 1));
      T* const target = out + at;
#pragma unroll
      for (uint32_t row = 0; row < kRows; ++row)
        if (at + row * kLanes < stop) target[row * kLanes] = values[row];
      from = stop;
    }
  }
};

}  // namespace fbgemm_xpu
