// Tensors of indices, offsets or lengths. Their width is no template parameter, so one kernel
// serves int32 and int64.
#pragma once
#include <algorithm>

#include "runtime/types.hpp"

namespace fbgemm_xpu {

// Past the end of every tensor.
inline constexpr uint32_t kNowhere = UINT32_MAX;

// An empty tensor must not be read.
class Positions {
 public:
  Positions() = default;
  Positions(Buffer buffer)
      : words_(buffer.as<uint32_t>()),
        last_(buffer.size - 1),
        wide_(-(buffer.element_bytes == 8)) {}

  // A negative or huge value comes back as 2^31 or more. `index` is clamped rather than tested,
  // because a branch would keep loads from overlapping.
  uint32_t operator[](uint32_t index) const {
    const uint32_t low = low_word(index), high = high_word(index);
    return high ? kNowhere : low;
  }

  // The whole value, for the few that may be negative.
  int64_t signed_value(uint32_t index) const {
    const uint32_t low = low_word(index), sign = int32_t(low) >> 31 & ~wide_;
    return uint64_t(high_word(index) | sign) << 32 | low;
  }

  // Calls `body` with the signed elements, unclamped. That doubles a loop's code, and halves its
  // loads.
  void visit(auto body) const {
    wide_ ? body(reinterpret_cast<const int64_t*>(words_))
          : body(reinterpret_cast<const int32_t*>(words_));
  }

  // The low 32 bits alone, for a kernel that checks the whole value elsewhere.
  uint32_t low_word(uint32_t index) const {
    index = std::min(index, last_);
    return words_[index + (index & wide_)];
  }

 private:
  uint32_t high_word(uint32_t index) const {
    return words_[(2 * std::min(index, last_) + 1) & wide_] & wide_;
  }

  const uint32_t* words_;
  uint32_t last_, wide_;  // `wide_` is all ones for int64
};

// Offsets that lack their leading zero, as an inclusive sum gives them. Each `stride`th one counts.
class Ends {
 public:
  Ends(Buffer buffer, uint32_t stride = 1) : ends_(buffer), stride_(stride) {}

  uint32_t start(uint32_t segment) const {
    return ends_[segment ? segment * stride_ - 1 : 0] * (segment > 0);
  }
  uint32_t end(uint32_t segment) const { return ends_[(segment + 1) * stride_ - 1]; }

 private:
  Positions ends_;
  uint32_t stride_;
};

// Writes positions. For an absent tensor, it does nothing.
class PositionWriter {
 public:
  PositionWriter(Buffer buffer) : data_(buffer.data), bytes_(buffer.element_bytes) {}

  void set(uint32_t index, uint32_t value) const {
    if (bytes_ == 4) static_cast<uint32_t*>(data_)[index] = value;
    if (bytes_ == 8) static_cast<uint64_t*>(data_)[index] = value;
  }

  // Keeps the sign.
  void set_signed(uint32_t index, int64_t value) const {
    if (bytes_ == 4) static_cast<int32_t*>(data_)[index] = value;
    if (bytes_ == 8) static_cast<int64_t*>(data_)[index] = value;
  }

 private:
  void* data_;
  uint32_t bytes_;
};

}  // namespace fbgemm_xpu
