// Prefix sums of integers, in which no work-group waits for another.
//
// A work-group owns a chunk of a row. It first needs the sum of all before that chunk:
//  - In a short row it adds those terms up itself, so one launch is enough.
//  - Otherwise a first launch leaves each chunk's total. It reads backwards, so that the second
//    finds the terms that it reads first still in the cache.
//
// A `Row` describes one scan, and must not store where terms are read:
//   uint32_t size;
//   Term term(uint32_t index) const;  // converts to Sum; free of branches, so that loads overlap
//   void store(uint32_t index, Sum before, Term term) const;
// `Rows` are scanned side by side:
//   uint32_t count() const, longest() const;
//   void with_row(uint32_t row, auto body) const;  // calls body(Row)
#pragma once
#include <algorithm>
#include <array>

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
  static constexpr uint32_t kPerLane = 4, kTile = Team::kMembers * kLanes * kPerLane;

  Rows rows;
  Sum* totals;  // of each chunk; null for short rows
  uint32_t teams, chunk_size;
  Divisor chunks;  // in each row
  bool totals_only;

  void operator()(Team team) const {
    const uint32_t own = totals_only ? teams - 1 - team.index : team.index;
    const auto [row_number, chunk] = chunks.divide(own);
    rows.with_row(row_number, [&, chunk = chunk](const auto& row) {
      const uint32_t from = chunk * chunk_size, to = std::min(row.size, from + chunk_size);
      if (from >= to) return;
      const auto term = [&](uint32_t index) { return row.term(index); };
      if (totals_only) {
        const Sum total = add_up(team, from, to, term);
        if (team.member == 0 && team.lane == 0) totals[own] = total;
        return;
      }

      auto next = load(team, from, to, term);
      const auto earlier_total = [&](uint32_t index) { return totals[own - chunk + index]; };
      Sum carry = chunk == 0 ? 0
                  : totals   ? add_up(team, 0, chunk, earlier_total)
                             : add_up(team, 0, from, term);
#pragma unroll 1
      for (uint32_t at = from; at < to; at += kTile) {
        const auto terms = next;
        if (at + kTile < to) next = load(team, at + kTile, to, term);
        carry += store_tile(team, row, terms, at, to, carry);
      }
    });
  }

  // A member owns consecutive terms of a tile, and its lanes take them in turn.
  static uint32_t first_own(Team team, uint32_t tile_start) {
    return tile_start + team.member * kLanes * kPerLane + team.lane;
  }

  static auto load(Team team, uint32_t tile_start, uint32_t to, auto term) {
    std::array<decltype(term(0)), kPerLane> terms;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      terms[i] = term(std::min(first_own(team, tile_start) + i * kLanes, to - 1));
    return terms;
  }

  static Sum lane_total(Team team, const auto& terms, uint32_t tile_start, uint32_t to) {
    Sum total = 0;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i)
      total += Sum(terms[i]) & -Sum(first_own(team, tile_start) + i * kLanes < to);
    return total;
  }

  static Sum add_up(Team team, uint32_t from, uint32_t to, auto term) {
    Sum total = 0;
#pragma unroll 1
    for (uint32_t left = divide_up(to - from, 2 * kTile); left-- > 0;) {
      const uint32_t at = from + left * 2 * kTile;
      const auto one = load(team, at, to, term), other = load(team, at + kTile, to, term);
      total += lane_total(team, one, at, to) + lane_total(team, other, at + kTile, to);
    }
    return team.total(total);
  }

  // Returns the tile's total.
  static Sum store_tile(Team team, const auto& row, const auto& terms, uint32_t tile_start,
                        uint32_t to, Sum carry) {
    const auto [before_member, total] =
        team.over_members(team.sum(lane_total(team, terms, tile_start, to)));
    carry += before_member;
#pragma unroll
    for (uint32_t i = 0; i < kPerLane; ++i) {
      const uint32_t index = first_own(team, tile_start) + i * kLanes;
      const Sum own = Sum(terms[i]), running = team.running_sum(own);
      if (index < to) row.store(index, carry + running - own, terms[i]);
      carry += team.from_lane(kLanes - 1, running);
    }
    return total;
  }
};

template <class Sum = uint32_t, class Rows>
void scan(const Stream& stream, const Rows& rows) {
  using Kernel = Scan<Sum, Rows, WorkGroup>;
  constexpr uint32_t kShortRow = 5 * Kernel::kTile;  // reading this again costs less than a launch
  constexpr uint32_t kMaxWaves = 4;

  const uint32_t count = rows.count(), size = rows.longest();
  if (count == 0 || size == 0) return;
  // Small chunks keep the device busy to the end, but each adds up the totals of all before it.
  const uint32_t to_fill_device = divide_up(stream.limits.resident_items / kGroupSize, count);
  const uint32_t share =
      std::max(std::min(divide_up(size, to_fill_device), 2 * Kernel::kTile),
               to_fill_device == 1 ? size : divide_up(size, kMaxWaves * to_fill_device));
  const uint32_t chunk_size = divide_up(share, Kernel::kTile) * Kernel::kTile,
                 chunks = divide_up(size, chunk_size);
  Kernel kernel{rows, nullptr, count * chunks, chunk_size, Divisor(chunks), false};
  if (size <= kShortRow || chunks == 1) return launch_work_groups(stream, count * chunks, kernel);

  const Buffer totals = stream.workspace->scratch(count * chunks, sizeof(Sum));
  kernel.totals = totals.as<Sum>();
  for (const bool first : {true, false}) {
    kernel.totals_only = first;
    launch_work_groups(stream, count * chunks, kernel);
  }
  stream.workspace->release(totals);
}

// The same for rows that would leave most of a work-group idle: each gets one sub-group.
template <class Sum, class Rows>
void scan_short_rows(const Stream& stream, const Rows& rows) {
  launch(stream, rows.count(),
         Scan<Sum, Rows, SubGroup>{rows, nullptr, rows.count(), rows.longest(), Divisor(1), false});
}

}  // namespace fbgemm_xpu
