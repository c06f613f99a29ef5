// Reads and writes four neighbouring elements. Without `kAligned`, they go one by one, and may
// reach past `size`: a read then repeats the last element, and a write stops.
#pragma once
#include "primitives/numbers.hpp"

namespace fbgemm_xpu {

template <class T>
bool holds_quads(const T* data, uint32_t size) {
  return uintptr_t(data) % sizeof(Quad<T>) == 0 && size % 4 == 0;
}

template <bool kAligned, class T>
Quad<T> read_quad(const T* data, uint32_t quad, uint32_t size) {
  if constexpr (kAligned) return reinterpret_cast<const Quad<T>*>(data)[quad];
  return narrow<T, Quad<T>>([&](uint32_t i) { return data[std::min(4 * quad + i, size - 1)]; });
}

template <bool kAligned, class T>
void write_quad(T* data, uint32_t quad, uint32_t size, auto element) {
  if constexpr (kAligned) {
    reinterpret_cast<Quad<T>*>(data)[quad] = narrow<T, Quad<T>>(element);
  } else {
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i)
      if (4 * quad + i < size) data[4 * quad + i] = T(element(i));
  }
}

// How many work-items share a row. Each gets a whole `batch` of quads, unless that would leave the
// device idle, or fewer than `least` neighbours to fill a stretch of memory together.
inline uint32_t items_for_row(const Stream& stream, uint32_t rows, uint32_t width, uint32_t batch,
                              uint32_t least) {
  const uint32_t quads = divide_up(width, 4);
  return std::clamp(std::max(least, stream.limits.resident_items / rows), divide_up(quads, batch),
                    quads);
}

template <class Body, bool kAligned>
struct WithAlignment {
  Body body;

  void operator()(SubGroup group) const { body.template run<kAligned>(group); }
};

}  // namespace fbgemm_xpu
