// Reorders ad features from [request][table][ad] to [table][request][ad]. One segment holds one
// table's entries for all the ads of one request. A padded table ends with one more segment.
#pragma once
#include <utility>

#include "permute/kernels.hpp"
#include "primitives/divisor.hpp"
#include "primitives/move_rows.hpp"
#include "primitives/positions.hpp"
#include "primitives/segmented_copy.hpp"

namespace fbgemm_xpu {

// Where each segment's ads are in the two layouts.
template <bool kBroadcast>
class AdLayout {
 public:
  struct Ads {
    uint32_t input;  // the entry of the first ad, or of them all under broadcast
    uint32_t output, output_end;
    uint32_t count;
    bool valid, padding;
  };

  AdLayout(const kernels::AdBatch& batch)
      : batch_offsets_(batch.batch_offsets),
        requests_(batch.batch_offsets.size - 1),
        tables_(batch.tables),
        ads_(batch.ads),
        padded_ads_(batch.padded_ads),
        segments_(tables_ * (requests_ + (padded_ads_ > ads_))),
        per_table_(requests_ + (padded_ads_ > ads_)) {}

  uint32_t segments() const { return segments_; }

  uint32_t first_output(uint32_t segment) const {
    const auto [table, request] = per_table_.divide(segment);
    return table * padded_ads_ + batch_offsets_[request];
  }

  Ads ads(uint32_t segment) const {
    const auto [table, request] = per_table_.divide(segment);
    const uint32_t first = batch_offsets_[request], end = batch_offsets_[request + 1];
    const bool padding = !kBroadcast && request == requests_;
    const bool spans_batch = (request > 0 | first == 0) & (request + 1 < requests_ | end == ads_);
    return {
        .input = kBroadcast ? request * tables_ + table : first * tables_ + table * (end - first),
        .output = table * padded_ads_ + first,
        .output_end = table * padded_ads_ + (padding ? padded_ads_ : end),
        .count = end - first,
        .valid = bool(first <= end & end <= ads_ & spans_batch),
        .padding = padding};
  }

 private:
  Positions batch_offsets_;
  uint32_t requests_, tables_, ads_, padded_ads_, segments_;
  Divisor per_table_;
};

template <class T, bool kBroadcast>
struct ReorderedLengths {
  AdLayout<kBroadcast> layout;
  const T* lengths;

  uint32_t count() const { return layout.segments(); }
  uint32_t start(uint32_t segment) const { return layout.first_output(segment); }

  // The source is the length itself under broadcast, and otherwise a shift of the position.
  using Source = std::conditional_t<kBroadcast && sizeof(T) == 8, uint64_t, uint32_t>;

  Segment<Source> describe(uint32_t segment) const {
    const auto ads = layout.ads(segment);
    const Source source = kBroadcast ? lengths[ads.input] : ads.input - ads.output;
    return {ads.output, ads.output_end, source, ads.valid, ads.padding};
  }

  T value(Source source, uint32_t position) const {
    return kBroadcast ? source : lengths[source + position];
  }
};

// Moves the lists that the lengths describe.
template <bool kBroadcast>
struct ReorderedLists {
  AdLayout<kBroadcast> layout;
  Positions input_offsets, output_offsets;

  uint32_t count() const { return layout.segments(); }
  uint32_t start(uint32_t segment) const { return output_offsets[layout.first_output(segment)]; }

  // The move, and the number of rows that it takes from the input.
  std::pair<Move, uint32_t> move_and_length(uint32_t segment) const {
    const auto ads = layout.ads(segment);
    const uint32_t first = input_offsets[ads.input],
                   end = input_offsets[ads.input + (kBroadcast ? 1 : ads.count)];
    const uint32_t from = output_offsets[ads.output], to = output_offsets[ads.output_end];
    const bool valid = ads.valid & (first <= end) &
                       (to - from == uint64_t(end - first) * (kBroadcast ? ads.count : 1));
    return {{from, to, first, valid}, end - first};
  }

  Move move(uint32_t segment) const { return move_and_length(segment).first; }
};

template <class T>
struct BroadcastIndices : ReorderedLists<true> {
  // One list of indices, over and over from position `start` of the output.
  struct Repeated {
    uint32_t first, start;
    Divisor length;
  };

  const T* indices;
  uint32_t size;

  Segment<Repeated> describe(uint32_t segment) const {
    const auto [move, length] = move_and_length(segment);
    return {move.start,
            move.end,
            {move.first, move.start, Divisor(length)},
            bool(move.valid & (move.first + length <= size))};
  }

  T value(Repeated list, uint32_t position) const {
    return indices[list.first + list.length.divide(position - list.start).remainder];
  }
};

}  // namespace fbgemm_xpu
