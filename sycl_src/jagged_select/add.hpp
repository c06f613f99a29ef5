// The gradient of a selection. Each element of the output gathers its terms, in their order.
#pragma once
#include "primitives/divisor.hpp"
#include "primitives/index_groups.hpp"
#include "primitives/numbers.hpp"
#include "primitives/segmented_copy.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

template <class T, class Unit>
struct AddedSegments {
  static constexpr bool kValueLoops = true;
  static constexpr uint32_t kTermsAtOnce = 4;

  struct Source {
    uint32_t begin, end;   // of `order`
    uint32_t group_start;  // the group's first selected segment
    uint32_t start, length;
  };

  IndexGroups groups;
  Ends selected_ends, ends;
  const Unit* selected;
  RowScale in, out;
  Divisor choices;
  uint32_t selected_in_group, segments;
  Fault fault;

  uint32_t count() const { return segments; }
  uint32_t start(uint32_t segment) const { return out(ends.start(segment)); }

  Segment<Source> describe(uint32_t segment) const {
    const auto [group, index] = choices.divide(segment);
    const auto [begin, end] = groups.ranges[index];
    const uint32_t from = start(segment), to = start(segment + 1);
    const Source source{begin, end, group * selected_in_group, from, to - from};
    if (from == to) value(source, from);  // checks that its terms are empty too
    return {from, to, source, true};
  }

  Unit value(Source source, uint32_t position) const {
    const uint32_t offset = position - source.start;
    UnitSum<T, Unit> sum;
#pragma unroll 1
    for (uint32_t at = source.begin; at < source.end; at += kTermsAtOnce) {
      uint32_t froms[kTermsAtOnce], tos[kTermsAtOnce];
#pragma unroll
      for (uint32_t i = 0; i < kTermsAtOnce; ++i) {
        const uint32_t term =
            source.group_start + groups.order[std::min(at + i, source.end - 1)].value;
        froms[i] = in(selected_ends.start(term)), tos[i] = in(selected_ends.end(term));
      }
      Unit terms[kTermsAtOnce] = {};
      bool all_fit = true;
#pragma unroll
      for (uint32_t i = 0; i < kTermsAtOnce; ++i) {
        const bool fits =
            (froms[i] <= tos[i]) & (tos[i] <= in(in.rows())) & (tos[i] - froms[i] <= source.length);
        if (fits & (at + i < source.end) & (offset < tos[i] - froms[i]))
          terms[i] = selected[froms[i] + offset];
        all_fit &= fits;
      }
#pragma unroll
      for (const Unit term : terms) sum.add(term);
      if (!all_fit) fault.raise();
    }
    return sum.rounded();
  }
};

}  // namespace fbgemm_xpu
