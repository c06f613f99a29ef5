// The state that all families share. They receive it at registration instead of linking to it, so
// that every library builds on its own.
#pragma once
#include <string>

#include "runtime/types.hpp"

#define FBGEMM_XPU_EXPORT extern "C" __attribute__((visibility("default"), used))

namespace fbgemm_xpu {

struct Runtime {
  // The number of the named operator's fault flag.
  virtual int flag_number(const std::string& name) = 0;

  // The current stream of `device`. Throws if an earlier call has left a fault.
  virtual Stream begin_call(int device, int flag_number) = 0;

  // Throws if a kernel that has finished has left a fault.
  virtual void report_faults() = 0;
};

}  // namespace fbgemm_xpu
