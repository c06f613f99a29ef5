// The lookup, for training and inference alike.
//
// A sub-group owns a few consecutive bags of one feature, and stages as many of their ids as fit.
// Its lanes form teams that span a row. Each team sums a bag, and all share one that is much longer
// than the others. A bag that is too long is left to the whole work-group. Every order of addition
// follows from the input alone.
#pragma once
#include <bit>

#include "embedding_lookup/kernels.hpp"
#include "embedding_lookup/portions.hpp"
#include "embedding_lookup/row_sum.hpp"
#include "embedding_lookup/shares.hpp"

namespace fbgemm_xpu {

template <class Format>
struct Pool {
  using Sum = RowSum<Format>;
  using Values = typename Sum::Values;

  union Stage {
    StagedIds ids;
    Values sums[kLanes];  // of a part of a long bag
  };

  struct Shared {
    Stage stages[WorkGroup::kMembers];
    Bag bags[kGroupSize];
    Shares::Share share;
    RowTable table;
  };

  // Bags whose ids are staged, from `start`.
  struct Staged {
    const StagedIds& ids;
    const Bag* bags;
    uint32_t count, start;

    const Bag& bag(uint32_t number) const { return bags[std::min(number, count - 1)]; }
    const WeightedRow& first_row(uint32_t number) const {
      const uint32_t at = bag(number).start - start;
      return ids.before(at + bag(number).length, at);
    }
  };

  Layout layout;
  Format format;
  const char* storage;
  const float* sample_weights;
  AnyFloats result;
  const uint8_t* types;  // null for training
  uint32_t type, present_types;
  uint32_t element_bytes, row_alignment, granule;  // the first is of the storage
  uint32_t own_ids;                                // a longer bag is left to the work-group
  Shares shares;

  void operator()(WorkGroup group, Shared& shared) const {
    if (group.member == 0) describe(group, shared);
    sycl::group_barrier(group.all);
    const RowTable table = group.uniform(shared.table);
    if (table.width == 0) return;

    const uint32_t all = shared.share.to - shared.share.from,
                   for_member = divide_up(all, group.kMembers);
    const uint32_t first = std::min(group.member * for_member, all),
                   count = std::min(all - first, for_member);
    list_bags(group, shared, first, count);
    const RowTeams team(group, divide_up(table.width, Sum::kForLane));
#pragma unroll 1
    for (uint32_t column = 0; column < table.width; column += kLanes * Sum::kForLane) {
      Sum sum(format, team, column, storage, table);
      pool_own_bags(group, team, sum, shared.stages[group.member], shared.bags + first, count,
                    table);
      pool_long_bags(group, team, sum, shared, shared.share.to - shared.share.from);
    }
  }

  // The width is zero if there are no bags, or if another launch serves their format.
  void describe(SubGroup group, Shared& shared) const {
    const Shares::Share share = shares.of(group, layout);
    const uint32_t own_type = types ? types[share.feature] : type;
    const Layout::Table table = layout.table(group, share.feature, types ? 16 : 4, granule);
    if (!(present_types >> std::min(own_type, 31u) & 1)) layout.fault.raise();
    const uint32_t codes =
        divide_up(table.width * sizeof(typename Format::Piece), Format::kElements);
    const uint32_t row_bytes = (Format::kHeaderBytes + codes + row_alignment - 1) & -row_alignment;
    if (group.lane > 0) return;
    shared.share = share;
    shared.table = {table.start * element_bytes, rows_in(table.size * element_bytes, row_bytes),
                    row_bytes, table.column,
                    own_type == type && share.from < share.to ? table.width : 0};
  }

  void list_bags(SubGroup group, Shared& shared, uint32_t first, uint32_t count) const {
    const auto start_of = [&](uint32_t bag) {
      return layout.pooled() ? layout.features.offsets[bag] : bag;
    };
    const uint32_t bag = shared.share.from + first + group.lane;
    const uint32_t start = start_of(bag), end = start_of(bag + 1);
    const bool valid =
        !group.vote(group.lane < count && (start > end || end > layout.features.id_count));
    if (!valid) layout.fault.raise();
    const Layout::Table table{{}, shared.table.column, shared.table.width};
    if (group.lane < count)
      shared.bags[first + group.lane] = {valid ? start : 0, valid ? end - start : 0,
                                         layout.place(shared.share.feature, table, bag, granule)};
    sycl::group_barrier(group.lanes);
  }

  void pool_own_bags(SubGroup group, const RowTeams& team, Sum& sum, Stage& stage, const Bag* bags,
                     uint32_t count, const RowTable& table) const {
#pragma unroll 1
    for (uint32_t done = 0, fitting; done < count; done += std::max(fitting, 1u)) {
      const uint32_t start = bags[done].start;
      const Bag own = bags[std::min(done + group.lane, count - 1)];
      const uint32_t end = own.start + own.length - start;
      fitting = std::min(group.count(end <= own_ids), count - done);
      if (fitting == 0) continue;

      const uint32_t ids = group.from_lane(fitting - 1, end);
      const uint32_t length = group.lane < fitting ? own.length : 0;
      const bool several = group.vote(length > 1);
      const uint32_t longer = group.vote(length * fitting > 2 * (ids + Sum::kBatch * fitting));
      stage.ids.fill(group, layout, sample_weights, table.row_count, start, ids);
      const Staged staged{stage.ids, bags + done, fitting, start};
      several || table.row_count == 0 ? sum_bags(group, team, sum, staged, longer)
                                      : copy_rows(group, team, sum, staged);
    }
  }

  // For bags of at most one id. A team loads the rows of several at once.
  void copy_rows(SubGroup group, const RowTeams& team, Sum& sum, const Staged& staged) const {
    constexpr uint32_t kBatch = Sum::kBatch;
#pragma unroll 1
    for (uint32_t first = 0; first < staged.count;) {
      auto loaded = tabulate<kBatch>([&](uint32_t i) {
        return sum.load(staged.first_row(first + i * team.count + team.index).row);
      });
      sycl::group_barrier(group.lanes);
#pragma unroll 1
      for (uint32_t i = 0; i < kBatch && first < staged.count; ++i, first += team.count) {
        const uint32_t number = first + team.index;
        sum.add(pop_front(loaded), staged.first_row(number).weight);
        sum.store(result, number < staged.count ? staged.bags[number].place : kNowhere, sum.take(),
                  1);
      }
    }
  }

  // Teams take the bags in turn, and then share each of the `longer` ones, which have a bit each.
  void sum_bags(SubGroup group, const RowTeams& team, Sum& sum, const Staged& staged,
                uint32_t longer) const {
    // If there are teams to spare, a bag gets several.
    const uint32_t usual_lanes =
        std::max(kLanes >> (31 - __builtin_clz(2 * staged.count - 1)), team.size);
#pragma unroll 1
    for (uint32_t first = 0; first < staged.count || longer;) {
      const bool shared = first >= staged.count;
      const uint32_t lane_bits = __builtin_ctz(shared ? kLanes : usual_lanes);
      const uint32_t number = shared ? __builtin_ctz(longer) : first + (group.lane >> lane_bits);
      const bool is_due = shared || (number < staged.count && !(longer >> number & 1));
      const Bag& bag = staged.bag(number);
      const auto [from, to] = team.part_of(is_due ? bag.length : 0, lane_bits);
      sum.add(group, staged.ids, bag.start - staged.start + from, bag.start - staged.start + to);
      const Values values = group.combine(sum.take(), team.size, 1 << lane_bits, ElementSums{});
      if (is_due && (group.lane & ((1 << lane_bits) - 1)) < team.size) store(sum, bag, values);
      shared ? longer &= longer - 1 : first += kLanes >> lane_bits;
    }
  }

  // Every member finds the same long bags, so all reach the barriers.
  void pool_long_bags(const WorkGroup& group, const RowTeams& team, Sum& sum, Shared& shared,
                      uint32_t count) const {
    sycl::group_barrier(group.all);
#pragma unroll 1
    for (uint32_t number = 0; number < count; ++number) {
      const uint32_t own = number + group.lane;
      const uint32_t found = group.vote(own < count && shared.bags[own].length > own_ids);
      number += found ? __builtin_ctz(found) : kLanes - 1;
      if (found) pool_long_bag(group, team, sum, shared, shared.bags[number]);
    }
  }

  void pool_long_bag(const WorkGroup& group, const RowTeams& team, Sum& sum, Shared& shared,
                     const Bag& bag) const {
    const uint32_t share = divide_up(bag.length, group.kMembers);
    const uint32_t end = bag.start + std::min((group.member + 1) * share, bag.length);
    Stage& stage = shared.stages[group.member];
#pragma unroll 1
    for (uint32_t at = bag.start + group.member * share; at < end; at += StagedIds::kSize) {
      const uint32_t count = std::min(end - at, StagedIds::kSize);
      stage.ids.fill(group, layout, sample_weights, shared.table.row_count, at, count);
      const auto [from, to] = team.part_of(count, std::countr_zero(kLanes));
      sum.add(group, stage.ids, from, to);
    }
    Values values = group.combine(sum.take(), team.size, kLanes, ElementSums{});
    sycl::group_barrier(group.lanes);
    stage.sums[group.lane] = values;
    sycl::group_barrier(group.all);
    if (group.member == 0 && team.index == 0) {
#pragma unroll 1
      for (uint32_t member = 1; member < group.kMembers; ++member)
        values = ElementSums{}(values, shared.stages[member].sums[group.lane]);
      store(sum, bag, values);
    }
    sycl::group_barrier(group.all);
  }

  void store(const Sum& sum, const Bag& bag, const Values& values) const {
    sum.store(result, bag.place, values,
              layout.pooling == kernels::Pooling::kMean ? bag.length : 1);
  }
};

// `formats` is null for training, whose widths are multiples of four and whose rows are packed.
template <class Format>
void pool(const Stream& stream, const kernels::Lookup& lookup, Format format,
          const kernels::RowFormats* formats = nullptr, kernels::SparseType type = {}) {
  const Layout layout(stream, lookup);
  const uint32_t bags = layout.bag_count();
  if (bags == 0 || lookup.width == 0) return;

  const uint32_t mean_width =
      layout.pooled() ? divide_up(lookup.width, layout.features.count) : lookup.width;
  const auto [own_ids, bags_for_group] =
      portions<Format>(stream.limits, bags, layout.features.id_count, mean_width);
  const Shares shares(layout, bags_for_group, own_ids);
  launch_work_groups(stream, shares.count(),
                     Pool<Format>{.layout = layout,
                                  .format = format,
                                  .storage = lookup.tables.buffer.as<char>(),
                                  .sample_weights = lookup.sample_weights.as<float>(),
                                  .result = lookup.result,
                                  .types = formats ? formats->types.as<uint8_t>() : nullptr,
                                  .type = uint32_t(type),
                                  .present_types = formats ? formats->present : ~0u,
                                  .element_bytes = lookup.tables.buffer.element_bytes,
                                  .row_alignment = formats ? formats->alignment : 1,
                                  .granule = formats ? 1u : 4u,
                                  .own_ids = own_ids,
                                  .shares = shares});
}

}  // namespace fbgemm_xpu
