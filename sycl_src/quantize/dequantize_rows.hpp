// A sub-group owns a tile of the result's quads, whatever rows they lie in. Each quad's lane reads
// its row's parameters for itself, which the cache makes cheap.
#pragma once
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "quantize/quads.hpp"

namespace fbgemm_xpu {

template <class T, class Decoder>
struct DequantizeRows {
  static constexpr uint32_t kBatch = 4, kTile = kBatch * kLanes;

  struct Loaded {
    uint32_t codes, scale, bias;
  };

  const uint8_t* input;
  T* values;
  uint32_t input_bytes, all_quads, width, row_bytes, bits;
  uint32_t codes_at, scale_at, bias_at;  // in a row; two halves share a word
  Divisor quads;                         // in a row
  Decoder decoder;

  // Four bytes from `position`, which `kAligned` rounds down to a word.
  template <bool kAligned>
  uint32_t read(uint32_t position) const {
    return sycl::bit_cast<uint32_t>(
        kAligned ? read_quad<true>(input, position / 4, 0)
                 : read_quad<false>(input + position, 0, input_bytes - position));
  }

  template <bool kAligned>
  void run(SubGroup group) const {
    const auto load = [&](uint32_t index) {
      const auto [row, quad] = quads.divide(index);
      const uint32_t start = row * row_bytes, codes = start + codes_at + quad * (bits / 2);
      return Loaded{read<kAligned>(codes) >> (kAligned ? codes % 4 * 8 : 0),
                    read<kAligned>(start + scale_at), read<kAligned>(start + bias_at)};
    };
    const auto store = [&](uint32_t index, Loaded loaded) {
      const auto halves = widen<Half>(loaded.scale);
      const float scale = scale_at == bias_at ? halves[0] : sycl::bit_cast<float>(loaded.scale);
      const float bias = scale_at == bias_at ? halves[1] : sycl::bit_cast<float>(loaded.bias);
      const auto element = [&](uint32_t i) {
        return decoder.decode(loaded.codes >> i * bits & (1 << bits) - 1, scale, bias);
      };
      if (kAligned || width % 4 == 0) return write_quad<true>(values, index, 0, element);
      const auto [row, quad] = quads.divide(index);
      write_quad<false>(values + row * width, quad, width, element);
    };
    const uint32_t first = group.index * kTile;
    store_in_batches<kBatch>(first + group.lane, std::min(first + kTile, all_quads), kLanes, load,
                             store);
  }
};

template <class T, class Decoder>
void dequantize_rows_as(const Stream& stream, const kernels::RowFormat& format, Decoder decoder,
                        Buffer input, Buffer values) {
  using Body = DequantizeRows<T, Decoder>;
  const uint32_t both = 2 * format.parameter_bytes, quads = divide_up(format.width, 4);
  const uint32_t scale_at = format.parameters_last ? format.row_bytes - both : 0;
  const Body body{input.as<uint8_t>(),
                  values.as<T>(),
                  input.size,
                  input.size / format.row_bytes * quads,
                  format.width,
                  format.row_bytes,
                  format.bits,
                  format.parameters_last ? 0 : both,
                  scale_at,
                  scale_at + both - 4,
                  Divisor(quads),
                  decoder};
  launch(stream, divide_up(body.all_quads, Body::kTile),
         AlignedOrNot<Body>{body, holds_quads(body.input, format.row_bytes)});
}

}  // namespace fbgemm_xpu
