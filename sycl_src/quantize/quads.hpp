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

// Runs `body.run<kAligned>(group)`. A branch costs less to build than a second kernel.
template <class Body>
struct AlignedOrNot {
  Body body;
  bool aligned;

  void operator()(SubGroup group) const {
    aligned ? body.template run<true>(group) : body.template run<false>(group);
  }
};

}  // namespace fbgemm_xpu
