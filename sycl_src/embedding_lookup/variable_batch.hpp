// Where each bag's result goes when batches differ: ranks in turn, and within a rank, features.
#pragma once
#include "embedding_lookup/kernels.hpp"
#include "primitives/positions.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

struct PlaceBag {
  uint32_t features, ranks, width, sample_bits;
  Positions first_bags, first_of_ranks, columns;
  const int64_t* block_places;
  bool one_width;
  int64_t* places;
  uint32_t* labels;
  Fault fault;

  void operator()(uint32_t bag) const {
    const uint32_t feature =
        search(1, features, [&](uint32_t f) { return first_bags[f] <= bag; }) - 1;
    const uint32_t sample = bag - first_bags[feature];
    const auto first_of = [&](uint32_t rank) {
      return first_of_ranks[feature * (ranks + 1) + rank];
    };
    const uint32_t rank = search(1, ranks, [&](uint32_t r) { return first_of(r) <= sample; }) - 1;
    const uint32_t own_width = one_width ? width : columns[feature + 1] - columns[feature];
    const bool valid = first_bags[feature] <= bag && bag < first_bags[feature + 1] &&
                       first_of(ranks) == first_bags[feature + 1] - first_bags[feature] &&
                       first_of(rank) <= sample && first_of(rank + 1) <= first_of(ranks) &&
                       own_width <= kMaxElements && uint64_t(sample) >> sample_bits == 0;
    if (!valid) fault.raise();
    places[bag] = valid ? block_places[rank * features + feature] +
                              int64_t(sample - first_of(rank)) * own_width
                        : -1;
    labels[bag] = uint64_t(feature) << sample_bits | sample;
  }
};

}  // namespace fbgemm_xpu
