// The family's kernels, as its operators see them.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

inline constexpr uint32_t kMaxJaggedDimensions = 5;

// Padding makes a dense tensor large. Kernels never compare or divide its positions, so those may
// use every bit, as long as its lines and their number keep to the usual limit.
inline constexpr int kDenseSizeBits = 32;

// How jagged values, `[rows][width]`, lie in a dense tensor, `[batch][max_lengths...][width]`.
struct JaggedLayout {
  uint32_t dimensions;
  Buffer offsets[kMaxJaggedDimensions];
  uint32_t max_lengths[kMaxJaggedDimensions];
  uint32_t rows, width;
};

// `padding` has the bits of one element.
void pad(const Stream& stream, const JaggedLayout& layout, Buffer values, uint64_t padding,
         Buffer dense);

// Pads `values * factors` with zeros.
void pad_product(const Stream& stream, const JaggedLayout& layout, Buffer values, Buffer factors,
                 Buffer dense);

// Rows that `dense` has no place for count as zeros, here and in `combine`.
void unpad(const Stream& stream, const JaggedLayout& layout, Buffer dense, Buffer values);

struct Combination {
  Buffer values, dense;
  bool multiply = false;  // rather than add
  Buffer addend = {};     // a further dense tensor
};

void combine(const Stream& stream, const JaggedLayout& layout, const Combination& terms,
             Buffer results);

// `left` is jagged, `[rows][width]`. Rows after `max_length` in a list count as zeros.
struct ListProducts {
  enum Form {
    kDense,       // `right` is `[batch][width][columns]`, and the results are `[rows][columns]`
    kTransposed,  // the same, but `right` is `[batch][columns][width]`
    kJagged,      // `right` is `[rows][columns]`, and the results are `[batch][width][columns]`
  } form;
  Buffer offsets, left, right;
  uint32_t rows, max_length, width, columns;
};

void multiply_lists(const Stream& stream, const ListProducts& products, Buffer results);

// From `[keys][batch]` to `[keys][batch + 1]`. It is a fault if a key's total is under `least`.
void offsets_by_key(const Stream& stream, Buffer lengths, uint32_t keys, uint32_t least,
                    Buffer offsets);

// Whether each place of `[batch][max_length]` is within its list.
void mark_present(const Stream& stream, Buffer lengths, uint32_t max_length, Buffer mask);

}  // namespace fbgemm_xpu::kernels
