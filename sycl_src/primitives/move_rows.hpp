// The segmented copy for the usual case: each segment is a run of the input's rows.
//
// `Moves` has count() and start(segment) as there, but in rows, and Move move(uint32_t segment).
#pragma once
#include "primitives/segmented_copy.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

// The output's rows from `start` to `end` come from the input's, from `first` on. It is checked
// here that both have such rows.
struct Move {
  uint32_t start, end, first;
  bool valid;
};

template <class Moves, class Unit>
struct MovedRows {
  Moves moves;
  const Unit* input;
  RowScale in, out;

  uint32_t count() const { return moves.count(); }
  uint32_t start(uint32_t segment) const { return out(moves.start(segment)); }

  Segment<uint32_t> describe(uint32_t segment) const {
    const Move move = moves.move(segment);
    const bool fits = (move.first <= in.rows()) & (move.end - move.start <= in.rows() - move.first);
    return {out(move.start), out(move.end), in(move.first) - out(move.start),
            bool(move.valid & fits)};
  }

  Unit value(uint32_t shift, uint32_t position) const { return input[shift + position]; }
};

// Rows have `width` elements.
template <class Moves>
void move_rows(const Stream& stream, const Moves& moves, Buffer input, uint32_t width,
               Buffer output) {
  if (width == 0) return;
  const uint32_t bytes = widest_unit(width, input, output), units = in_units(width, input, bytes);
  input = as_units(input, bytes), output = as_units(output, bytes);
  with_unit(bytes, [&]<class Unit>(Unit) {
    const MovedRows<Moves, Unit> rows{
        moves, input.as<Unit>(), {input.size, units}, {output.size, units}};
    segmented_copy<Unit>(stream, rows, output);
  });
}

}  // namespace fbgemm_xpu
