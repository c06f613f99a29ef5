// What a lookup keeps in local memory: bags, and as many of their ids as fit, checked.
#pragma once
#include "embedding_lookup/layout.hpp"
#include "primitives/batches.hpp"

namespace fbgemm_xpu {

struct alignas(16) Bag {
  uint32_t start, length, place;
};

// An id that names no row has row 0 and weight 0.
struct alignas(8) WeightedRow {
  uint32_t row;
  float weight;
};

class StagedIds {
 public:
  static constexpr uint32_t kSize = 256;

  void fill(SubGroup group, const Layout& layout, const float* sample_weights, uint32_t row_count,
            uint32_t first, uint32_t count) {
    constexpr uint32_t kBatch = 5;
    sycl::group_barrier(group.lanes);
    if (group.lane == 0) rows_[kSize] = {};
    layout.features.ids.visit([&](const auto* ids) {
      store_in_batches<kBatch>(
          group.lane, count, kLanes,
          [&](uint32_t at) {
            return std::pair{ids[first + at], sample_weights ? sample_weights[first + at] : 1.f};
          },
          [&](uint32_t at, auto given) {
            const uint32_t row = layout.row(given.first, row_count);
            rows_[at] = row == kNowhere ? WeightedRow{} : WeightedRow{row, given.second};
          });
    });
    sycl::group_barrier(group.lanes);
  }

  // Past the end it gives a row without weight: a branch would keep loads from overlapping.
  const WeightedRow& before(uint32_t end, uint32_t at) const {
    return rows_[at < end ? at : kSize];
  }

 private:
  WeightedRow rows_[kSize + 1];
};

}  // namespace fbgemm_xpu
