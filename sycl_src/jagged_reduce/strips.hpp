// Reductions down the columns of each list. A team of 1 to 256 work-items owns a *strip*: a few
// neighbouring units of all rows of one list. They lie across the strip and then down it, so that
// any width fills them. Longer lists get larger teams, which keeps a strip in the cache.
#pragma once
#include <bit>

#include "jagged_reduce/kernels.hpp"
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "primitives/lists.hpp"
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

struct JaggedRows : Lists {
  uint32_t width;  // in units
  Fault fault;

  JaggedRows(const Stream& stream, const kernels::ListLayout& layout, uint32_t unit_elements)
      : Lists(layout.offsets, layout.rows, layout.max_length),
        width(layout.heads * layout.head_width / unit_elements),
        fault(stream.fault) {}
};

// One work-item's part of a strip. `row` counts from the start of the list.
template <class T, class Unit>
struct Strip {
  using Values = Widened<T, Unit>;
  static constexpr uint32_t kBatch = sizeof(Unit) > 8 ? 4 : 8;

  WorkGroup group;
  Values* scratch;
  uint32_t list, column, width, across, team;
  uint32_t first_row, step;
  Lists::Extent extent;  // empty past the last column

  uint32_t at(uint32_t row) const { return (extent.start + row) * width + column; }

  void fold(auto load, auto neutral, auto add) const {
    fold_in_batches<kBatch>(first_row, extent.kept, step, load, neutral, add);
  }

  // Over the work-items that share this one's column.
  Values combine(Values values, auto operation) const {
    const auto both = [&](const Values& one, const Values& other) {
      return tabulate<sizeof(Unit) / sizeof(T)>(
          [&](uint32_t i) { return operation(one[i], other[i]); });
    };
    values = group.combine(values, across, std::min(team, kLanes), both);
    if (team <= kLanes) return values;
    const uint32_t members = team / kLanes, place = group.lane & (across - 1),
                   first = group.member & -members;
    if (group.lane == place) scratch[group.member * across + place] = values;
    sycl::group_barrier(group.all);
    values = scratch[first * across + place];
#pragma unroll 1
    for (uint32_t member = first + 1; member < first + members; ++member)
      values = both(values, scratch[member * across + place]);
    sycl::group_barrier(group.all);
    return values;
  }

  // Stores `finish(load(row))` in the rows that are kept, and zeros in the others.
  void fill(Unit* results, auto load, auto finish) const {
    store_in_batches<kBatch>(first_row, extent.kept, step, load,
                             [&](uint32_t row, auto loaded) { results[at(row)] = finish(loaded); });
#pragma unroll 1
    for (uint32_t row = extent.kept + first_row; row < extent.length; row += step)
      results[at(row)] = Unit{};
  }
};

// Runs `body(Strip)`. `Body` reads `kReads` jagged tensors. If it has `results`, those are jagged
// too.
template <class T, class Unit, class Body>
struct EachStrip {
  using Scratch = Widened<T, Unit>;

  Body body;
  JaggedRows rows;
  Divisor strips;  // in a list
  uint32_t across_bits, team_bits, sub_groups;

  void operator()(WorkGroup group, Scratch* scratch) const {
    const uint32_t across = 1 << across_bits, team = 1 << team_bits;
    const uint32_t in_group = group.item(), item = in_group & (team - 1);
    const auto [list, strip] =
        strips.divide(group.index * (kGroupSize >> team_bits) + (in_group >> team_bits));
    const uint32_t column = list < rows.count ? strip * across + (item & (across - 1)) : rows.width;
    const Lists::Extent extent = rows.extent(list, rows.fault);
    if constexpr (requires { body.results; })
      rows.clear_unlisted(group.index * group.kMembers + group.member, group.lane, sub_groups,
                          rows.width, body.results);
    body(Strip<T, Unit>{group, scratch, list, column, rows.width, across, team, item >> across_bits,
                        team >> across_bits, column < rows.width ? extent : Lists::Extent{}});
  }
};

template <class T, class Unit, class Body>
void for_each_strip(const Stream& stream, const kernels::ListLayout& layout, const Body& body) {
  constexpr uint32_t kLine = std::min<uint32_t>(128 / sizeof(Unit), kLanes),
                     kSector = 32 / sizeof(Unit);
  // A work-item's rows: on average, on average if the device has room, and in the longest list.
  constexpr uint32_t kRows = 8 / Body::kReads, kFewRows = 2, kMostRows = 64;

  const JaggedRows rows(stream, layout, sizeof(Unit) / sizeof(T));
  const uint32_t lists = std::max(rows.count, 1u),
                 longest = std::min(rows.max_length, rows.entries);
  const uint32_t mean = std::min(rows.entries / lists, longest);
  uint32_t across = std::min(std::bit_ceil(rows.width), kLanes), down = 1;
  const auto teams = [&] { return lists * divide_up(rows.width, across); };
  for (;; down *= 2) {
    const bool is_idle = uint64_t(teams()) * across * down < stream.limits.resident_items / 2;
    if (mean / down <= (is_idle ? kFewRows : kRows) &&
        (longest / down <= kMostRows || across * down >= kLanes))
      break;
    // Strips narrow to a cache line before teams grow, and further only for the largest team.
    const bool is_largest = across * down == kGroupSize;
    if (is_largest && across <= (is_idle ? 1 : kSector)) break;
    if (is_largest || across > kLine) across /= 2;
  }
  const uint32_t team = across * down, groups = divide_up(teams(), kGroupSize / team);
  launch_work_groups(
      stream, groups,
      EachStrip<T, Unit, Body>{body, rows, Divisor(divide_up(rows.width, across)),
                               uint32_t(std::countr_zero(across)), uint32_t(std::countr_zero(team)),
                               groups * WorkGroup::kMembers});
}

}  // namespace fbgemm_xpu
