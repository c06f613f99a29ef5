// The only file that includes torch's XPU headers, which are slow to compile.
#include "runtime/platform.hpp"

#include <ATen/xpu/XPUContext.h>

#include <algorithm>

namespace fbgemm_xpu::platform {

void* current_queue(int device) { return &c10::xpu::getCurrentXPUStream(device).queue(); }

DeviceLimits read_limits(int device) {
  const auto& properties = *at::xpu::getDeviceProperties(device);
  const size_t threads = properties.gpu_eu_count * properties.gpu_hw_threads_per_eu;
  return {.max_group_size = uint32_t(properties.max_work_group_size),
          .resident_items = uint32_t(threads * std::ranges::max(properties.sub_group_sizes)),
          .cache_bytes = properties.global_mem_cache_size};
}

void* allocate_host_visible(size_t bytes) {
  void* memory = sycl::malloc_host(bytes, c10::xpu::get_device_context());
  TORCH_CHECK(memory, "fbgemm_xpu_jit: cannot allocate host memory that the device can write");
  return memory;
}

void wait_for_all_streams(int device) { c10::xpu::syncStreamsOnDevice(device); }

}  // namespace fbgemm_xpu::platform
