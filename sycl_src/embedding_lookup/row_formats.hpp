// How tables store their rows. A lane reads one `Piece` of a row, which has `kElements` elements,
// and adds it to a `Sum`. A piece of zeros adds nothing.
#pragma once
#include "quantize/codecs.hpp"

namespace fbgemm_xpu {

template <class T>
struct FloatRows {
  static constexpr uint32_t kElements = 4, kBits = 8 * sizeof(T), kHeaderBytes = 0;
  using Piece = Quad<T>;
  using Sum = std::array<float, kElements>;

  static Piece load(const char* row, uint32_t piece) {
    return reinterpret_cast<const Piece*>(row)[piece];
  }

  void add(Sum& sum, Piece piece, float weight) const {
    const Sum values = widen<T>(piece);
    sum = tabulate<kElements>([&](uint32_t i) { return sycl::fma(values[i], weight, sum[i]); });
  }

  static Sum values(const Sum& sum) { return sum; }
};

struct Fp8Rows {
  static constexpr uint32_t kElements = 4, kBits = 8, kHeaderBytes = 0;
  using Piece = uint32_t;
  using Sum = std::array<float, kElements>;

  Fp8 fp8;

  static Piece load(const char* row, uint32_t piece) {
    return reinterpret_cast<const Piece*>(row)[piece];
  }

  void add(Sum& sum, Piece piece, float weight) const {
    sum = tabulate<kElements>(
        [&](uint32_t i) { return sycl::fma(fp8.decode(piece >> 8 * i), weight, sum[i]); });
  }

  static Sum values(const Sum& sum) { return sum; }
};

// A row starts with its scale and bias, as halves.
//
// A code costs one mask and one multiply-add. Left where it is among the low 24 bits of a word, it
// reads as a subnormal float: the code times a power of two, which `values` takes out again.
template <uint32_t kCodeBits>
struct IntegerRows {
  static constexpr uint32_t kElements = 32 / kCodeBits, kBits = kCodeBits, kHeaderBytes = 4;
  static constexpr uint32_t kLift = 80;  // keeps the products normal

  struct Piece {
    uint32_t header, codes;
  };

  struct Sum {
    std::array<float, kElements> products;
    float bias;
  };

  static Piece load(const char* row, uint32_t piece) {
    const auto words = reinterpret_cast<const uint32_t*>(row);
    return {words[0], words[1 + piece]};
  }

  static constexpr uint32_t drop(uint32_t element) { return element * kBits < 24 ? 0 : 8; }

  void add(Sum& sum, Piece piece, float weight) const {
    const auto [scale, bias] = widen<Half>(piece.header);
    const float factor = scale * power_of_two(127 + kLift) * weight;
    sum.bias = sycl::fma(bias, weight, sum.bias);
    sum.products = tabulate<kElements>([&](uint32_t i) {
      const uint32_t code = piece.codes >> drop(i) & ((1u << kBits) - 1) << (i * kBits - drop(i));
      return sycl::fma(sycl::bit_cast<float>(code), factor, sum.products[i]);
    });
  }

  static std::array<float, kElements> values(const Sum& sum) {
    return tabulate<kElements>([&](uint32_t i) {
      return sycl::fma(sum.products[i], power_of_two(127 + 149 - kLift - (i * kBits - drop(i))),
                       sum.bias);
    });
  }
};

}  // namespace fbgemm_xpu
