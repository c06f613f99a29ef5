// Replaces the package's runtime/platform.cpp, for one NVIDIA GPU.
#include "runtime/platform.hpp"

#define USE_CUDA
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/headeronly/util/shim_utils.h>

#include "driver.hpp"

namespace fbgemm_xpu::platform {

void* current_queue(int device) {
  // The autograd engine's thread may not have used CUDA yet.
  thread_local const bool has_context = [&] {
    CUcontext context;
    check_cuda(cuDevicePrimaryCtxRetain(&context, device));
    check_cuda(cuCtxSetCurrent(context));
    return true;
  }();
  void* stream;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  return stream;
}

DeviceLimits read_limits(int device) {
  const auto read = [&](CUdevice_attribute attribute) {
    int value;
    check_cuda(cuDeviceGetAttribute(&value, attribute, device));
    return uint32_t(value);
  };
  return {.max_group_size = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .resident_items = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                            read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .cache_bytes = read(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)};
}

void* allocate_host_visible(size_t bytes) {
  void* memory;
  check_cuda(cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
  return memory;
}

void wait_for_used_queues() { check_cuda(cuCtxSynchronize()); }

}  // namespace fbgemm_xpu::platform
