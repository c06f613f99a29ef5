// Rows move in the widest unit that their size and alignment allow, whatever their dtype.
#pragma once
#include "runtime/launch.hpp"

namespace fbgemm_xpu {

// In a struct, so that the host's compiler and the device's give it one name.
template <uint32_t kBytes>
struct alignas(kBytes) Bytes {
  uint32_t words __attribute__((vector_size(kBytes)));
};

using Bytes16 = Bytes<16>;

// Four neighbouring elements. Embedding widths are nearly always a multiple of that.
template <class T>
using Quad = Bytes<4 * sizeof(T)>;

// Compilers may split the copy of a struct into one access for each member.
template <class T>
T load_whole(const T& from) {
  return __builtin_bit_cast(T, reinterpret_cast<const Bytes<sizeof(T)>&>(from).words);
}

template <class T>
void store_whole(T& to, const std::type_identity_t<T>& value) {
  using Unit = Bytes<sizeof(T)>;
  reinterpret_cast<Unit&>(to).words = __builtin_bit_cast(decltype(Unit::words), value);
}

// The bytes of a unit for rows of `width` elements in all of these buffers.
template <class... Buffers>
uint32_t widest_unit(uint32_t width, Buffer first, Buffers... others) {
  const uint64_t bits = sizeof(Bytes16) | uint64_t(width) * first.element_bytes |
                        (uintptr_t(first.data) | ... | uintptr_t(others.data));
  return bits & -bits;
}

// How many units of `unit_bytes` a number of `buffer`'s elements make.
inline uint32_t in_units(uint32_t elements, Buffer buffer, uint32_t unit_bytes) {
  return elements / (unit_bytes / buffer.element_bytes);
}

inline Buffer as_units(Buffer buffer, uint32_t unit_bytes) {
  return {buffer.data, in_units(buffer.size, buffer, unit_bytes), uint16_t(unit_bytes)};
}

template <class Body>
void with_unit(uint32_t unit_bytes, Body body) {
  with_element_size<uint8_t, uint16_t, uint32_t, uint64_t, Bytes16>(
      {.element_bytes = uint16_t(unit_bytes)}, body);
}

// Turns a number of rows into a position. Too many rows stay too many, and do not overflow.
class RowScale {
 public:
  RowScale(uint32_t size, uint32_t width)
      : rows_(width ? size / width : kMaxElements), width_(width) {}

  uint32_t rows() const { return rows_; }
  uint32_t operator()(uint32_t row) const { return std::min(row, rows_ + 1) * width_; }

 private:
  uint32_t rows_, width_;
};

}  // namespace fbgemm_xpu
