// The rows of a tensor, for `scan`.
#pragma once
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

template <class T>
struct TensorRows {
  using Sum = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

  struct Row {
    uint32_t size, last_term;
    const T* terms;
    T* sums;
    Sum own_term_mask;

    // A row that ends with its total has one sum more than terms. That sum uses no term of its own.
    Sum term(uint32_t index) const { return terms[std::min(index, last_term)]; }
    void store(uint32_t index, Sum before, Sum term) const {
      sums[index] = before + (term & own_term_mask);
    }
  };

  const T* terms;
  T* sums;
  uint32_t rows, terms_in_row, sums_in_row;
  bool inclusive;

  uint32_t count() const { return rows; }
  uint32_t longest() const { return sums_in_row; }

  void with_row(uint32_t row, auto body) const {
    T* const own_sums = sums + row * sums_in_row;
    const bool empty = terms_in_row == 0;  // then any memory will do
    body(Row{sums_in_row, terms_in_row - !empty, empty ? own_sums : terms + row * terms_in_row,
             own_sums, -Sum(inclusive)});
  }
};

}  // namespace fbgemm_xpu
