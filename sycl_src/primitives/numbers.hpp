// Element types for kernels that compute, and the wider types in which they add.
#pragma once
#include <array>
#include <stdexcept>
#include <type_traits>

#include "primitives/units.hpp"
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

using Half = sycl::half;

// SYCL's and torch's own bfloat16 would link a second image, which Intel's driver does not cache.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  // Rounds to nearest, ties to even.
  explicit BFloat16(float value) {
    const uint32_t word = sycl::bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return sycl::bit_cast<float>(uint32_t(bits) << 16); }
};

// Integers are unsigned here, so they wrap as torch's do.
template <class T>
using SumOf = std::conditional_t<sizeof(T) == 8, T,
                                 std::conditional_t<std::is_integral_v<T>, uint32_t, float>>;

template <class T>
constexpr Encoding kEncodingOf = std::is_integral_v<T>         ? Encoding::kInteger
                                 : std::is_same_v<T, BFloat16> ? Encoding::kBFloat
                                                               : Encoding::kFloat;

// Calls `body(T{})` with the one of `Types` that `buffer` holds.
template <class... Types, class Body>
void with_number_type(const Buffer& buffer, Body body) {
  if (!((buffer.element_bytes == sizeof(Types) && buffer.encoding == kEncodingOf<Types> &&
         (body(Types{}), true)) ||
        ...))
    throw std::logic_error("fbgemm_xpu_jit: no kernel for this dtype");
}

// Adds up units that each hold one or more elements of type `T`, and rounds once.
template <class T, class Unit>
struct UnitSum {
  using Elements = std::array<T, sizeof(Unit) / sizeof(T)>;

  std::array<SumOf<T>, sizeof(Unit) / sizeof(T)> sums{};

  void add(Unit unit) {
    const auto elements = __builtin_bit_cast(Elements, unit);
#pragma unroll
    for (uint32_t i = 0; i < sums.size(); ++i) sums[i] += SumOf<T>(elements[i]);
  }

  void add(const UnitSum& other) {
#pragma unroll
    for (uint32_t i = 0; i < sums.size(); ++i) sums[i] += other.sums[i];
  }

  Unit rounded() const {
    Elements elements;
#pragma unroll
    for (uint32_t i = 0; i < sums.size(); ++i) elements[i] = T(sums[i]);
    return __builtin_bit_cast(Unit, elements);
  }
};

// Calls `body(Unit{})`. Only the types that models train in get a kernel for wide units.
template <class T, class Body>
void with_sum_unit(uint32_t widest_bytes, Body body) {
  if constexpr (std::is_same_v<SumOf<T>, float>)
    if (widest_bytes == sizeof(Bytes16)) return body(Bytes16{});
  body(T{});
}

}  // namespace fbgemm_xpu
