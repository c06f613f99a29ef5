// A work-item owns a few quads of one row, spread evenly over it. So it reads the row's parameters
// once, and neighbours take neighbouring quads at any width.
#pragma once
#include "primitives/batches.hpp"
#include "primitives/divisor.hpp"
#include "quantize/quads.hpp"

namespace fbgemm_xpu {

template <class T, class Decoder>
struct DequantizeRows {
  static constexpr uint32_t kPerItem = 8 / sizeof(T);

  const uint8_t* input;
  T* values;
  uint32_t input_bytes, rows, width, row_bytes, bits;
  uint32_t codes_at, scale_at, bias_at;  // in a row; two halves share a word
  Divisor items;                         // in a row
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
    const auto [row, first] = items.divide(group.index * kLanes + group.lane);
    if (row >= rows) return;
    const uint32_t start = row * row_bytes, quads = divide_up(width, 4);
    const auto codes = load_batch<kPerItem>(first, quads, items.value(), [&](uint32_t quad) {
      const uint32_t at = start + codes_at + quad * (bits / 2);
      return read<kAligned>(at) >> (kAligned ? at % 4 * 8 : 0);
    });
    const auto parameter = [&](uint32_t at, uint32_t half) {
      const uint32_t word = read<kAligned>(start + at);
      return scale_at == bias_at ? widen<Half>(word)[half] : sycl::bit_cast<float>(word);
    };
    const float scale = parameter(scale_at, 0), bias = parameter(bias_at, 1);
#pragma unroll
    for (uint32_t i = 0; i < kPerItem; ++i) {
      const uint32_t quad = first + i * items.value();
      if (i > 0 && quad >= quads) break;  // a test of the first would hold up its load
      const auto element = [&](uint32_t j) {
        return decoder.decode(codes[i] >> j * bits & (1 << bits) - 1, scale, bias);
      };
      if (!kAligned && width % 4)
        write_quad<false>(values + row * width, quad, width, element);
      else
        write_quad<true>(values + row * width, quad, width, element);
    }
  }
};

template <class T, class Decoder>
void dequantize_rows_as(const Stream& stream, const kernels::RowFormat& format, Decoder decoder,
                        Buffer input, Buffer values) {
  using Body = DequantizeRows<T, Decoder>;
  const uint32_t rows = input.size / format.row_bytes,
                 items = items_for_row(stream, rows, format.width, Body::kPerItem,
                                       64 / sizeof(Quad<T>));
  const uint32_t both = 2 * format.parameter_bytes;
  const uint32_t scale_at = format.parameters_last ? format.row_bytes - both : 0;
  const Body body{input.as<uint8_t>(),
                  values.as<T>(),
                  input.size,
                  rows,
                  format.width,
                  format.row_bytes,
                  format.bits,
                  format.parameters_last ? 0 : both,
                  scale_at,
                  scale_at + both - 4,
                  Divisor(items),
                  decoder};
  const uint32_t count = divide_up(rows * items, kLanes);
  holds_quads(body.input, format.row_bytes)
      ? launch(stream, count, WithAlignment<Body, true>{body})
      : launch(stream, count, WithAlignment<Body, false>{body});
}

}  // namespace fbgemm_xpu
