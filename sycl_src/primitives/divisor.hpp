// Division by a number that is used many times. GPUs have no instruction for it.
#pragma once
#include <algorithm>
#include <cstdint>

#include "runtime/sycl.hpp"

namespace fbgemm_xpu {

class Divisor {
 public:
  struct Result {
    uint32_t quotient, remainder;
  };

  Divisor() = default;
  // Zero is taken as one, for callers that then have nothing to divide.
  explicit Divisor(uint32_t value) : value_(value ? value : 1), inverse_(UINT32_MAX / value_) {}

  uint32_t value() const { return value_; }

  // For a dividend below 2^31, where the estimate is at most one too low. Keep mul_hi: ptxas
  // 13.0 can miscompile the high half of a 64-bit product here.
  Result divide(uint32_t dividend) const {
    const uint32_t estimate = sycl::mul_hi(dividend, inverse_);
    const uint32_t rest = dividend - estimate * value_;
    return {estimate + (rest >= value_), std::min(rest, rest - value_)};
  }

 private:
  uint32_t value_, inverse_;
};

}  // namespace fbgemm_xpu
