// The rows of a tensor, for `scan`. A row that ends with its total has one more sum than terms.
#pragma once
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

  void with_row(uint32_t number, auto body) const {
    TensorRow<T> row = first;
    row.terms += number * row.terms_in_row, row.sums += number * row.size;
    if (row.terms_in_row == 0) row.terms = row.sums, row.terms_in_row = 1;
    body(row);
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
