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

  uint32_t term(uint32_t segment) const {
    const auto choice = selector(segment);
    return lengths[choice.segment] | -uint32_t(!choice.valid);
  }

  void store(uint32_t index, uint32_t before, uint32_t length) const {
    if (length > rows) fault.raise();
    selected.set(index, length);
    LengthScan::store(index, before, length);
  }
};

// For segments of many lengths. A sub-group sums one part of a segment of the input, or else copies
// and sums one part of a selected segment.
struct SumParts {
  static constexpr uint32_t kPerLane = kernels::kLengthsInPart / kLanes;

  Selector selector;
  Positions lengths;
  PositionWriter selected;
  uint32_t* sums;
  Divisor parts;
  uint32_t block, inputs, rows;
  Fault fault;

  void operator()(SubGroup group) const {
    const auto [segment, part] = parts.divide(group.index);
    const bool is_input = segment < inputs;
    const auto choice = is_input ? Selector::Choice{segment, true} : selector(segment - inputs);
    const uint32_t first = part * kernels::kLengthsInPart + group.lane;
    uint32_t own[kPerLane], sum = 0, largest = 0;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      own[i] = lengths[choice.segment * block + std::min(first + i * kLanes, block - 1)];
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) {
      if (first + i * kLanes >= block) break;
      if (!is_input) selected.set((segment - inputs) * block + first + i * kLanes, own[i]);
      sum += own[i];
      largest = std::max({largest, own[i], sum});
    }
    const uint32_t running = group.running_sum(sum);  // each is checked, so none can wrap unseen
    if (!choice.valid || std::max(largest, running) > rows) fault.raise();
    if (group.lane == kLanes - 1) sums[group.index] = running;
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
