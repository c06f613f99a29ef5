// The arguments by which FBGEMM names a number format.
#pragma once
#include "quantize/kernels.hpp"
#include "runtime/call.hpp"

namespace fbgemm_xpu {

inline ScalarType output_dtype(const Call& call, int64_t type) {
  using enum ScalarType;
  using kernels::kBf16, kernels::kFp16, kernels::kFp32;
  call.expect(type == kFp32 || type == kFp16 || type == kBf16,
              "output_dtype to be 0 (FP32), 1 (FP16) or 5 (BF16), got ", type);
  return type == kFp32 ? Float : type == kFp16 ? Half : BFloat16;
}

inline kernels::Fp8Format fp8(const Call& call, int64_t bits, int64_t bias, double largest = 0) {
  call.expect(bits >= 1 && bits <= 7, "ebits to be 1 to 7, got ", bits);
  call.expect(bias >= 1 && bias <= 127, "exponent_bias to be 1 to 127, got ", bias);
  call.expect(largest >= 0, "max_pos to be at least 0, got ", largest);
  return {uint32_t(bits), uint32_t(bias), float(largest)};
}

}  // namespace fbgemm_xpu
