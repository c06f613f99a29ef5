// Safe reading of a tensor of indices or offsets.
#pragma once
#include <algorithm>

#include "runtime/types.hpp"

namespace fbgemm_xpu {

// `Index` is uint32_t or uint64_t. The tensor must not be empty.
template <class Index>
class Positions {
 public:
  Positions(Buffer buffer) : data_(buffer.as<Index>()), last_(buffer.size - 1) {}

  // A negative or huge value comes back as 2^31 or more, which is past the end of every tensor.
  // `index` is clamped rather than tested, because a branch would keep loads from overlapping.
  uint32_t operator[](uint32_t index) const {
    return std::min<Index>(data_[std::min(index, last_)], UINT32_MAX);
  }

 private:
  const Index* data_;
  uint32_t last_;
};

}  // namespace fbgemm_xpu
