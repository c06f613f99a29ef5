// The jagged dimensions, as a tree whose leaves are the innermost lists. A leaf is contiguous in
// the values, and also in the dense tensor, where it starts a *line* of its maximum length.
#pragma once
#include "jagged_dense/kernels.hpp"
#include "primitives/divisor.hpp"
#include "primitives/lists.hpp"
#include "primitives/search.hpp"

namespace fbgemm_xpu {

class JaggedTree {
 public:
  JaggedTree(const Stream& stream, const kernels::JaggedLayout& layout)
      : fault(stream.fault), depth_(layout.dimensions - 1) {
    leaves = {layout.offsets[depth_], layout.rows, layout.max_lengths[depth_]};
    uint32_t lines = 1;
    for (uint32_t i = depth_; i-- > 0;) {
      levels_[i] = {{layout.offsets[i], layout.offsets[i + 1].size - 1, layout.max_lengths[i]},
                    Divisor(lines)};
      lines *= layout.max_lengths[i];
    }
    sample_lines_ = Divisor(lines);
  }

  Lists::Extent leaf_in(uint32_t line) const {
    if (depth_ == 0) return leaves.extent(line, fault);
    auto [list, rest] = sample_lines_.divide(line);
#pragma unroll  // an index computed at run time would move the levels to private memory
    for (uint32_t i = 0; i < kMaxDepth; ++i) {
      if (i >= depth_) continue;
      const auto [entry, within] = levels_[i].entry_lines.divide(rest);
      const Lists::Extent extent = levels_[i].extent(list, fault);
      if (entry >= extent.kept) return {};
      list = extent.start + entry, rest = within;
    }
    return leaves.extent(list, fault);
  }

  // kNowhere if the leaf is cut off.
  uint32_t line_of(uint32_t leaf) const {
    uint32_t list = leaf, line = 0;
#pragma unroll
    for (uint32_t up = 1; up <= kMaxDepth; ++up) {
      if (kMaxDepth - up >= depth_) continue;
      const Level& level = levels_[kMaxDepth - up];
      const uint32_t parent =
          search(0, level.count, [&](uint32_t i) { return level.offsets[i + 1] <= list; });
      const Lists::Extent extent = level.extent(parent, fault);
      if (list - extent.start >= extent.kept) return kNowhere;
      line += (list - extent.start) * level.entry_lines.value(), list = parent;
    }
    return list * sample_lines_.value() + line;
  }

  Lists leaves;
  Fault fault;

 private:
  static constexpr uint32_t kMaxDepth = kernels::kMaxJaggedDimensions - 1;

  struct Level : Lists {
    Divisor entry_lines;
  };

  uint32_t depth_;
  Level levels_[kMaxDepth];
  Divisor sample_lines_;
};

}  // namespace fbgemm_xpu
