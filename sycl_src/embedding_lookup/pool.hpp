// The lookup, for training and inference alike.
//
// A sub-group owns a few consecutive bags of one feature. It checks as many of their ids as fit in
// local memory, all at once. Its lanes then form teams that span a row, and each team sums a bag,
// or a part of one if there are teams to spare. A bag that does not fit is left to the whole
// work-group. Every order of addition follows from the input alone.
#pragma once
#include <bit>

#include "embedding_lookup/kernels.hpp"
#include "embedding_lookup/row_sum.hpp"
#include "primitives/batches.hpp"

namespace fbgemm_xpu {

template <class Format>
struct Pool {
  using Sum = RowSum<Format>;
  using Values = typename Sum::Values;
  static constexpr uint32_t kStaged = 256;

  struct Bag {
    uint32_t start, length, place;
  };

  struct Stage {
    union {
      WeightedRow rows[kStaged];
      Values sums[kLanes];  // of a part of a long bag
    };
    Bag bags[kLanes];
  };
  using Shared = std::array<Stage, WorkGroup::kMembers>;

  struct Table {
    const char* rows;
    uint32_t row_count, row_bytes, width;
  };

  Layout layout;
  Format format;
  const char* storage;
  const float* sample_weights;
  AnyFloats result;
  const uint8_t* types;  // null for training
  uint32_t type, present_types;
  uint32_t element_bytes, row_alignment, granule;  // the first is of the storage
  uint32_t tile_bits;                              // a sub-group owns 2^tile_bits bags

  void operator()(WorkGroup group, Shared& stages) const {
    const auto [feature, from, to] =
        layout.features.share(group, !layout.pooled(), tile_bits + 3, layout.fault);
    static_assert(WorkGroup::kMembers == 1 << 3);
    if (from >= to || (types && !has_own_type(feature))) return;

    const uint32_t first = from + (group.member << tile_bits), bag = first + group.lane;
    const uint32_t count = first < to ? std::min(to - first, 1u << tile_bits) : 0;
    const uint32_t start = start_of(bag), end = start_of(bag + 1);
    const bool has_long_bag =
        layout.pooled() && layout.features.offsets[to] - layout.features.offsets[from] > kStaged;
    const Layout::Table described = layout.table(group, feature, types ? 16 : 4, granule);
    const Table table = table_of(described);

    Stage& stage = stages[group.member];
    const bool valid =
        !group.vote(group.lane < count && (start > end || end > layout.features.id_count));
    if (!valid) layout.fault.raise();
    if (group.lane < count)
      stage.bags[group.lane] = {valid ? start : 0, valid ? end - start : 0,
                                layout.place(feature, described, bag, granule)};
    sycl::group_barrier(group.lanes);
    pool_own_bags(group, stage, table, count);
    if (has_long_bag) pool_long_bags(group, stages, table, to - from);
  }

  uint32_t start_of(uint32_t bag) const {
    return layout.pooled() ? layout.features.offsets[bag] : bag;
  }

  bool has_own_type(uint32_t feature) const {
    if (!(present_types >> std::min<uint32_t>(types[feature], 31) & 1)) layout.fault.raise();
    return types[feature] == type;
  }

  Table table_of(const Layout::Table& table) const {
    const uint32_t codes =
        divide_up(table.width * sizeof(typename Format::Piece), Format::kElements);
    const uint32_t row_bytes = (Format::kHeaderBytes + codes + row_alignment - 1) & -row_alignment;
    return {storage + table.start * element_bytes, rows_in(table.size * element_bytes, row_bytes),
            row_bytes, table.width};
  }

  void pool_own_bags(SubGroup group, Stage& stage, const Table& table, uint32_t count) const {
    const RowTeams team(group, divide_up(table.width, Sum::kForLane));
#pragma unroll 1
    for (uint32_t done = 0; done < count;) {
      const uint32_t start = stage.bags[done].start;
      const Bag own = stage.bags[std::min(done + group.lane, count - 1)];
      const uint32_t fitting =
          std::min(group.count(own.start + own.length - start <= kStaged), count - done);
      if (fitting == 0) {
        ++done;
        continue;
      }
      stage_rows(group, stage, table, start, group.from_lane(fitting - 1, own.start + own.length));

      // Each bag gets 2^spare_bits teams.
      const uint32_t spare_bits =
          __builtin_clz(2 * std::min(fitting, team.count) - 1) - __builtin_clz(team.count);
      const uint32_t part = team.index & ((1 << spare_bits) - 1), stop = done + fitting;
#pragma unroll 1
      for (uint32_t column = 0; done < stop;) {
        const uint32_t number = done + (team.index >> spare_bits);
        const Bag bag = number < stop ? stage.bags[number] : Bag{start, 0, kNowhere};
        Sum sum(format, team, column, table.width);
        add(group, sum, stage, table, bag.start - start + part, bag.start - start + bag.length,
            1 << spare_bits);
        const Values values =
            group.combine(sum.values(), team.size, team.size << spare_bits, ElementSums{});
        if (part == 0) store(sum, bag, values);
        if ((column += kLanes * Sum::kForLane) >= table.width)
          column = 0, done += team.count >> spare_bits;
      }
      done = stop;
    }
  }

  // Every member finds the same long bags, so all reach the barriers.
  void pool_long_bags(const WorkGroup& group, Shared& stages, const Table& table,
                      uint32_t count) const {
    sycl::group_barrier(group.all);
    const auto bag_at = [&](uint32_t number) {
      return stages[number >> tile_bits].bags[number & ((1 << tile_bits) - 1)];
    };
#pragma unroll 1
    for (uint32_t number = 0; number < count; ++number) {
      const uint32_t found =
          group.vote(number + group.lane < count && bag_at(number + group.lane).length > kStaged);
      number += found ? __builtin_ctz(found) : kLanes - 1;
      if (found) pool_long_bag(group, stages, table, bag_at(number));
    }
  }

  void pool_long_bag(const WorkGroup& group, Shared& stages, const Table& table, Bag bag) const {
    const RowTeams team(group, divide_up(table.width, Sum::kForLane));
    const uint32_t share = divide_up(bag.length, group.kMembers);
    const uint32_t end = bag.start + std::min((group.member + 1) * share, bag.length);
    Stage& stage = stages[group.member];
#pragma unroll 1
    for (uint32_t column = 0; column < table.width; column += kLanes * Sum::kForLane) {
      Sum sum(format, team, column, table.width);
#pragma unroll 1
      for (uint32_t at = bag.start + group.member * share; at < end; at += kStaged) {
        const uint32_t count = std::min(end - at, kStaged);
        stage_rows(group, stage, table, at, at + count);
        add(group, sum, stage, table, team.index, count, team.count);
      }
      Values values = group.combine(sum.values(), team.size, kLanes, ElementSums{});
      sycl::group_barrier(group.lanes);
      stage.sums[group.lane] = values;
      sycl::group_barrier(group.all);
      if (group.member == 0 && team.index == 0) {
#pragma unroll 1
        for (uint32_t member = 1; member < group.kMembers; ++member)
          values = ElementSums{}(values, stages[member].sums[group.lane]);
        store(sum, bag, values);
      }
      sycl::group_barrier(group.all);
    }
  }

  void stage_rows(SubGroup group, Stage& stage, const Table& table, uint32_t from,
                  uint32_t to) const {
    sycl::group_barrier(group.lanes);
    store_in_batches<4>(
        from + group.lane, to, kLanes,
        [&](uint32_t at) { return layout.features.ids.signed_value(at); },
        [&](uint32_t at, int64_t id) {
          const uint32_t row = layout.row(id, table.row_count);
          stage.rows[at - from] = row == kNowhere ? WeightedRow{} : WeightedRow{row, 1};
        });
    if (sample_weights)
      store_in_batches<4>(
          from + group.lane, to, kLanes, [&](uint32_t at) { return sample_weights[at]; },
          [&](uint32_t at, float weight) {
            float& staged = stage.rows[at - from].weight;
            staged = staged == 0 ? 0 : weight;
          });
    sycl::group_barrier(group.lanes);
  }

  void add(SubGroup group, Sum& sum, const Stage& stage, const Table& table, uint32_t at,
           uint32_t end, uint32_t step) const {
    if (table.row_count) sum.add(group, table.rows, table.row_bytes, stage.rows, at, end, step);
  }

  void store(const Sum& sum, Bag bag, const Values& values) const {
    if (bag.place != kNowhere)
      sum.store(result, bag.place, values,
                layout.pooling == kernels::Pooling::kMean ? bag.length : 1);
  }
};

// `formats` is null for training, whose widths are multiples of four and whose rows are packed.
template <class Format>
void pool(const Stream& stream, const kernels::Lookup& lookup, Format format,
          const kernels::RowFormats* formats = nullptr, kernels::SparseType type = {}) {
  using Kernel = Pool<Format>;
  const Layout layout(stream, lookup);
  const uint32_t ids = layout.features.id_count,
                 bags = layout.pooled() ? layout.features.bag_count : ids;
  if (bags == 0 || lookup.width == 0) return;

  // A sub-group takes as many bags as it can usually stage at once, unless the device would idle.
  const uint32_t to_fill_device = bags / (stream.limits.resident_items / kLanes);
  const uint32_t wanted =
      std::min(Kernel::kStaged * 3 / 4 / std::max(ids / bags, 1u), to_fill_device);
  const uint32_t tile_bits = std::bit_width(std::clamp(wanted, 1u, kLanes)) - 1;
  launch_work_groups(stream, (bags >> tile_bits) / WorkGroup::kMembers + layout.features.count,
                     Kernel{.layout = layout,
                            .format = format,
                            .storage = lookup.tables.buffer.as<char>(),
                            .sample_weights = lookup.sample_weights.as<float>(),
                            .result = lookup.result,
                            .types = formats ? formats->types.as<uint8_t>() : nullptr,
                            .type = uint32_t(type),
                            .present_types = formats ? formats->present : 0,
                            .element_bytes = lookup.tables.buffer.element_bytes,
                            .row_alignment = formats ? formats->alignment : 1,
                            .granule = formats ? 1u : 4u,
                            .tile_bits = tile_bits});
}

}  // namespace fbgemm_xpu
