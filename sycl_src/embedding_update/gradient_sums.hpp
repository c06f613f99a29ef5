// Sums the terms of a row's gradient, in an order that depends only on the input.
//
// The sorted uses are cut into chunks. A row's owner adds the terms in the chunk where they begin.
// For any that go on, earlier launches have left partial sums: one for the chunk's first row, if it
// continues from the chunk before. Each further launch folds 32 of those into the first, so a row
// that has millions of terms costs its owner about a hundred.
#pragma once
#include <bit>

#include "embedding_update/uses.hpp"
#include "primitives/any_floats.hpp"
#include "primitives/divisor.hpp"

namespace fbgemm_xpu {

// A lane's part of a row: `kQuads` quads, a team's size apart. Wider rows have several slices.
struct Slice {
  static constexpr uint32_t kQuads = 2, kWidth = 4 * kQuads * kLanes;

  std::array<uint32_t, kQuads> columns;  // those past the row repeat its last quad
  uint32_t inside;                       // how many are not

  Slice(const RowTeams& team, uint32_t first_column, uint32_t width) : inside(0) {
    columns = tabulate<kQuads>([&](uint32_t i) {
      const uint32_t column = first_column + 4 * (i * team.size + team.lane);
      inside += column < width;
      return std::min(column, width - 4);
    });
  }

  static RowTeams teams(SubGroup group, uint32_t width) {
    return {group, divide_up(width, 4 * kQuads)};
  }
};

struct GradientSums {
  static constexpr uint32_t kFoldBits = 5;
  using Sums = std::array<Floats4, Slice::kQuads>;

  const Keyed* uses;
  const Term* terms;
  uint32_t count;
  AnyFloats grad;
  uint32_t grad_size;
  float* partials;                           // `max_width` for each chunk but the first
  uint32_t max_width, chunk_bits, top_bits;  // the last launch spans 2^top_bits chunks

  // Of the uses after `begin` and before `end`, which are all of one row. Most rows have none.
  Sums after_first(const Slice& slice, uint32_t width, uint32_t begin, uint32_t end) const {
    constexpr uint32_t kBatch = 2;
    const uint32_t next_chunk = (begin >> chunk_bits) + 1;
    Sums sums{};
    if (end - begin == 1) return sums;

    add_terms<kBatch>(sums, slice, width, begin + 1, std::min(end, next_chunk << chunk_bits), 1);
    const auto span = [&](uint32_t chunk) {
      return 1u << std::min(__builtin_ctz(chunk) / kFoldBits * kFoldBits, top_bits);
    };
    // One at a time: two would spill registers on Intel GPUs.
    add_partials<1>(sums, slice, next_chunk, ((end - 1) >> chunk_bits) + 1, span);
    return sums;
  }

  void add_term(Sums& sums, const Slice& slice, uint32_t width, Term term) const {
    grad.visit([&]<class T>(const T* grads) {
      add<T>(sums, load(grads, slice, width, term), term.scale, true);
    });
  }

  template <uint32_t kBatch>
  std::array<Term, kBatch> load_terms(uint32_t at, uint32_t end, uint32_t step) const {
    const auto values =
        load_batch<kBatch>(at, end, step, [&](uint32_t use) { return uses[use].value; });
    if (terms) return tabulate<kBatch>([&](uint32_t i) { return terms[values[i]]; });
    return tabulate<kBatch>([&](uint32_t i) { return Term{values[i], 1}; });
  }

  template <class T>
  std::array<Quad<T>, Slice::kQuads> load(const T* grads, const Slice& slice, uint32_t width,
                                          Term term) const {
    const uint32_t place = std::min(term.place, grad_size - width);
    return tabulate<Slice::kQuads>([&](uint32_t i) {
      return *reinterpret_cast<const Quad<T>*>(grads + (place + slice.columns[i]));
    });
  }

  // The loads of a batch have no branch: those past the end repeat one.
  template <uint32_t kBatch>
  void add_terms(Sums& sums, const Slice& slice, uint32_t width, uint32_t at, uint32_t end,
                 uint32_t step) const {
    grad.visit([&]<class T>(const T* grads) {
#pragma unroll 1
      for (; at < end; at += kBatch * step) {
        const auto batch = load_terms<kBatch>(at, end, step);
        const auto loaded =
            tabulate<kBatch>([&](uint32_t i) { return load(grads, slice, width, batch[i]); });
#pragma unroll
        for (uint32_t i = 0; i < kBatch; ++i)
          add<T>(sums, loaded[i], batch[i].scale, i == 0 || at + i * step < end);
      }
    });
  }

  template <uint32_t kBatch>
  void add_partials(Sums& sums, const Slice& slice, uint32_t chunk, uint32_t end, auto step) const {
#pragma unroll 1
    while (chunk < end) {
      const auto chunks =
          tabulate<kBatch>([&](uint32_t) { return std::exchange(chunk, chunk + step(chunk)); });
      const auto loaded = tabulate<kBatch>([&](uint32_t i) {
        return tabulate<Slice::kQuads>(
            [&](uint32_t j) { return partial(std::min(chunks[i], end - 1), slice.columns[j]); });
      });
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i)
        add<float>(sums, loaded[i], 1, i == 0 || chunks[i] < end);
    }
  }

  Bytes16& partial(uint32_t chunk, uint32_t column) const {
    return *reinterpret_cast<Bytes16*>(partials + uint64_t(chunk - 1) * max_width + column);
  }

  template <class T>
  static void add(Sums& sums, const auto& quads, float scale, bool counts) {
    sums = tabulate<Slice::kQuads>([&](uint32_t i) {
      const Floats4 values = widen<T>(quads[i]);
      return tabulate<4>([&](uint32_t j) {
        return counts ? sycl::fma(values[j], scale, sums[i][j]) : sums[i][j];
      });
    });
  }
};

// A sub-group leaves one slice of the partial sum of 2^span_bits chunks, for a few such spans in
// turn. Its teams take the terms in turn.
struct SumChunks {
  static constexpr uint32_t kBatch = 4, kSubGroups = 4;
  GradientSums sums;
  Tables tables;
  uint32_t span_bits, spans, for_group;
  Divisor slices;

  void operator()(SubGroup group) const {
    const auto [number, slice] = slices.divide(group.index);
    const uint32_t first = 1 + number * for_group, own = first + group.lane;
    const uint32_t begin = std::min(own, std::min(first + for_group - 1, spans))
                           << span_bits << sums.chunk_bits;
    const uint32_t key = sums.uses[begin].key, before = sums.uses[begin - 1].key;
#pragma unroll 1
    for (uint32_t due =
             group.vote(group.lane < for_group && own <= spans && key == before && key != 0);
         due; due &= due - 1) {
      const uint32_t lane = __builtin_ctz(due);
      sum(group, (first + lane) << span_bits, group.from_lane(lane, key), slice * Slice::kWidth);
    }
  }

  void sum(SubGroup group, uint32_t chunk, uint32_t key, uint32_t column) const {
    const uint32_t begin = chunk << sums.chunk_bits;
    const uint32_t limit =
        std::min<uint64_t>(begin + (uint64_t(1) << (span_bits + sums.chunk_bits)), sums.count);
    const uint32_t end = search_together(group, begin + 1, limit,
                                         [&](uint32_t at) { return sums.uses[at].key == key; });
    const uint32_t width = tables.memory[tables.find(group, key)].width;
    if (column >= width) return;
    const RowTeams team = Slice::teams(group, width);
    const Slice slice(team, column, width);
    GradientSums::Sums own{};
    if (span_bits == 0) {
      sums.add_terms<kBatch>(own, slice, width, begin + team.index, end, team.count);
    } else {
      const uint32_t apart = 1 << (span_bits - GradientSums::kFoldBits);
      sums.add_partials<kBatch>(own, slice, chunk + team.index * apart,
                                ((end - 1) >> sums.chunk_bits) + 1,
                                [&](uint32_t) { return team.count * apart; });
    }
    sycl::group_barrier(group.lanes);  // the result replaces the first of those partial sums
    own = group.combine(own, team.size, kLanes, [](const auto& one, const auto& other) {
      return tabulate<Slice::kQuads>([&](uint32_t i) { return ElementSums{}(one[i], other[i]); });
    });
#pragma unroll
    for (uint32_t i = 0; i < Slice::kQuads; ++i)
      if (team.index == 0 && i < slice.inside)
        sums.partial(chunk, slice.columns[i]) = __builtin_bit_cast(Bytes16, own[i]);
  }
};

inline GradientSums sum_chunks(const Stream& stream, const kernels::Lookup& lookup,
                               const Tables& tables, const SortedUses& sorted) {
  constexpr uint32_t kMostForOwner = 64;
  constexpr uint32_t kMostForGroup = 2;
  const Divisor slices(divide_up(lookup.max_width, Slice::kWidth));
  // Wider rows have longer chunks, which keeps the partial sums within 16 bytes for each id. Rows
  // of many slices get twice that, because their owner adds each term several times.
  const uint32_t floats_for_id = slices.value() > 2 ? 8 : 4;
  const uint32_t chunk_bits =
      std::bit_width(std::max(lookup.max_width / floats_for_id, kLanes) - 1);
  const uint32_t last_chunk = (sorted.uses.size - 1) >> chunk_bits;
  const Buffer partials = stream.workspace->scratch(int64_t(last_chunk) * lookup.max_width / 2, 8);
  GradientSums sums{sorted.uses.as<Keyed>(), sorted.terms,       sorted.uses.size,
                    lookup.result,           lookup.result.size, partials.as<float>(),
                    lookup.max_width,        chunk_bits,         0};
  for (;; sums.top_bits += GradientSums::kFoldBits) {
    // Most spans have nothing to sum, so a sub-group looks at several if the device stays full.
    const uint32_t spans = last_chunk >> sums.top_bits;
    const uint32_t for_group =
        std::clamp(spans / (stream.limits.resident_items / kLanes), 1u, kMostForGroup);
    launch(stream, divide_up(spans, for_group) * slices.value(),
           SumChunks{sums, tables, sums.top_bits, spans, for_group, slices});
    if (spans <= kMostForOwner) return sums;
  }
}

}  // namespace fbgemm_xpu
