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

// The elements of a unit, in the type that they add in.
template <class T, class Unit>
using Widened = std::array<SumOf<T>, sizeof(Unit) / sizeof(T)>;

// An array of `element(i)`.
template <uint32_t kCount>
auto tabulate(auto element) {
  std::array<decltype(element(0u)), kCount> elements;
#pragma unroll
  for (uint32_t i = 0; i < kCount; ++i) elements[i] = element(i);
  return elements;
}

// Adds two arrays, element by element.
struct ElementSums {
  template <class T, size_t kCount>
  std::array<T, kCount> operator()(const std::array<T, kCount>& one,
                                   const std::array<T, kCount>& other) const {
    return tabulate<kCount>([&](uint32_t i) { return one[i] + other[i]; });
  }
};

template <class T, class Unit>
Widened<T, Unit> widen(Unit unit) {
  constexpr uint32_t kCount = sizeof(Unit) / sizeof(T);
  const auto elements = __builtin_bit_cast(std::array<T, kCount>, unit);
  return tabulate<kCount>([&](uint32_t i) { return SumOf<T>(elements[i]); });
}

// The unit whose elements are `element(i)`, rounded.
template <class T, class Unit>
Unit narrow(auto element) {
  return __builtin_bit_cast(
      Unit, tabulate<sizeof(Unit) / sizeof(T)>([&](uint32_t i) { return T(element(i)); }));
}

// Adds up units that each hold one or more elements of type `T`, and rounds once.
template <class T, class Unit>
struct UnitSum {
  Widened<T, Unit> sums{};

  void add(const Widened<T, Unit>& terms) {
#pragma unroll
    for (uint32_t i = 0; i < sums.size(); ++i) sums[i] += terms[i];
  }
  void add(Unit unit) { add(widen<T>(unit)); }
  void add(const UnitSum& other) { add(other.sums); }

  Unit rounded() const {
    return narrow<T, Unit>([&](uint32_t i) { return sums[i]; });
  }
};

// Calls `body(Unit{})`. Only the types that models train in get a kernel for wide units.
template <class T, class Body>
void with_sum_unit(uint32_t widest_bytes, Body body) {
  if constexpr (std::is_same_v<SumOf<T>, float>)
    if (widest_bytes == sizeof(Bytes16)) return body(Bytes16{});
  body(T{});
}

// Calls `body(T{}, Unit{})` for rows of `width` elements in all of these buffers.
template <class... Types, class Body, class... Buffers>
void with_number_unit(Body body, uint32_t width, Buffer first, Buffers... others) {
  with_number_type<Types...>(first, [&]<class T>(T) {
    with_sum_unit<T>(widest_unit(width, first, others...), [&](auto unit) { body(T{}, unit); });
  });
}

}  // namespace fbgemm_xpu
