// Converts each element on its own.
#pragma once
#include "primitives/batches.hpp"
#include "quantize/codecs.hpp"
#include "quantize/quads.hpp"

namespace fbgemm_xpu {

struct ToFp8 : Fp8 {
  uint8_t operator()(float value) const { return encode(value); }
};

struct FromFp8 : Fp8 {
  float operator()(uint32_t code) const { return decode(code); }
};

struct ToBFloat16 {
  uint16_t operator()(float value) const { return (bits_of(value) + 0x8000) >> 16; }
};

struct FromBFloat16 {
  uint32_t operator()(uint32_t bits) const { return bits << 16; }
};

template <class T, class Conversion>
struct Convert {
  using Result = std::invoke_result_t<Conversion, SumOf<T>>;
  static constexpr uint32_t kBatch = 4, kTile = kBatch * kLanes;

  const T* values;
  Result* results;
  uint32_t size;
  Conversion conversion;

  template <bool kAligned>
  void run(SubGroup group) const {
    const uint32_t first = group.index * kTile;
    store_in_batches<kBatch>(
        first + group.lane, std::min(first + kTile, divide_up(size, 4)), kLanes,
        [&](uint32_t quad) { return read_quad<kAligned>(values, quad, size); },
        [&](uint32_t quad, Quad<T> loaded) {
          const auto elements = widen<T>(loaded);
          write_quad<kAligned>(results, quad, size,
                               [&](uint32_t i) { return conversion(elements[i]); });
        });
  }
};

template <class T, class Conversion>
void convert(const Stream& stream, Conversion conversion, Buffer values, Buffer results) {
  using Body = Convert<T, Conversion>;
  const Body body{values.as<T>(), results.as<typename Body::Result>(), values.size, conversion};
  launch_aligned_or_not(stream, divide_up(values.size, 4 * Body::kTile), body,
                        holds_quads(body.values, values.size));
}

}  // namespace fbgemm_xpu
