// The sum of each list's rows, with a weight for each row and head, and its gradient.
#pragma once
#include <functional>

#include "jagged_reduce/strips.hpp"

namespace fbgemm_xpu {

template <class T, class Unit>
struct WeightedSums {
  static constexpr uint32_t kReads = 1;

  struct Term {
    Unit unit;
    float weight;
  };

  const T* weights;
  const Unit* values;
  Unit* sums;
  Divisor head_width;  // in units
  uint32_t heads, max_length;

  void operator()(const Strip<T, Unit>& strip) const {
    const uint32_t first =
        (strip.list * heads + head_width.divide(strip.column).quotient) * max_length;
    UnitSum<T, Unit> sum;
    const auto load = [&](uint32_t row) {
      return Term{values[strip.at(row)], float(weights[first + row])};
    };
    strip.fold(load, Term{}, [&](Term term) {
      const auto value = widen<T>(term.unit);
      sum.add(tabulate<value.size()>([&](uint32_t i) { return value[i] * term.weight; }));
    });
    sum.sums = strip.combine(sum.sums, std::plus());
    if (strip.first_row == 0 && strip.column < strip.width)
      sums[strip.list * strip.width + strip.column] = sum.rounded();
  }
};

// A few lanes share each weight, and the part of a row that it weighs.
template <class T, class Unit>
struct WeightedSumsBackward {
  static constexpr uint32_t kBatch = 4;

  struct Pair {
    Unit value, grad;
  };

  JaggedRows rows;
  const T* weights;
  const Unit *values, *sum_grads;
  T* weight_grads;
  Unit* value_grads;
  Divisor heads, places;  // `places` is the maximum length, but at least 1
  uint32_t head_width, team_bits, weight_count, sub_groups;

  void operator()(SubGroup group) const {
    const uint32_t team = 1 << team_bits, member = group.lane & (team - 1);
    const uint32_t index = group.index * (kLanes >> team_bits) + (group.lane >> team_bits);
    const auto [sum, place] = places.divide(index);
    const auto [list, head] = heads.divide(sum);
    const Lists::Extent extent = rows.extent(list, rows.fault);
    const auto start_of = [&](uint32_t row) {
      return (extent.start + row) * rows.width + head * head_width;
    };

    float dot = 0;
    if (place < extent.kept) {
      const float weight = float(weights[index]);
      const uint32_t start = start_of(place);
      const auto load = [&](uint32_t at) {
        return Pair{values[start + at], sum_grads[sum * head_width + at]};
      };
      store_in_batches<kBatch>(member, head_width, team, load, [&](uint32_t at, Pair pair) {
        const auto value = widen<T>(pair.value), grad = widen<T>(pair.grad);
        value_grads[start + at] = narrow<T, Unit>([&](uint32_t i) { return grad[i] * weight; });
#pragma unroll
        for (uint32_t i = 0; i < grad.size(); ++i) dot += value[i] * grad[i];
      });
    }
    dot = group.combine(dot, 1, team, std::plus());
    if (member == 0 && index < weight_count) weight_grads[index] = T(dot);

#pragma unroll 1
    for (uint32_t row = extent.kept + place; row < extent.length; row += places.value())
#pragma unroll 1
      for (uint32_t at = member; at < head_width; at += team)
        value_grads[start_of(row) + at] = Unit{};
    rows.clear_unlisted(group.index, group.lane, sub_groups, rows.width, value_grads);
  }
};

template <class T, class Unit>
void weighted_sums_backward_as(const Stream& stream, const kernels::ListLayout& layout,
                               kernels::WeightedRows terms, Buffer sum_grads,
                               kernels::WeightedRows grads) {
  using Kernel = WeightedSumsBackward<T, Unit>;
  const JaggedRows rows(stream, layout, sizeof(Unit) / sizeof(T));
  const uint32_t head_width = rows.width / layout.heads;
  const uint32_t team = std::min(std::bit_ceil(divide_up(head_width, Kernel::kBatch)), kLanes);
  const uint32_t places = std::max(layout.max_length, 1u);
  const uint32_t sub_groups =
      divide_up(std::max(rows.count, 1u) * layout.heads * places, kLanes / team);
  launch(
      stream, sub_groups,
      Kernel{rows, terms.weights.as<T>(), terms.values.as<Unit>(), sum_grads.as<Unit>(),
             grads.weights.as<T>(), grads.values.as<Unit>(), Divisor(layout.heads), Divisor(places),
             head_width, uint32_t(std::countr_zero(team)), grads.weights.size, sub_groups});
}

}  // namespace fbgemm_xpu
