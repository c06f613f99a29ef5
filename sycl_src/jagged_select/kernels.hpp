// The family's kernels, as its operators see them. `ends` are offsets without their leading zero.
#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

// The input has `groups` runs of `choices` segments, and the same `indices` select from each run.
struct Selection {
  Buffer indices;
  uint32_t choices, groups = 1;
};

struct Lengths {
  Buffer lengths, ends;
};

// A segment of `block` lengths is summed in this many parts, each of which has an end.
inline constexpr uint32_t kLengthsInPart = 512;
constexpr uint32_t parts_of(uint32_t block) {
  return (block + kLengthsInPart - 1) / kLengthsInPart;
}

// Selects from `input.lengths`, which count `rows` rows in all, and fills the other buffers.
// `selected.lengths` may be absent, and so may `input.ends` if `block` is 1.
void select_lengths(const Stream& stream, const Selection& selection, uint32_t block, uint32_t rows,
                    const Lengths& input, const Lengths& selected);

// Rows of values, divided into segments.
struct Jagged {
  Buffer values, ends;
  uint32_t parts = 1;
};

void select_segments(const Stream& stream, const Selection& selection, uint32_t width,
                     const Jagged& input, const Jagged& selected);

// The transpose: each segment of `sums` adds up those that were selected from it.
void add_segments(const Stream& stream, const Selection& selection, uint32_t width,
                  const Jagged& selected, const Jagged& sums);

struct Slices {
  Buffer source_starts, target_starts;  // within each segment; the second may be absent
  uint32_t longest;
};

void slice_lengths(const Stream& stream, const Slices& slices, Buffer lengths, Buffer sliced);

// Fills the ends of both. The first's lengths count `rows` rows in all.
void scan_lengths(const Stream& stream, uint32_t rows, const Lengths& input, const Lengths& output);

void copy_slices(const Stream& stream, const Slices& slices, const Jagged& input,
                 const Jagged& output);

}  // namespace fbgemm_xpu::kernels
