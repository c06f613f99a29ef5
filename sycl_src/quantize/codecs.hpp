// The arithmetic of each format. It rounds where FBGEMM's CUDA kernels do, so that the bytes agree.
//
// A codec for rows has `bits`, and `Row fit(float lowest, float highest) const`. A `Row` has the
// two `parameters` to store, and `uint32_t encode(float) const`, which gives the code plus `kZero`.
#pragma once
#include "primitives/numbers.hpp"
#include "quantize/kernels.hpp"

namespace fbgemm_xpu {

inline constexpr float kTinyRange = 1e-20f;

inline uint32_t bits_of(float value) { return sycl::bit_cast<uint32_t>(value); }
inline float power_of_two(uint32_t biased_exponent) {
  return sycl::bit_cast<float>(biased_exponent << 23);
}

struct Fp8 : kernels::Fp8Format {
  uint32_t encode(float value) const {
    const uint32_t mantissa_bits = 7 - exponent_bits, least = 128 - exponent_bias;
    const float magnitude = sycl::fmin(sycl::fabs(value), largest);
    const uint32_t exponent = std::max(bits_of(magnitude) >> 23, least);
    // Adding a number whose last place is the code's rounds to nearest even, and counts the steps.
    const float anchor = power_of_two(exponent + 23 - mantissa_bits);
    const uint32_t steps = bits_of(anchor + magnitude) - bits_of(anchor);
    return (((exponent - least) << mantissa_bits) + steps) & 0xff | bits_of(value) >> 31 << 7;
  }

  // For a code in the top byte, as if the exponent had a float's bias.
  float unscaled(int32_t word) const {
    return sycl::bit_cast<float>(word >> (8 - exponent_bits) &
                                 (1u << 31 | 0x7f << (16 + exponent_bits)));
  }

  float decode(uint32_t code) const {
    return unscaled(code << 24) * power_of_two(254 - exponent_bias);
  }
};

inline Fp8 fp8_of_rows(const kernels::RowFormat& format) {
  return format.codes == kernels::RowFormat::kFp8Forward ? Fp8{4, 15, 0.9375f} : Fp8{5, 31, 0.875f};
}

// The parameters are the scale and the bias.
template <class Parameter>
struct IntegerRow {
  // The bits of 2^23. Its last place is 1, so adding it rounds to an integer.
  static constexpr uint32_t kZero = 0x4b000000;

  std::array<Parameter, 2> parameters;
  float inverse_scale, levels;

  uint32_t encode(float value) const {
    float scaled = sycl::fmax((value - float(parameters[1])) * inverse_scale, 0.f);
    if (sizeof(Parameter) < sizeof(float))
      scaled = sycl::fmin(scaled, levels);  // they were rounded
    return bits_of(scaled + sycl::bit_cast<float>(kZero));
  }
};

struct WithFloatParameters {
  static constexpr uint32_t bits = 8;

  IntegerRow<float> fit(float lowest, float highest) const {
    const float range = highest - lowest;
    return {{range / 255, lowest}, 255 / (range + kTinyRange)};
  }
};

struct WithHalfParameters {
  uint32_t bits;

  IntegerRow<Half> fit(float lowest, float highest) const {
    const float levels = (1 << bits) - 1;
    const Half bias(lowest), step((highest - float(bias)) / levels);
    const Half scale = float(step) == 0 ? Half(1) : step;
    return {{scale, bias}, 1 / float(scale), levels};
  }
};

struct ScaledFp8 {
  static constexpr uint32_t bits = 8;

  struct Row {
    static constexpr uint32_t kZero = 0;

    std::array<float, 2> parameters;
    Fp8 fp8;

    uint32_t encode(float value) const { return fp8.encode(value * parameters[0]); }
  };

  Fp8 fp8;
  float least_magnitude;

  Row fit(float lowest, float highest) const {
    const float magnitude = sycl::fmax(sycl::fmax(highest, -lowest), least_magnitude);
    return {{fp8.largest / (kTinyRange + magnitude), 0}, fp8};
  }

  float decode(uint32_t code, float scale, float) const { return fp8.decode(code) / scale; }
};

struct IntegerDecoder {
  float decode(uint32_t code, float scale, float bias) const {
    return sycl::fma(float(code), scale, bias);
  }
};

}  // namespace fbgemm_xpu
