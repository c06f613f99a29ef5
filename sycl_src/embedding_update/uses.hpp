// For each id, the part of the result that it went into.
#pragma once
#include "embedding_update/tables.hpp"
#include "primitives/radix_sort.hpp"

namespace fbgemm_xpu {

// A row's gradient has a term for each use: `scale` times the result's gradient from `place`.
struct alignas(8) Term {
  uint32_t place;
  float scale;
};

// Finds the bags of a stretch of one feature's ids. Each lane must ask in rising order.
class BagFinder {
 public:
  BagFinder(SubGroup group, const Layout& layout, uint32_t feature, uint32_t from)
      : layout_(layout), feature_(feature), start_(from) {
    if (!layout.pooled()) return;
    const Features& features = layout.features;
    end_ = std::min(features.first_bag(feature + 1), features.bag_count);
    const uint32_t first = std::min(features.first_bag(feature), end_);
    const uint32_t ids = features.first(feature + 1, true) - features.first(feature, true);
    bags_for_id_ = sycl::native::divide(float(end_ - first), float(std::max(ids, 1u)));
    next_ = search_together(group, first, end_, [&](uint32_t bag) {
      return features.offsets.low_word(bag + 1) <= from;
    });
  }

  // Without the id's sample weight. The place is kNowhere for an id that is in no bag.
  Term term(const Layout::Table& table, uint32_t at) {
    if (!layout_.pooled()) return {layout_.place(feature_, table, at, 4), 1};
    const Positions& offsets = layout_.features.offsets;
    // The search starts where bags of the mean length would put the id, unless that is too far.
    const uint32_t guess =
        std::min(next_ + uint32_t(sycl::fmin(float(at - start_) * bags_for_id_, 1e6f)), end_);
    next_ = search_nearby(offsets.low_word(guess) <= at ? guess : next_, end_,
                          [&](uint32_t bag) { return offsets.low_word(bag + 1) <= at; });
    const uint32_t start = start_ = offsets[next_], end = offsets[next_ + 1];
    if (next_ == end_ || at < start || at >= end || end > layout_.features.id_count)
      return {kNowhere, 0};
    return {layout_.place(feature_, table, next_, 4),
            layout_.pooling == kernels::Pooling::kMean ? 1.f / (end - start) : 1};
  }

 private:
  const Layout& layout_;
  uint32_t feature_, start_, next_ = 0, end_ = 0;
  float bags_for_id_ = 0;
};

// Keys each id by its row. The value is its term's place, or if terms have scales, its number.
struct ListUses {
  Layout layout;
  Tables tables;
  const float* sample_weights;
  Keyed* uses;
  Term* terms;

  void operator()(SubGroup group, uint32_t feature, uint32_t from, uint32_t to) const {
    const Tables::Rows rows = tables.rows[feature];
    const Layout::Table table{{}, tables.memory[feature].column, tables.memory[feature].width};
    BagFinder bags(group, layout, feature, from);
    store_in_batches<2>(
        from + group.lane, to, kLanes,
        [&](uint32_t at) { return layout.features.ids.signed_value(at); },
        [&](uint32_t at, int64_t id) {
          const float weight = sample_weights ? sample_weights[at] : 1;
          const Term term = bags.term(table, at);
          const uint32_t row = term.place == kNowhere ? kNowhere : layout.row(id, rows.count);
          store_whole(uses[at],
                      {row == kNowhere ? 0 : rows.first + row + 1, terms ? at : term.place});
          if (terms) store_whole(terms[at], {term.place, term.scale * weight});
        });
  }
};

// Sorted by row, and within a row in the order of the ids.
struct SortedUses {
  Buffer uses;
  const Term* terms;
};

inline SortedUses sort_uses(const Stream& stream, const kernels::Backward& backward,
                            const Tables& tables) {
  const kernels::Lookup& lookup = backward.lookup;
  const bool scaled = lookup.sample_weights || lookup.pooling == kernels::Pooling::kMean;
  const Buffer uses = stream.workspace->scratch(lookup.bags.ids.size, sizeof(Keyed));
  Term* const terms =
      scaled ? stream.workspace->scratch(uses.size, sizeof(Term)).as<Term>() : nullptr;
  for_stretches_of_ids(
      stream, lookup.bags,
      ListUses{
          {stream, lookup}, tables, lookup.sample_weights.as<float>(), uses.as<Keyed>(), terms});
  return {radix_sort(stream, uses, backward.row_bits), terms};
}

}  // namespace fbgemm_xpu
