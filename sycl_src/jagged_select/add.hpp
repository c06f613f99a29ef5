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
  static constexpr uint32_t kKnown = 2, kTermsAtOnce = 4;

  // A selected segment.
  struct Term {
    uint32_t start, length;
  };

  // Few segments have more terms than are looked up once for all their elements.
  struct Source {
    std::array<Term, kKnown> known;
    uint32_t begin, end;   // the others, in `order`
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
    Source source{{}, begin, end, group * selected_in_group, from, to - from};
    if (begin < end) source.known = terms<kKnown>(source, begin);
    source.begin += kKnown;
    if (from == to) value(source, from);  // checks that its terms are empty too
    return {from, to, source, true};
  }

  Unit value(Source source, uint32_t position) const {
    UnitSum<T, Unit> sum;
    add(sum, source.known, position - source.start);
#pragma unroll 1
    for (uint32_t at = source.begin; at < source.end; at += kTermsAtOnce)
      add(sum, terms<kTermsAtOnce>(source, at), position - source.start);
    return sum.rounded();
  }

  // Those past the last, and invalid ones, are empty.
  template <uint32_t kCount>
  std::array<Term, kCount> terms(const Source& source, uint32_t at) const {
    const auto loaded = load_batch<kCount>(at, source.end, 1, [&](uint32_t each) {
      const uint32_t term = source.group_start + groups.order[each].value;
      return std::array{in(selected_ends.start(term)), in(selected_ends.end(term))};
    });
    bool all_fit = true;
    const auto terms = tabulate<kCount>([&](uint32_t i) {
      const auto [from, to] = loaded[i];
      const bool fits = (from <= to) & (to <= in(in.rows())) & (to - from <= source.length);
      all_fit &= fits;
      return Term{from, (fits & (at + i < source.end)) ? to - from : 0};
    });
    if (!all_fit) fault.raise();
    return terms;
  }

  template <size_t kCount>
  void add(UnitSum<T, Unit>& sum, const std::array<Term, kCount>& terms, uint32_t offset) const {
    Unit units[kCount] = {};
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i)
      if (offset < terms[i].length) units[i] = selected[terms[i].start + offset];
#pragma unroll
    for (const Unit unit : units) sum.add(unit);
  }
};

}  // namespace fbgemm_xpu
