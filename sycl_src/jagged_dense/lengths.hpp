// For the operators that are given lengths instead of offsets.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

// Rows for `scan`. Each has one more offset than lengths.
struct OffsetsByKey {
  struct Row {
    const OffsetsByKey& all;
    uint32_t key, size;

    uint32_t term(uint32_t index) const { return all.lengths[key * (size - 1) + index]; }

    void store(uint32_t index, uint32_t before, uint32_t length) const {
      if (index + 1 < size ? std::max(before, length) > kMaxElements : before < all.least)
        all.fault.raise();
      all.offsets[key * size + index] = before;
    }
  };

  Positions lengths;
  uint32_t* offsets;
  uint32_t keys, size, least;
  Fault fault;

  uint32_t count() const { return keys; }
  uint32_t longest() const { return size; }
  void with_row(uint32_t key, auto body) const { body(Row{*this, key, size}); }
};

struct MarkPresent {
  Positions lengths;
  Divisor max_length;
  uint8_t* mask;

  void operator()(uint32_t index) const {
    const auto [list, place] = max_length.divide(index);
    mask[index] = place < lengths[list];
  }
};

}  // namespace fbgemm_xpu
