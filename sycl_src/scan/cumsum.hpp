// The rows of a tensor, for `scan`. A row that ends with its total has one more sum than terms.
#pragma once
#include "primitives/batches.hpp"
#include "primitives/numbers.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

template <class T>
struct TensorRow {
  using Sum = SumOf<T>;

  uint32_t size, terms_in_row;
  const T* terms;
  T* sums;
  bool inclusive;

  // The total's own term is not used, so any will do.
  Sum term(uint32_t index) const { return terms[std::min(index, terms_in_row - 1)]; }
  void store(uint32_t index, Sum before, Sum term) const {
    sums[index] = before + (inclusive ? term : 0);
  }
};

template <class T>
struct TensorRows {
  TensorRow<T> first;
  uint32_t rows;

  uint32_t count() const { return rows; }
  uint32_t longest() const { return first.size; }

  void with_row(uint32_t number, auto body) const { body(row(number)); }

  TensorRow<T> row(uint32_t number) const {
    TensorRow<T> row = first;
    row.terms += number * row.terms_in_row, row.sums += number * row.size;
    if (row.terms_in_row == 0) row.terms = row.sums, row.terms_in_row = 1;
    return row;
  }
};

// For rows of which several fit a sub-group. It scans across them, and takes off what came before
// each.
template <class T>
struct ScanTinyRows {
  static constexpr uint32_t kSteps = 4;

  TensorRows<T> rows;
  Divisor size;
  uint32_t in_step;  // rows

  void operator()(SubGroup group) const {
    const auto [own, index] = size.divide(group.lane);
    const uint32_t first = group.index * kSteps * in_step + own;
    const auto terms = load_batch<kSteps>(first, rows.count(), in_step,
                                          [&](uint32_t row) { return rows.row(row).term(index); });
#pragma unroll
    for (uint32_t i = 0; i < kSteps; ++i) {
      const SumOf<T> before = group.running_sum(terms[i]) - terms[i],
                     before_row = group.from_lane(group.lane - index, before);
      if (own < in_step && first + i * in_step < rows.count())
        rows.row(first + i * in_step).store(index, before - before_row, terms[i]);
    }
  }
};

// One aligned row, with several elements for a term. The last term also scans what is left over.
template <class T>
struct WideRow {
  static constexpr uint32_t kRun = sizeof(Bytes16) / sizeof(T);
  using Elements = std::array<T, kRun>;

  struct Run {
    Bytes16 unit;

    explicit operator T() const {
      T total = 0;
#pragma unroll
      for (const T element : __builtin_bit_cast(Elements, unit)) total += element;
      return total;
    }
  };

  uint32_t size;
  TensorRow<T> row;

  Run term(uint32_t index) const { return {reinterpret_cast<const Bytes16*>(row.terms)[index]}; }

  void store(uint32_t index, T before, Run run) const {
    auto elements = __builtin_bit_cast(Elements, run.unit);
#pragma unroll
    for (T& element : elements) {
      before += element;
      element = row.inclusive ? before : before - element;
    }
    reinterpret_cast<Bytes16*>(row.sums)[index] = __builtin_bit_cast(Bytes16, elements);
    if (index + 1 < size) return;
#pragma unroll 1
    for (uint32_t at = size * kRun; at < row.size; before += row.term(at++))
      row.store(at, before, row.term(at));
  }
};

}  // namespace fbgemm_xpu
