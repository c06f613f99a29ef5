// The one backward kernel, for any optimizer.
//
// A sub-group takes a window of the sorted uses, and owns the rows whose uses begin there. Its
// teams each update one of those at a time, so no two write one row, and there are no atomics. A
// row of one slice stays in registers. A wider one is read twice if the optimizer measures it.
#pragma once
#include "embedding_update/gradient_sums.hpp"
#include "embedding_update/optimizers.hpp"
#include "primitives/scramble.hpp"

namespace fbgemm_xpu {

// Moves each value to one of the two halves around it, more likely the nearer.
inline Floats4 round_stochastically(Floats4 values, uint32_t noise) {
  const uint32_t words[] = {scramble(noise), scramble(~noise)};
  return tabulate<4>([&](uint32_t i) {
    const uint32_t exponent =
        std::clamp(sycl::bit_cast<uint32_t>(values[i]) >> 23 & 0xff, 127u - 14, 127u + 15);
    // Thirteen bits, as many as a float has below a half's last place.
    const float chance =
        sycl::bit_cast<float>(0x3f800000 | (words[i / 2] >> i % 2 * 16 & 0x1fff) << 10) - 1;
    const float steps = values[i] * sycl::bit_cast<float>((254 + 10 - exponent) << 23);
    return sycl::floor(steps + chance) * sycl::bit_cast<float>((exponent - 10) << 23);
  });
}

template <class Optimizer>
struct UpdateRows {
  using Element = optimizers::Element;
  static constexpr uint32_t kQuads = Slice::kQuads, kArrays = 1 + Optimizer::kElementStates;
  static constexpr bool kMeasures = requires(Optimizer optimizer) { optimizer.measure({}); };

  // One row, and its uses.
  struct Run {
    std::array<uint64_t, kArrays> starts;
    Term first;
    uint32_t begin, end, width, key;
    float states[2], share;
  };
  using Scratch = Run;
  static constexpr uint32_t kSubGroups = 2;
  using Elements = std::array<std::array<Element, 4>, kQuads>;

  Optimizer optimizer;
  GradientSums sums;
  Tables tables;
  AnyFloats arrays[3], row_states[2];  // the weights, and then the elements' states
  const uint32_t* seed;
  uint32_t window;

  // First and last, a lane works for a row. Between, a team does.
  void operator()(SubGroup group, Run* runs) const {
    const uint32_t count = list_runs(group, runs);
    if (count == 0) return;
    const uint32_t key = runs[std::min(group.lane, count - 1)].key,
                   feature = find_table(group, key);
    const uint32_t width = tables.memory[feature].width;
    if (group.lane < count) describe(runs[group.lane], feature);
    sycl::group_barrier(group.lanes);

    const uint32_t widest = group.combine(width, 1, kLanes, sycl::maximum<>());
    const RowTeams team = Slice::teams(group, widest);
#pragma unroll 1
    for (uint32_t done = 0; done < count; done += team.count)
      update(group, team, widest, runs[std::min(done + team.index, count - 1)],
             done + team.index < count);

    sycl::group_barrier(group.lanes);
    if (group.lane < count)
      each_row_state(runs[group.lane], feature,
                     [](const AnyFloats& all, uint64_t at, float own) { all.store(at, own); });
  }

  uint32_t list_runs(SubGroup group, Run* runs) const {
    const auto key_at = [&](uint32_t at) { return sums.uses[std::min(at, sums.count - 1)].key; };
    const uint32_t first = group.index * window, at = first + group.lane,
                   after = std::min(first + window, sums.count);
    const uint32_t key = key_at(at), before = key_at(at - 1), ahead = key_at(after + group.lane);
    const bool begins = at < after && key != (at ? before : 0);
    const uint32_t begun = group.vote(begins), later = begun & ~group.up_to_lane();
    if (!begun) return 0;

    const uint32_t last_key = group.from_lane(after - 1 - first, key);
    uint32_t last_end = std::min(after + group.count(ahead == last_key), sums.count);
    if (last_end == after + kLanes)
      last_end = search_together(group, last_end, sums.count,
                                 [&](uint32_t use) { return sums.uses[use].key == last_key; });
    if (begins) {
      Run& run = runs[__builtin_popcount(begun & group.up_to_lane()) - 1];
      run.key = key, run.begin = at, run.end = later ? first + __builtin_ctz(later) : last_end;
    }
    sycl::group_barrier(group.lanes);
    return __builtin_popcount(begun);
  }

  // For each lane's key. They nearly always share a table.
  uint32_t find_table(SubGroup group, uint32_t key) const {
    uint32_t own = kNowhere;
#pragma unroll 1
    while (const uint32_t left = group.vote(own == kNowhere)) {
      const uint32_t asking = __builtin_ctz(left),
                     feature = tables.find(group, group.from_lane(asking, key));
      if (group.lane == asking || tables.rows[feature].hold(key)) own = feature;
    }
    return own;
  }

  void describe(Run& run, uint32_t feature) const {
    const Tables::Memory& table = tables.memory[feature];
    const uint64_t before = uint64_t(tables.rows[feature].row(run.key)) * (run.width = table.width);
    run.starts = tabulate<kArrays>(
        [&](uint32_t i) { return (i ? table.states[i - 1] : table.weights) + before; });
    run.first = sums.load_terms<1>(run.begin, run.end, 1)[0];
    run.share = 1.f / table.width;
    each_row_state(run, feature,
                   [](const AnyFloats& all, uint64_t at, float& own) { own = all.load(at); });
  }

  void each_row_state(Run& run, uint32_t feature, auto body) const {
    const auto visit = [&](const AnyFloats& all, uint32_t i) {
      if (all)
        body(all, tables.memory[feature].states[2 + i] + tables.rows[feature].row(run.key),
             run.states[i]);
    };
    if constexpr (Optimizer::kRowStates > 0) visit(row_states[0], 0);
    if constexpr (Optimizer::kRowStates > 1) visit(row_states[1], 1);
  }

  // A team without a row of its own goes through the motions, for the sums across lanes.
  void update(SubGroup group, const RowTeams& team, uint32_t widest, Run& run, bool owned) const {
    decltype(measure(Element{})) measures{};
    decltype(optimizer.plan(std::declval<optimizers::Row&>(), measures)) plan{};
#pragma unroll 1
    for (uint32_t column = 0, measuring = kMeasures; column < widest;) {
      const Slice slice(team, column, run.width);
      const Elements elements = load(slice, run);
      const bool is_first = column == 0;
      column += Slice::kWidth;
      if (measuring) {
        add_measures(measures, slice, elements);
        if (column < widest) continue;
      }
      if (kMeasures ? measuring : is_first) {
        if constexpr (kMeasures) measures = group.combine(measures, 1, team.size, ElementSums{});
        optimizers::Row row{
            run.share, {run.states[0], run.states[1]}, {bool(row_states[0]), bool(row_states[1])}};
        plan = optimizer.plan(row, measures);
        sycl::group_barrier(group.lanes);  // every lane has read what one now writes
#pragma unroll
        for (uint32_t i = 0; i < Optimizer::kRowStates; ++i)
          if (owned && team.lane == 0) run.states[i] = row.states[i];
      }
      if (std::exchange(measuring, false) && !is_first)
        column = 0;
      else if (owned)
        apply(slice, elements, plan, run);
    }
  }

  Elements load(const Slice& slice, const Run& run) const {
    auto grads = sums.after_first(slice, run.width, run.begin, run.end);
    const auto loaded = tabulate<kArrays>([&](uint32_t array) {
      return tabulate<kQuads>([&](uint32_t i) {
        return arrays[array].load_quad(run.starts[array] + slice.columns[i]);
      });
    });
    sums.add_term(grads, slice, run.width, run.first);
    return tabulate<kQuads>([&](uint32_t i) {
      const auto values = tabulate<3>([&](uint32_t array) {
        return array < kArrays ? arrays[array].widen(loaded[array][i]) : Floats4{};
      });
      return tabulate<4>([&](uint32_t j) {
        return Element{grads[i][j], values[0][j], values[1][j], values[2][j]};
      });
    });
  }

  auto measure(Element element) const {
    if constexpr (kMeasures)
      return optimizer.measure(element);
    else
      return std::array{0.f};
  }

  void add_measures(auto& measures, const Slice& slice, const Elements& elements) const {
#pragma unroll
    for (uint32_t i = 0; i < kQuads; ++i) {
      auto more = measures;
#pragma unroll
      for (const Element& element : elements[i]) more = ElementSums{}(more, measure(element));
      measures = tabulate<sizeof(more) / 4>(
          [&](uint32_t j) { return i < slice.inside ? more[j] : measures[j]; });
    }
  }

  void apply(const Slice& slice, Elements elements, auto plan, const Run& run) const {
#pragma unroll
    for (uint32_t i = 0; i < kQuads; ++i) {
      if (i >= slice.inside) break;
#pragma unroll
      for (Element& element : elements[i]) optimizer.apply(element, plan);
      const auto field = [&](float Element::* member) {
        return tabulate<4>([&](uint32_t j) { return elements[i][j].*member; });
      };
      Floats4 weights = field(&Element::weight);
      if (seed)
        weights = round_stochastically(weights, scramble(*seed + run.key) + slice.columns[i]);
      arrays[0].store(run.starts[0] + slice.columns[i], weights);
      if constexpr (kArrays > 1)
        arrays[1].store(run.starts[1] + slice.columns[i], field(&Element::first));
      if constexpr (kArrays > 2)
        arrays[2].store(run.starts[2] + slice.columns[i], field(&Element::second));
    }
  }
};

template <class Optimizer>
void update_rows(const Stream& stream, const GradientSums& sums, const Tables& tables,
                 Buffer weights, const kernels::Step& step) {
  // Windows are as large as still fills the device a few times over, and has a row for each team.
  constexpr uint32_t kWaves = 4;
  const uint32_t slices = divide_up(sums.max_width, Slice::kWidth);
  const uint32_t teams = std::clamp(Slice::kWidth / sums.max_width, 1u, kLanes / 2);
  const uint32_t to_fill_device = sums.count / (kWaves * stream.limits.resident_items / kLanes);
  const uint32_t window = std::bit_floor(std::clamp(to_fill_device / slices, teams, kLanes));
  Optimizer optimizer;
  static_cast<kernels::Settings&>(optimizer) = step.settings;
  launch(stream, divide_up(sums.count, window),
         UpdateRows<Optimizer>{optimizer,
                               sums,
                               tables,
                               {weights, step.states[0].buffer, step.states[1].buffer},
                               {step.states[2].buffer, step.states[3].buffer},
                               step.seed.as<uint32_t>(),
                               window});
}

}  // namespace fbgemm_xpu
