// Prefix sums of integers, in which no work-group waits for another.
//
// A work-group owns a chunk of a row. It first needs the sum of all before that chunk:
//  - In a short row it adds those terms up itself, so one launch is enough.
//  - Otherwise a first launch leaves each chunk's total. It reads backwards, so that the second
//    finds the terms that it reads first still in the cache.
//
// A `Row` describes one scan, and must not store where terms are read:
//   uint32_t size;
//   Sum term(uint32_t index) const;  // free of branches, so that loads overlap
//   void store(uint32_t index, Sum before, Sum term) const;
// `Rows` are scanned side by side:
//   uint32_t count() const, longest() const;
//   void with_row(uint32_t row, auto body) const;  // calls body(Row)
#pragma once
#include <algorithm>
#include <array>
#include <type_traits>

#include "primitives/divisor.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

template <class Row>
struct OneRow {
  Row row;

  uint32_t count() const { return 1; }
  uint32_t longest() const { return row.size; }
  void with_row(uint32_t, auto body) const { body(row); }
};

// Two scans for the launches of one.
template <class First, class Second>
struct TwoRows {
  First first;
  Second second;

  uint32_t count() const { return second.size ? 2 : 1; }
  uint32_t longest() const { return std::max(first.size, second.size); }
  void with_row(uint32_t row, auto body) const { row ? body(second) : body(first); }
};

template <class Sum, class Rows, class Team>
struct Scan {
  static constexpr uint32_t kPerLane = 8, kTile = Team::kMembers * kLanes * kPerLane;
  using Terms = std::array<Sum, kPerLane>;

  Rows rows;
  Sum* totals;  // of each chunk; null for short rows
  uint32_t chunk_size;
  Divisor chunks;  // in each row
  bool totals_only;

  void operator()(Team team) const {
    const auto [row_number, chunk] = chunks.divide(team.index);
    rows.with_row(row_number, [&, chunk = chunk](const auto& row) {
      const uint32_t from = chunk * chunk_size, to = std::min(row.size, from + chunk_size);
      if (from >= to) return;
      const auto term = [&](uint32_t index) { return row.term(index); };
      if (totals_only) {
        const Sum total = add_up(team, from, to, term);
        if (team.member == 0 && team.lane == 0) totals[team.index] = total;
        return;
      }

      Terms next = load(team, from, to, term);
      const auto earlier_total = [&](uint32_t index) { return totals[team.index - chunk + index]; };
      Sum carry = chunk == 0 ? 0
                  : totals   ? add_up(team, 0, chunk, earlier_total)
                             : add_up(team, 0, from, term);
#pragma unroll 1
      for (uint32_t at = from; at < to; at += kTile) {
        const Terms terms = next;
        if (at + kTile < to) next = load(team, at + kTile, to, term);
        carry += store_tile(team, row, terms, at, to, carry);
      }
    });
  }

  // A member owns consecutive terms of a tile, and its lanes take them in turn.
  static uint32_t first_own(Team team, uint32_t tile_start) {
    return tile_start + team.member * kLanes * kPerLane + team.lane;
  }

  static Terms load(Team team, uint32_t tile_start, uint32_t to, auto term) {
    const uint32_t first = first_own(team, tile_start);
    Terms terms;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      terms[i] = term(std::min(first + i * kLanes, to - 1)) & -Sum(first + i * kLanes < to);
    return terms;
  }

  static Sum lane_total(const Terms& terms) {
    Sum total = 0;
#pragma unroll
    for (const Sum term : terms) total += term;
    return total;
  }

  static Sum add_up(Team team, uint32_t from, uint32_t to, auto term) {
    Sum total = 0;
#pragma unroll 1
    for (uint32_t tile = divide_up(to - from, kTile); tile-- > 0;)
      total += lane_total(load(team, from + tile * kTile, to, term));
    return team.over_members(team.sum(total)).total;
  }

  // Returns the tile's total.
  static Sum store_tile(Team team, const auto& row, const Terms& terms, uint32_t tile_start,
                        uint32_t to, Sum carry) {
    const auto [before_member, total] = team.over_members(team.sum(lane_total(terms)));
    const uint32_t first = first_own(team, tile_start);
    carry += before_member;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) {
      const Sum running = team.running_sum(terms[i]);
      if (first + i * kLanes < to)
        row.store(first + i * kLanes, carry + running - terms[i], terms[i]);
      carry += team.from_lane(kLanes - 1, running);
    }
    return total;
  }
};

template <class Sum = uint32_t, class Rows>
void scan(const Stream& stream, const Rows& rows) {
  using Kernel = Scan<Sum, Rows, WorkGroup>;
  constexpr uint32_t kShortRow = 16384;  // reading this many terms again costs less than a launch
  constexpr uint32_t kMinTotalled = 4096;

  const uint32_t count = rows.count(), size = rows.longest();
  if (count == 0 || size == 0) return;
  const uint32_t half_device = stream.limits.resident_items / (WorkGroup::kMembers * kLanes) / 2;
  const uint32_t share = std::max(divide_up(size, divide_up(half_device, count)),
                                  size <= kShortRow ? 1 : kMinTotalled);
  const uint32_t chunk_size = divide_up(share, Kernel::kTile) * Kernel::kTile,
                 chunks = divide_up(size, chunk_size);
  Kernel kernel{rows, nullptr, chunk_size, Divisor(chunks), false};
  if (size > kShortRow && chunks > 1) {
    kernel.totals = stream.workspace->scratch(count * chunks, sizeof(Sum)).template as<Sum>();
    kernel.totals_only = true;
    launch_work_groups(stream, count * chunks, kernel);
    kernel.totals_only = false;
  }
  launch_work_groups(stream, count * chunks, kernel);
}

// The same for rows that would leave most of a work-group idle: each gets one sub-group.
template <class Sum, class Rows>
void scan_short_rows(const Stream& stream, const Rows& rows) {
  launch(stream, rows.count(),
         Scan<Sum, Rows, SubGroup>{rows, nullptr, rows.longest(), Divisor(1), false});
}

}  // namespace fbgemm_xpu
