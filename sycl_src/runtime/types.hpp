// What an operator hands to a kernel. It needs neither torch's headers nor SYCL's.
#pragma once
#include <cstdint>

namespace fbgemm_xpu {

// The indexing rule: a position in a tensor is a uint32_t below 2^31. That leaves room to add two
// without overflow, and keeps 64-bit arithmetic, which some GPUs emulate, out of kernels.
inline constexpr int64_t kMaxElements = INT32_MAX;
inline constexpr int64_t kMaxSegments = 1 << 29;

// A contiguous tensor's memory.
struct Buffer {
  void* data;
  uint32_t size;
  uint32_t element_bytes;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

struct DeviceLimits {
  uint32_t max_group_size;
  uint32_t resident_items;  // how many work-items the device runs at once
  uint64_t cache_bytes;     // of the last-level cache
};

// An operator's flag in host-visible memory, for values that point outside a tensor.
struct Fault {
  uint8_t* flag;

  // A plain store: every writer stores the same value, and atomics on host memory are optional.
  void raise() const { *flag = 1; }
};

// Where one operator call runs.
struct Stream {
  void* queue;
  DeviceLimits limits;
  Fault fault;
};

}  // namespace fbgemm_xpu
