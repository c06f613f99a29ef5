// One lane's sum over rows of a table. It has `kPieces` pieces of each, a team's size apart.
#pragma once
#include "embedding_lookup/stage.hpp"
#include "primitives/any_floats.hpp"

namespace fbgemm_xpu {

// A feature's table, and its columns in the result.
struct RowTable {
  uint64_t start;  // in bytes
  uint32_t row_count, row_bytes, column, width;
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

  struct Loaded {
    std::array<Piece, kPieces> pieces;
    uint32_t header;
  };

  // It covers the columns from `first_column`.
  RowSum(Format format, const RowTeams& team, uint32_t first_column, const char* storage,
         const RowTable& table)
      : format_(format),
        first_row_(storage + table.start),
        row_bytes_(table.row_bytes),
        column_(first_column + team.lane * kElements),
        apart_(team.size * kElements),
        width_(table.width),
        has_rows_(table.row_count) {
    pieces_ = tabulate<kPieces>([&](uint32_t i) {
      return first_row_ + Format::kHeaderBytes +
             std::min(column_ + i * apart_, width_ - 1) / kElements * sizeof(Piece);
    });
  }

  Loaded load(uint32_t row) const {
    const uint64_t before = uint64_t(row) * row_bytes_;
    const auto piece = [&](uint32_t i) {
      return *reinterpret_cast<const Piece*>(pieces_[i] + before);
    };
    return {tabulate<kPieces>(piece),
            Format::kHeaderBytes ? *reinterpret_cast<const uint32_t*>(first_row_ + before) : 0};
  }

  void add(const Loaded& row, float weight) {
    const float factor = Format::begin(row.header, weight, bias_);
#pragma unroll
    for (uint32_t i = 0; i < kPieces; ++i) format_.add(sums_[i], row.pieces[i], factor);
  }

  // Each team has its own range of ids, and all go on until the last is done.
  void add(SubGroup group, const StagedIds& ids, uint32_t at, uint32_t end) {
    if (!has_rows_) return;
#pragma unroll 1
    for (; group.vote(at < end); at += kBatch) {
      const auto loaded =
          tabulate<kBatch>([&](uint32_t i) { return load(ids.before(end, at + i).row); });
      // With the weights read after this, no compiler adds a row before it has asked for the next.
      sycl::group_barrier(group.lanes);
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) add(loaded[i], ids.before(end, at + i).weight);
    }
  }

  // The sum then starts again from zero.
  Values take() {
    const auto pieces =
        tabulate<kPieces>([&](uint32_t i) { return format_.values(sums_[i], bias_); });
    sums_ = {}, bias_ = 0;
    return __builtin_bit_cast(Values, pieces);
  }

  void store(const AnyFloats& result, uint32_t place, Values values, uint32_t divisor) const {
    if (place == kNowhere) return;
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
            : result.store_some(place + column, place + width_, own);
    }
  }

 private:
  Format format_;
  const char* first_row_;
  std::array<const char*, kPieces> pieces_;  // of that row
  uint32_t row_bytes_, column_, apart_, width_;
  bool has_rows_;
  std::array<typename Format::Sum, kPieces> sums_{};
  float bias_ = 0;
};

}  // namespace fbgemm_xpu
