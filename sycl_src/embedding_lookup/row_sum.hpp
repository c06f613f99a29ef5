// One lane's sum over rows of a table. It has `kPieces` pieces of each, a team's size apart.
#pragma once
#include "embedding_lookup/layout.hpp"
#include "primitives/any_floats.hpp"

namespace fbgemm_xpu {

// An id that has been checked. One that names no row has row 0 and weight 0.
struct alignas(8) WeightedRow {
  uint32_t row;
  float weight;
};

// Correctly rounded, from one division for all dividends: the remainder corrects the product.
inline float divide(float dividend, float divisor, float reciprocal) {
  const float estimate = dividend * reciprocal;
  const float rest = sycl::fma(-estimate, divisor, dividend);
  return rest == rest ? sycl::fma(rest, reciprocal, estimate) : estimate;
}

template <class Format>
class RowSum {
 public:
  using Piece = typename Format::Piece;
  static constexpr uint32_t kPieces = 2, kElements = Format::kElements;
  static constexpr uint32_t kBatch = sizeof(Piece) > 8 ? 2 : 4;  // rows that load at once
  static constexpr uint32_t kForLane = kPieces * kElements;
  using Values = std::array<float, kForLane>;

  // It covers the columns from `first_column`.
  RowSum(Format format, const RowTeams& team, uint32_t first_column, uint32_t width)
      : format_(format),
        column_(first_column + team.lane * kElements),
        apart_(team.size * kElements),
        width_(width) {}

  // Each team has its own range of `rows`, and all go on until the last is done.
  void add(SubGroup group, const char* table, uint32_t row_bytes, const WeightedRow* rows,
           uint32_t at, uint32_t end, uint32_t step) {
#pragma unroll 1
    for (; group.vote(at + step < end); at += kBatch * step)
      add_batch<kBatch>(group, table, row_bytes, rows, at, end, step);
    if (group.vote(at < end)) add_batch<1>(group, table, row_bytes, rows, at, end, step);
  }

  Values values() const {
    const auto pieces =
        tabulate<kPieces>([&](uint32_t i) { return Format::values(sums_[i], bias_); });
    return __builtin_bit_cast(Values, pieces);
  }

  void store(const AnyFloats& result, uint32_t place, Values values, uint32_t divisor) const {
    if (divisor > 1) {
      const float reciprocal = 1.f / divisor;
      values =
          tabulate<kForLane>([&](uint32_t i) { return divide(values[i], divisor, reciprocal); });
    }
    const bool whole = (place | width_) % kElements == 0;
#pragma unroll
    for (uint32_t i = 0; i < kPieces; ++i) {
      const uint32_t column = column_ + i * apart_;
      if (column >= width_) return;
      const auto own = tabulate<kElements>([&](uint32_t j) { return values[i * kElements + j]; });
      whole ? result.store(place + column, own)
            : result.store_some(place + column, own, width_ - column);
    }
  }

 private:
  struct Loaded {
    std::array<Piece, kPieces> pieces;
    uint32_t header;
    float weight;
  };

  // Without a branch, so that the loads overlap: those past the end repeat one, with no weight.
  template <uint32_t kCount>
  void add_batch(SubGroup group, const char* table, uint32_t row_bytes, const WeightedRow* rows,
                 uint32_t at, uint32_t end, uint32_t step) {
    const auto loaded = tabulate<kCount>([&](uint32_t i) {
      const bool inside = at + i * step < end;
      const WeightedRow term = rows[std::min(at + i * step, std::max(end, 1u) - 1)];
      const char* const row = table + uint64_t(term.row) * row_bytes;
      const auto piece = [&](uint32_t number) {
        const uint32_t bytes =
            std::min(column_ + number * apart_, width_ - 1) / kElements * sizeof(Piece);
        return *reinterpret_cast<const Piece*>(row + Format::kHeaderBytes + bytes);
      };
      return Loaded{tabulate<kPieces>(piece),
                    Format::kHeaderBytes ? *reinterpret_cast<const uint32_t*>(row) : 0,
                    inside ? term.weight : 0};
    });
    // Or a compiler may save registers by loading each row only when it is added. Wide pieces
    // gain more from those registers.
    if (kCount > 1 && sizeof(Piece) <= 4) sycl::group_barrier(group.lanes);
#pragma unroll
    for (const Loaded& row : loaded) {
      const float factor = Format::begin(row.header, row.weight, bias_);
#pragma unroll
      for (uint32_t i = 0; i < kPieces; ++i) format_.add(sums_[i], row.pieces[i], factor);
    }
  }

  Format format_;
  uint32_t column_, apart_, width_;
  std::array<typename Format::Sum, kPieces> sums_{};
  float bias_ = 0;
};

}  // namespace fbgemm_xpu
