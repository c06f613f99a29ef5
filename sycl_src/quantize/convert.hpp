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
  bool aligned;

  void operator()(SubGroup group) const {
    const bool whole = size % 4 == 0 || (group.index + 1) * kTile <= size / 4;
    aligned&& whole ? run<true>(group) : run<false>(group);
  }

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
  using Kernel = Convert<T, Conversion>;
  launch(stream, divide_up(values.size, 4 * Kernel::kTile),
         Kernel{values.as<T>(), results.as<typename Kernel::Result>(), values.size, conversion,
                holds_quads(values.as<T>(), 0)});
}

}  // namespace fbgemm_xpu
