// Selects whole segments. A permute of features is the same with a feature for a segment, so it
// needs no offset for each bag.
#pragma once
#include "jagged_select/kernels.hpp"
#include "primitives/length_scan.hpp"
#include "primitives/move_rows.hpp"

namespace fbgemm_xpu {

class Selector {
 public:
  struct Choice {
    uint32_t segment;
    bool valid;
  };

  Selector(const kernels::Selection& selection)
      : indices_(selection.indices),
        in_group_(selection.indices.size),
        choices_(selection.choices) {}

  // The input's segment for one of the output's.
  Choice operator()(uint32_t segment) const {
    const auto [group, in_group] = in_group_.divide(segment);
    const uint32_t index = indices_[in_group];
    return {group * choices_ + index, index < choices_};
  }

 private:
  Positions indices_;
  Divisor in_group_;
  uint32_t choices_;
};

// A row for `scan` that also stores the lengths that it selects.
struct SelectedLengthScan : LengthScan {
  Selector selector;
  PositionWriter selected;
  uint32_t rows;

  uint32_t term(uint32_t index) const {
    const auto [segment, in_block] = block.divide(index);
    const auto choice = selector(segment);
    return lengths[choice.segment * block.value() + in_block] | -uint32_t(!choice.valid);
  }

  void store(uint32_t index, uint32_t before, uint32_t length) const {
    if (length > rows) fault.raise();
    selected.set(index, length);
    LengthScan::store(index, before, length);
  }
};

struct SelectedSegments {
  Selector selector;
  Ends input, output;
  uint32_t segments;

  uint32_t count() const { return segments; }
  uint32_t start(uint32_t segment) const { return output.start(segment); }

  Move move(uint32_t segment) const {
    const auto choice = selector(segment);
    return {output.start(segment), output.end(segment), input.start(choice.segment), choice.valid};
  }
};

}  // namespace fbgemm_xpu
