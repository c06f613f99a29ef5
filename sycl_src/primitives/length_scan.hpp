// A row for `scan` that turns lengths into the `Ends` of their segments, and checks them.
#pragma once
#include "primitives/divisor.hpp"
#include "primitives/positions.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

struct LengthScan {
  // `limit` is the most that the lengths may add up to. Each `block` of them makes one segment.
  LengthScan(const Stream& stream, Buffer lengths, Buffer ends, uint32_t limit, uint32_t block = 1)
      : size(ends.size * block),
        lengths(lengths),
        ends(ends),
        limit(limit),
        block(block),
        fault(stream.fault) {}

  uint32_t size;
  Positions lengths;
  PositionWriter ends;
  uint32_t limit;
  Divisor block;
  Fault fault;

  uint32_t term(uint32_t index) const { return lengths[index]; }

  void store(uint32_t index, uint32_t before, uint32_t length) const {
    if (std::max(length, before + length) > limit) fault.raise();
    const auto [segment, in_block] = block.divide(index);
    if (in_block + 1 == block.value()) ends.set(segment, before + length);
  }
};

}  // namespace fbgemm_xpu
