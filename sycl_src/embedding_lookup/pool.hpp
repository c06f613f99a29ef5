// The lookup, for training and inference alike.
//
// A sub-group owns a few consecutive bags. Its lanes form teams that are as wide as a row, and a
// lane sums one piece of every row of its team's bag, in order. So that loads overlap:
//  - A team reads its ids together, ahead of their rows, and then several rows at a time.
//  - Where no bag has more than one id, a team takes several bags at a time instead.
//  - A long bag is left to the whole work-group, whose teams each sum a part.
#pragma once
#include <bit>

#include "embedding_lookup/kernels.hpp"
#include "embedding_lookup/layout.hpp"
#include "primitives/any_floats.hpp"
#include "primitives/divisor.hpp"

namespace fbgemm_xpu {

template <class Format>
struct Pool {
  static constexpr uint32_t kElements = Format::kElements, kBatch = 4, kLongBag = 256;
  using Piece = typename Format::Piece;
  using Sum = typename Format::Sum;
  using Values = std::array<float, kElements>;
  using Scratch = Values;

  struct Bag {
    uint32_t start, length, place;
  };

  struct Term {
    uint32_t row;
    float weight;
  };

  // What one lane reads of one feature's table.
  struct Reader {
    Layout::Table table;
    uint32_t row_size, piece;  // the size is in elements of the storage
    const char* rows;
    uint32_t row_bytes;
    RowTeams team;
  };

  Layout layout;
  Format format;
  const char* storage;
  const float* sample_weights;
  AnyFloats result;
  const uint8_t* types;  // null for training
  uint32_t type, present_types;
  uint32_t element_bytes, row_alignment, granule;  // the first two are of the storage
  uint32_t tile;                                   // bags for each sub-group
  Divisor slices;                                  // work-groups that share wide rows

  void operator()(WorkGroup group, Scratch* scratch) const {
    const auto [number, slice] = slices.divide(group.index);
    const uint32_t first = number * tile * group.kMembers;
    const uint32_t bags = layout.pooled() ? layout.features.bag_count : layout.features.id_count;
    const auto stretch = [&, slice = slice](uint32_t feature, uint32_t from, uint32_t to) {
      if (!types || has_own_type(feature))
        pool_stretch(group, scratch, slice, feature, first, from, to);
    };
    if (!layout.features.each_stretch(group, !layout.pooled(), first,
                                      std::min(first + tile * group.kMembers, bags), stretch))
      layout.fault.raise();
  }

  bool has_own_type(uint32_t feature) const {
    if (!(present_types >> std::min<uint32_t>(types[feature], 31) & 1)) layout.fault.raise();
    return types[feature] == type;
  }

  void pool_stretch(const WorkGroup& group, Scratch* scratch, uint32_t slice, uint32_t feature,
                    uint32_t first_of_group, uint32_t from, uint32_t to) const {
    const uint32_t own_tile = first_of_group + group.member * tile;
    const uint32_t first = std::clamp(own_tile, from, to),
                   count = std::clamp(own_tile + tile, from, to) - first;
    Bag own = extent(first + group.lane);
    const bool may_be_long = layout.pooled() && has_long_bag(group, from, to);

    const Layout::Table table = layout.table(group, feature, types ? 16 : 4, granule);
    const uint32_t pieces = divide_up(table.width, kElements);
    const uint32_t row_bytes =
        (Format::kHeaderBytes + divide_up(table.width * Format::kBits, 8) + row_alignment - 1) &
        -row_alignment;
    Reader reader{table,     types ? row_bytes : table.width,
                  0,         storage + table.start * element_bytes,
                  row_bytes, {group, pieces, kBatch}};
    own =
        group.lane < count ? checked(own, feature, table, first + group.lane) : Bag{0, 0, kNowhere};
    if (own.length > kLongBag) own = {0, 0, kNowhere};

    const bool single_ids = !group.vote(own.length > 1);
#pragma unroll 1
    for (uint32_t piece = slice * kLanes; piece < pieces; piece += slices.value() * kLanes) {
      reader.piece = piece + reader.team.lane;
      single_ids ? copy_rows(group, reader, own, count) : pool_bags(group, reader, own, count);
      if (may_be_long) pool_long_bags(group, scratch, reader, feature, from, to);
    }
  }

  Bag extent(uint32_t bag) const {
    if (!layout.pooled()) return {bag, 1};
    const uint32_t start = layout.features.offsets[bag], end = layout.features.offsets[bag + 1];
    return {start, end - start, start <= end && end <= layout.features.id_count ? 0 : kNowhere};
  }

  // An invalid bag is empty.
  Bag checked(Bag extent, uint32_t feature, const Layout::Table& table, uint32_t bag) const {
    if (extent.place == kNowhere) layout.fault.raise(), extent.length = 0;
    return {extent.start, extent.length, layout.place(feature, table, bag, granule)};
  }

  bool has_long_bag(SubGroup group, uint32_t from, uint32_t to) const {
    bool found = false;
#pragma unroll 1
    for (uint32_t bag = from + group.lane; bag < to; bag += kLanes)
      found |= extent(bag).length > kLongBag;
    return group.vote(found);
  }

  struct Loaded {
    int64_t id = kPrunedId;
    float weight = 0;
  };

  Loaded load_id(uint32_t at, bool inside) const {
    if (!inside) return {};
    return {layout.features.ids.signed_value(at), sample_weights ? sample_weights[at] : 1};
  }

  Term term(const Reader& reader, Loaded loaded) const {
    const uint32_t row = layout.row(loaded.id, reader.table, reader.row_size);
    return {row, row == kNowhere ? 0 : loaded.weight};
  }

  // The pieces of the terms that lanes `first`, `first + step` and so on hold.
  auto load_pieces(SubGroup group, const Reader& reader, Term own, uint32_t first,
                   uint32_t step) const {
    const bool inside = reader.piece * kElements < reader.table.width;
    return tabulate<kBatch>([&](uint32_t i) {
      const uint32_t row = group.from_lane(first + i * step, own.row);
      return inside && row != kNowhere
                 ? Format::load(reader.rows + uint64_t(row) * reader.row_bytes, reader.piece)
                 : Piece{};
    });
  }

  float weight_from(SubGroup group, Term own, uint32_t lane) const {
    return sample_weights ? group.from_lane(lane, own.weight) : 1;
  }

  void copy_rows(SubGroup group, const Reader& reader, Bag own, uint32_t count) const {
    const Term only = term(reader, load_id(own.start, own.length));
    const uint32_t teams = reader.team.count;
#pragma unroll 1
    for (uint32_t done = 0; done < count; done += kBatch * teams) {
      const uint32_t first = done + reader.team.index;
      const auto pieces = load_pieces(group, reader, only, first, teams);
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        Sum sum{};
        format.add(sum, pieces[i], weight_from(group, only, first + i * teams));
        store(reader, group.from_lane(first + i * teams, own.place), Format::values(sum));
      }
    }
  }

  void pool_bags(SubGroup group, const Reader& reader, Bag own, uint32_t count) const {
#pragma unroll 1
    for (uint32_t done = 0; done < count; done += reader.team.count) {
      const Bag bag = group.from_lane(done + reader.team.index, own);
      store(reader, bag.place, pooled(sum_rows(group, reader, bag.start, bag.length), bag));
    }
  }

  // Every member finds the same long bags, so all reach the barriers.
  void pool_long_bags(const WorkGroup& group, Scratch* scratch, const Reader& reader,
                      uint32_t feature, uint32_t from, uint32_t to) const {
    const RowTeams& team = reader.team;
    const ElementSums add;
#pragma unroll 1
    for (; from < to; from += kLanes) {
      const uint32_t number = from + group.lane;
      const Bag own = number < to ? checked(extent(number), feature, reader.table, number) : Bag{};
#pragma unroll 1
      for (uint32_t left = group.vote(own.length > kLongBag); left; left &= left - 1) {
        const Bag bag = group.from_lane(__builtin_ctz(left), own);
        const uint32_t share = ((bag.length - 1) >> __builtin_ctz(group.kMembers * team.count)) + 1;
        const uint32_t skipped =
            std::min((group.member * team.count + team.index) * share, bag.length);
        const Values part =
            sum_rows(group, reader, bag.start + skipped, std::min(share, bag.length - skipped));
        Values values = scratch[group.member * kLanes + group.lane] =
            group.combine(part, team.size, kLanes, add);
        sycl::group_barrier(group.all);
        if (group.member == 0 && team.index == 0) {
#pragma unroll 1
          for (uint32_t member = 1; member < group.kMembers; ++member)
            values = add(values, scratch[member * kLanes + group.lane]);
          store(reader, bag.place, pooled(values, bag));
        }
        sycl::group_barrier(group.all);
      }
    }
  }

  Values sum_rows(SubGroup group, const Reader& reader, uint32_t start, uint32_t length) const {
    const RowTeams& team = reader.team;
    Loaded next = load_id(start + team.lane, team.lane < length);
    const uint32_t longest = group.combine(length, team.size, kLanes, sycl::maximum<>());
    Sum sum{};
#pragma unroll 1
    for (uint32_t done = 0; done < longest; done += team.size) {
      const Term own = term(reader, next);
      const uint32_t ahead = done + team.size + team.lane;
      next = load_id(start + ahead, ahead < length);
      const uint32_t first = group.lane - team.lane, steps = std::min(team.size, longest - done);
#pragma unroll 1
      for (uint32_t step = 0; step < steps; step += kBatch) {
        const auto pieces = load_pieces(group, reader, own, first + step, 1);
#pragma unroll
        for (uint32_t i = 0; i < kBatch; ++i)
          format.add(sum, pieces[i], weight_from(group, own, first + step + i));
      }
    }
    return Format::values(sum);
  }

  Values pooled(const Values& sums, Bag bag) const {
    if (layout.pooling != kernels::Pooling::kMean) return sums;
    return tabulate<kElements>([&](uint32_t i) { return sums[i] / std::max(bag.length, 1u); });
  }

  void store(const Reader& reader, uint32_t place, const Values& values) const {
    const uint32_t column = reader.piece * kElements;
    if (place == kNowhere || column >= reader.table.width) return;
    if (place % kElements == 0 && column + kElements <= reader.table.width)
      result.store(place + column, values);
    else
      result.store_some(place + column, values, reader.table.width - column);
  }
};

// `formats` is null for training, whose widths are multiples of four and whose rows are packed.
template <class Format>
void pool(const Stream& stream, const kernels::Lookup& lookup, Format format,
          const kernels::RowFormats* formats = nullptr, kernels::SparseType type = {}) {
  using Kernel = Pool<Format>;
  constexpr uint32_t kIdsForTeam = 64;  // enough to pay for finding the table
  const Layout layout(stream, lookup);
  const uint32_t ids = layout.features.id_count,
                 bags = layout.pooled() ? layout.features.bag_count : ids;
  if (bags == 0) return;

  const uint32_t mean_width = layout.pooled() ? lookup.width / layout.features.count : lookup.width;
  const uint32_t pieces = std::max(divide_up(mean_width, Format::kElements), 1u),
                 slices = divide_up(pieces, kLanes);
  const uint32_t teams = kLanes / std::bit_ceil(std::clamp(pieces, Kernel::kBatch, kLanes));
  const uint32_t to_fill_device = uint64_t(bags) * slices / (stream.limits.resident_items / kLanes);
  const uint32_t wanted = std::min(teams * kIdsForTeam / std::max(ids / bags, 1u), to_fill_device);
  const uint32_t tile = std::bit_floor(std::clamp(wanted, teams, kLanes));
  launch_work_groups(stream, divide_up(bags, tile * WorkGroup::kMembers) * slices,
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
                            .tile = tile,
                            .slices = Divisor(slices)});
}

}  // namespace fbgemm_xpu
