// A row for `scan` that turns lengths into the `Ends` of their segments, and checks them.
#pragma once
#include "primitives/positions.hpp"
#include "primitives/scan.hpp"

namespace fbgemm_xpu {

struct LengthScan {
  // `limit` is the most that the lengths may add up to.
  LengthScan(const Stream& stream, Buffer lengths, Buffer ends, uint32_t limit)
      : size(ends.size), limit(limit), lengths(lengths), ends(ends), fault(stream.fault) {}

  uint32_t size, limit;
  Positions lengths;
  PositionWriter ends;
  Fault fault;

  uint32_t term(uint32_t index) const { return lengths[index]; }

  void store(uint32_t index, uint32_t before, uint32_t length) const {
    if (std::max(length, before + length) > limit) fault.raise();
    ends.set(index, before + length);
  }
};

}  // namespace fbgemm_xpu
