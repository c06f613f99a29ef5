// The family's kernels, as its operators see them.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// FBGEMM's numbers for them.
enum SparseType : int64_t { kFp32, kFp16, kInt8, kInt4, kInt2, kBf16, kFp8 };

// A row has `width` codes of `bits` each, the first in the lowest bits, and two parameters.
struct RowFormat {
  enum Codes { kIntegers, kFp8Forward, kFp8Backward };

  Codes codes;
  uint32_t bits;
  uint32_t parameter_bytes;  // each is a float or a half
  bool parameters_last = true;
  uint32_t width = 0, row_bytes = 0;
};

void quantize_rows(const Stream& stream, const RowFormat& format, Buffer values, Buffer rows);
void dequantize_rows(const Stream& stream, const RowFormat& format, Buffer rows, Buffer values);

// A float of 8 bits, with subnormals, but no infinity or NaN.
struct Fp8Format {
  uint32_t exponent_bits, exponent_bias;
  float largest = 0;  // larger magnitudes saturate
};

void to_fp8(const Stream& stream, Fp8Format format, Buffer values, Buffer codes);
void from_fp8(const Stream& stream, Fp8Format format, Buffer codes, Buffer values);

// Rounds ties away from zero.
void to_bfloat16(const Stream& stream, Buffer values, Buffer rounded);
void from_bfloat16(const Stream& stream, Buffer rounded, Buffer values);

}  // namespace fbgemm_xpu::kernels
