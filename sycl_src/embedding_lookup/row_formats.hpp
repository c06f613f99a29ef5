// How tables store their rows. A row is a header and then `Piece`s of `kElements` elements.
//   float begin(uint32_t header, float weight, float& bias): gives the factor for a row's pieces
//   add(Sum&, Piece, float factor): a factor of zero adds nothing, whatever the piece holds
//   values(Sum, float bias)
#pragma once
#include "quantize/codecs.hpp"

namespace fbgemm_xpu {

struct RowsWithoutHeader {
  static constexpr uint32_t kElements = 4, kHeaderBytes = 0;
  using Sum = std::array<float, kElements>;

  static float begin(uint32_t, float weight, float&) { return weight; }
  static Sum values(const Sum& sum, float) { return sum; }
};

template <class T>
struct FloatRows : RowsWithoutHeader {
  using Piece = Quad<T>;

  void add(Sum& sum, Piece piece, float factor) const {
    const Sum values = widen<T>(piece);
    if (factor != 0)
      sum = tabulate<kElements>([&](uint32_t i) { return sycl::fma(values[i], factor, sum[i]); });
  }
};

// A code's bits, moved to where a float has them, are its value times a power of two.
struct Fp8Rows : RowsWithoutHeader {
  static constexpr uint32_t kLift = 64;  // keeps the products normal
  using Piece = uint32_t;

  Fp8 fp8;

  static float begin(uint32_t, float weight, float&) { return weight * power_of_two(127 + kLift); }

  void add(Sum& sum, Piece piece, float factor) const {
    sum = tabulate<kElements>(
        [&](uint32_t i) { return sycl::fma(fp8.unscaled(piece << (24 - 8 * i)), factor, sum[i]); });
  }

  Sum values(const Sum& sum, float) const {
    const float scale = power_of_two(254 - kLift - fp8.exponent_bias);
    return tabulate<kElements>([&](uint32_t i) { return sum[i] * scale; });
  }
};

// The header is a scale and a bias, as halves.
//
// A code costs one mask and one multiply-add. Left where it is among the low 24 bits of a word, it
// reads as a subnormal float: the code times a power of two, which `values` takes out again.
template <uint32_t kBits, class Word = uint32_t>
struct IntegerRows {
  static constexpr uint32_t kElements = 8 * sizeof(Word) / kBits, kHeaderBytes = 4;
  static constexpr uint32_t kLift = 80;  // keeps the products normal
  using Piece = Word;
  using Sum = std::array<float, kElements>;

  static constexpr uint32_t drop(uint32_t element) { return element * kBits < 24 ? 0 : 8; }
  static constexpr uint32_t place(uint32_t element) { return element * kBits - drop(element); }

  static float begin(uint32_t header, float weight, float& biases) {
    const auto [scale, bias] = widen<Half>(weight == 0 ? 0 : header);
    biases = sycl::fma(bias, weight, biases);
    return scale * power_of_two(127 + kLift) * weight;
  }

  void add(Sum& sum, uint32_t piece, float factor) const {
    sum = tabulate<kElements>([&](uint32_t i) {
      const uint32_t code = piece >> drop(i) & ((1u << kBits) - 1) << place(i);
      return sycl::fma(sycl::bit_cast<float>(code), factor, sum[i]);
    });
  }

  static Sum values(const Sum& sum, float bias) {
    return tabulate<kElements>([&](uint32_t i) {
      return sycl::fma(sum[i], power_of_two(127 + 149 - kLift - place(i)), bias);
    });
  }
};

}  // namespace fbgemm_xpu
