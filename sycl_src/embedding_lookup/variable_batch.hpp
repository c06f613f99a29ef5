// Where each bag's result goes when batches differ: ranks in turn, and within a rank, features.
#pragma once
#include "embedding_lookup/kernels.hpp"
#include "primitives/divisor.hpp"
#include "primitives/positions.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

// The bags of one feature and one rank are a block, which `parts` sub-groups share.
struct PlaceBags {
  uint32_t features, bags, width, sample_bits;
  Divisor ranks, parts;
  Positions first_bags, first_of_ranks, columns;
  const int64_t* block_places;
  bool one_width;
  int64_t* places;
  uint32_t* labels;
  Fault fault;

  void operator()(SubGroup group) const {
    const auto [block, part] = parts.divide(group.index);
    const auto [feature, rank] = ranks.divide(block);
    const uint32_t first = first_bags[feature], end = first_bags[feature + 1], batch = end - first;
    const uint32_t from = first_of_ranks[block + feature], to = first_of_ranks[block + feature + 1];
    const uint32_t own_width = one_width ? width : columns[feature + 1] - columns[feature];
    const int64_t place = block_places[rank * features + feature];
    if (!(tiles(feature, features, first, end, bags) & tiles(rank, ranks.value(), from, to, batch) &
          (own_width <= kMaxElements) & (batch <= uint64_t(1) << sample_bits)))
      return fault.raise();
    for (uint32_t sample = from + part * kLanes + group.lane; sample < to;
         sample += parts.value() * kLanes) {
      places[first + sample] = place + uint64_t(sample - from) * own_width;
      labels[first + sample] = uint64_t(feature) << sample_bits | sample;
    }
  }

  // Whether this can be one of `count` stretches that run from zero to `size`.
  static bool tiles(uint32_t number, uint32_t count, uint32_t from, uint32_t to, uint32_t size) {
    return (number > 0 || from == 0) & (from <= to) &
           (number + 1 < count ? to <= size : to == size);
  }
};

}  // namespace fbgemm_xpu
