// Kernels that give a number for each id.
#pragma once
#include "embedding_update/optimizers.hpp"
#include "embedding_update/uses.hpp"
#include "primitives/any_floats.hpp"

namespace fbgemm_xpu {

// The dot product of an id's row and its bag's gradient. A team takes a few ids at a time.
struct SampleWeightGradient {
  static constexpr uint32_t kBatch = 4;

  Layout layout;
  AnyFloats weights, grad;
  Positions wanted;
  bool all_wanted;
  float* gradient;

  void operator()(SubGroup group, uint32_t feature, uint32_t from, uint32_t to) const {
    const Layout::Table table = layout.table(group, feature, 4, 4);
    const bool is_wanted = all_wanted || wanted[feature];
    const RowTeams team(group, table.width / 4, kBatch);
    const uint32_t rows = rows_in(table.size, table.width);
    BagFinder bags(group, layout, feature, from);
#pragma unroll 1
    for (; from < to; from += kLanes) {
      const uint32_t at = from + group.lane;
      const Term term = at < to && is_wanted ? bags.term(table, at) : Term{kNowhere, 0};
      const uint32_t row = term.place == kNowhere
                               ? kNowhere
                               : layout.row(layout.features.ids.signed_value(at), rows);
      // The loads have no branch, so a lane without a row borrows one.
      const uint32_t valid = group.vote(row != kNowhere);
      const uint32_t source = row == kNowhere && valid ? __builtin_ctz(valid) : group.lane;
      const uint32_t own_row = group.from_lane(source, row),
                     place = group.from_lane(source, term.place);
      float own = 0;
#pragma unroll 1
      for (uint32_t step = 0; valid && step < team.size; step += kBatch) {
        const auto products =
            dot(group, team, table, group.lane - team.lane + step, own_row, place);
#pragma unroll
        for (uint32_t i = 0; i < kBatch; ++i)
          if (team.lane == step + i) own = products[i];
      }
      if (at < to) gradient[at] = row == kNowhere ? 0 : own * term.scale;
    }
  }

  // For the ids that lanes from `first` hold.
  Floats4 dot(SubGroup group, const RowTeams& team, const Layout::Table& table, uint32_t first,
              uint32_t own_row, uint32_t own_place) const {
    const auto rows =
        tabulate<kBatch>([&](uint32_t i) { return group.from_lane(first + i, own_row); });
    const auto places =
        tabulate<kBatch>([&](uint32_t i) { return group.from_lane(first + i, own_place); });
    Floats4 sums{};
#pragma unroll 1
    for (uint32_t column = 4 * team.lane; column < table.width; column += 4 * team.size) {
      const auto loaded = tabulate<kBatch>([&](uint32_t i) {
        return std::array{weights.load_quad(table.start + uint64_t(rows[i]) * table.width + column),
                          grad.load_quad(places[i] + column)};
      });
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        const Floats4 one = weights.widen(loaded[i][0]), other = grad.widen(loaded[i][1]);
#pragma unroll
        for (uint32_t j = 0; j < 4; ++j) sums[i] = sycl::fma(one[j], other[j], sums[i]);
      }
    }
    return group.combine(sums, 1, team.size, ElementSums{});
  }
};

struct DecayedWeights {
  Positions ids;
  const float *last_steps, *sample_weights;
  const uint64_t* first_rows;
  uint64_t rows;
  kernels::Settings settings;
  float* decayed;

  // The lookup reports bad ids.
  void operator()(SubGroup group, uint32_t feature, uint32_t from, uint32_t to) const {
    for (uint32_t at = from + group.lane; at < to; at += kLanes) {
      const uint64_t row = first_rows[feature] + ids[at];
      const float decay = optimizers::missed_decay(settings, row < rows ? last_steps[row] : 0);
      decayed[at] = sample_weights ? sample_weights[at] * decay : decay;
    }
  }
};

}  // namespace fbgemm_xpu
