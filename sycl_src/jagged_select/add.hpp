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
    for (uint32_t at = source.begin; at < source.end; ++at) {
      const uint32_t term = source.group_start + uint32_t(groups.order[at]);
      const uint32_t from = in(selected_ends.start(term)), to = in(selected_ends.end(term));
      if (from > to || to > in(in.rows()) || to - from > source.length)
        fault.raise();
      else if (offset < to - from)
        sum.add(selected[from + offset]);
    }
    return sum.rounded();
  }
};

}  // namespace fbgemm_xpu
