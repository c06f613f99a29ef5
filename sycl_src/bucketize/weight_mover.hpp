// Moves the weights of one id for each lane. Lanes take neighbouring units, whatever the width.
#pragma once
#include "primitives/divisor.hpp"
#include "primitives/units.hpp"

namespace fbgemm_xpu {

class WeightMover {
 public:
  WeightMover(Buffer from, uint32_t ids, Buffer to) : from_(from.data), to_(to.data) {
    if (from.size == 0) return;
    unit_bytes_ = widest_unit(from.size / ids, from, to);
    width_ = Divisor(in_units(from.size / ids, from, unit_bytes_));
  }

  // Lane i holds the destination of id `first + i`.
  void operator()(SubGroup group, uint32_t first, uint32_t count, uint32_t destination) const {
    if (unit_bytes_ == 0) return;
    const uint32_t width = width_.value();
#pragma unroll 1
    for (uint32_t step = 0; step < count * width; step += kLanes) {
      const auto [id, column] = width_.divide(step + group.lane);
      const uint32_t source = first * width + step + group.lane,
                     target = group.from_lane(id % kLanes, destination) * width + column;
      if (id < count) copy<uint8_t, uint16_t, uint32_t, uint64_t, Bytes16>(source, target);
    }
  }

 private:
  // The unit is no template parameter, which would multiply the kernels by five.
  template <class Unit, class... Wider>
  void copy(uint32_t source, uint32_t target) const {
    if (unit_bytes_ == sizeof(Unit))
      static_cast<Unit*>(to_)[target] = static_cast<const Unit*>(from_)[source];
    else if constexpr (sizeof...(Wider) > 0)
      copy<Wider...>(source, target);
  }

  const void* from_;
  void* to_;
  uint32_t unit_bytes_ = 0;
  Divisor width_{1};
};

}  // namespace fbgemm_xpu
