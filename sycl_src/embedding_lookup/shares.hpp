// Gives each group of a launch up to 2^bits bags of one feature, or as many ids.
#pragma once
#include "embedding_lookup/features.hpp"
#include "primitives/divisor.hpp"

namespace fbgemm_xpu {

class Shares {
 public:
  struct Share {
    uint32_t feature, from, to;
  };

  Shares(const Features& features, bool of_ids, uint32_t bits)
      : of_ids_(of_ids),
        even_(!of_ids && features.batch != kNowhere),
        bits_(bits),
        for_feature_(even_ ? divide_up(features.batch, 1 << bits) : 1),
        count_(features.count * for_feature_.value() +
               (even_ ? 0 : features.total(of_ids) >> bits)) {}

  uint32_t count() const { return count_; }

  Share of(SubGroup group, const Features& features, Fault fault) const {
    if (!even_) return search(group, features, fault);
    const auto [feature, number] = for_feature_.divide(group.index);
    const uint32_t start = feature * features.batch, from = start + (number << bits_);
    return {feature, from, std::min(from + (1 << bits_), start + features.batch)};
  }

 private:
  // A feature has one group more than those that end in it, so none need share.
  Share search(SubGroup group, const Features& features, Fault fault) const {
    const auto first = [&](uint32_t f) { return features.first(f, of_ids_); };
    const auto first_group = [&](uint32_t f) { return (first(f) >> bits_) + f; };
    if (group.index < features.count && first(group.index) > first(group.index + 1)) fault.raise();
    const uint32_t feature =
        search_together(group, 1, features.count,
                        [&](uint32_t f) { return first_group(f) <= group.index; }) -
        1;
    const uint32_t start = first(feature), end = first(feature + 1);
    const uint32_t number = group.index - first_group(feature), from = start + (number << bits_);
    if (start > end || end > features.total(of_ids_) || number > (end - start) >> bits_) return {};
    return {feature, from, std::min(from + (1 << bits_), end)};
  }

  bool of_ids_, even_;
  uint32_t bits_;
  Divisor for_feature_;
  uint32_t count_;
};

}  // namespace fbgemm_xpu
