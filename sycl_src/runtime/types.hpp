// What an operator hands to a kernel. It needs neither torch's headers nor SYCL's.
#pragma once
#include <cstdint>

namespace fbgemm_xpu {

// The indexing rule: a position in a tensor is a uint32_t below 2^31. That leaves room to add two
// without overflow, and keeps 64-bit arithmetic, which some GPUs emulate, out of kernels.
inline constexpr int kSizeBits = 31;
inline constexpr int64_t kMaxElements = (int64_t(1) << kSizeBits) - 1;
inline constexpr int64_t kMaxSegments = 1 << 29;

enum class Encoding : uint8_t { kInteger, kFloat, kBFloat };

// A contiguous tensor's memory. `Buffer{}` stands for an absent tensor.
struct Buffer {
  void* data = nullptr;
  uint32_t size = 0;
  uint16_t element_bytes = 0;
  Encoding encoding = Encoding::kInteger;

  explicit operator bool() const { return element_bytes; }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  Buffer part(uint32_t first, uint32_t count) const {
    return {as<char>() + uint64_t(first) * element_bytes, count, element_bytes, encoding};
  }
};

struct DeviceLimits {
  uint32_t max_group_size;
  uint32_t resident_items;  // how many work-items the device runs at once
  uint64_t cache_bytes;     // of the last-level cache
};

// An operator's flag in host-visible memory, for values that point outside a tensor.
struct Fault {
  enum : uint8_t { kError = 1, kWarning };

  uint8_t* flag;

  // A plain store: every writer stores the same value, and atomics on host memory are optional.
  void raise() const { *flag = kError; }
  // For a value that the caller asked to have replaced.
  void warn() const {
    if (!*flag) *flag = kWarning;
  }
};

// What a launcher may ask of torch. The memory outlives the kernels that the call launches.
struct Workspace {
  struct Sorted {
    Buffer keys, order;  // `order` has each key's former position, in 8 bytes
  };

  // Uninitialised integers of 4 or 8 bytes.
  virtual Buffer scratch(int64_t size, uint32_t element_bytes = 4) const = 0;
  // Frees a whole scratch buffer early, once the kernels that use it are launched.
  virtual void release(Buffer scratch) const = 0;
  // A stable sort of a whole scratch buffer, as signed integers.
  virtual Sorted sort(Buffer keys) const = 0;
};

// Where one operator call runs.
struct Stream {
  void* queue;
  DeviceLimits limits;
  Fault fault;
  const Workspace* workspace = nullptr;
};

}  // namespace fbgemm_xpu
