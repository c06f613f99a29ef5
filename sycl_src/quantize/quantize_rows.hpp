// A team of neighbouring lanes owns a row. It reads the row in tiles to find its range, and encodes
// them in reverse: the last is still in registers, so a row of one tile is read once.
#pragma once
#include <bit>
#include <limits>

#include "primitives/batches.hpp"
#include "quantize/quads.hpp"

namespace fbgemm_xpu {

template <class T, class Codec, uint32_t kBatch>
struct QuantizeRows {
  const T* values;
  uint8_t* output;
  uint32_t rows, width, row_bytes, code_bytes, team_bits;
  Codec codec;

  template <bool kAligned>
  void run(SubGroup group) const {
    const uint32_t team = 1 << team_bits, member = group.lane & (team - 1),
                   quads = divide_up(width, 4);
    const uint32_t own_row = group.index * (kLanes >> team_bits) + (group.lane >> team_bits);
    const uint32_t row = std::min(own_row, rows - 1), tile_size = kBatch * team;
    const auto load = [&](uint32_t first) {
      return load_batch<kBatch>(first + member, quads, team, [&](uint32_t quad) {
        return read_quad<kAligned>(values + row * width, quad, width);
      });
    };

    float lowest = std::numeric_limits<float>::infinity(), highest = -lowest;
    std::array<Quad<T>, kBatch> tile;
    uint32_t first = 0;
#pragma unroll 1
    for (;; first += tile_size) {
      tile = load(first);
#pragma unroll
      for (const Quad<T> quad : tile)
#pragma unroll
        for (const float value : widen<T>(quad))
          lowest = sycl::fmin(lowest, value), highest = sycl::fmax(highest, value);
      if (first + tile_size >= quads) break;
    }
    lowest = group.combine(lowest, 1, team, [](float a, float b) { return sycl::fmin(a, b); });
    highest = group.combine(highest, 1, team, [](float a, float b) { return sycl::fmax(a, b); });
    if (own_row != row) return;

    const auto fitted = codec.fit(lowest, highest);
    uint8_t* const codes = output + row * row_bytes;
    if (member == 0) {
      auto* parameters =
          reinterpret_cast<typename decltype(fitted.parameters)::value_type*>(codes + code_bytes);
      parameters[0] = fitted.parameters[0], parameters[1] = fitted.parameters[1];
    }
#pragma unroll 1
    for (;; tile = load(first -= tile_size)) {
#pragma unroll
      for (uint32_t i = 0; i < kBatch; ++i) {
        const uint32_t quad = first + member + i * team;
        const auto elements = widen<T>(tile[i]);
        uint32_t packed = 0;
#pragma unroll
        for (uint32_t j = 0; j < 4; ++j) {
          const uint32_t code =
              kAligned || 4 * quad + j < width ? fitted.encode(elements[j]) : fitted.kZero;
          packed += code * (1 << j * codec.bits);
        }
        packed -= fitted.kZero;  // that of the others is shifted out of what is stored
        if (quad < quads) store<kAligned>(codes, quad, packed);
      }
      if (first == 0) break;
    }
  }

  template <bool kAligned>
  void store(uint8_t* codes, uint32_t quad, uint32_t packed) const {
    auto* const halves = reinterpret_cast<uint16_t*>(codes);
    if (codec.bits == 2) {
      codes[quad] = packed;
    } else if (codec.bits == 4) {
      halves[quad] = packed;
    } else if (kAligned || row_bytes % 4 == 0) {
      reinterpret_cast<uint32_t*>(codes)[quad] = packed;
    } else {
      halves[2 * quad] = packed;
      if (4 * quad + 2 < code_bytes) halves[2 * quad + 1] = packed >> 16;
    }
  }
};

template <class T, class Codec>
void quantize_rows_as(const Stream& stream, const kernels::RowFormat& format, Codec codec,
                      Buffer values, Buffer output) {
  constexpr uint32_t kBatch = 4;
  const uint32_t rows = output.size / format.row_bytes;
  const uint32_t wanted =
      items_for_row(stream, rows, format.width, kBatch, std::min(format.width / 8, 8u));
  const uint32_t team = std::bit_ceil(std::min(wanted, kLanes));
  const auto run = [&]<uint32_t kQuads, bool kAligned>() {
    const QuantizeRows<T, Codec, kQuads> body{values.as<T>(),
                                              output.as<uint8_t>(),
                                              rows,
                                              format.width,
                                              format.row_bytes,
                                              format.row_bytes - 2 * format.parameter_bytes,
                                              uint32_t(std::countr_zero(team)),
                                              codec};
    launch(stream, divide_up(rows, kLanes / team), WithAlignment<decltype(body), kAligned>{body});
  };
  if (!holds_quads(values.as<T>(), format.width))
    run.template operator()<kBatch, false>();
  else if (format.width <= 4 * team * kBatch / 2)  // fewer registers, and so more rows at once
    run.template operator()<kBatch / 2, true>();
  else
    run.template operator()<kBatch, true>();
}

}  // namespace fbgemm_xpu
