// Hands a kernel to the device. It has a file of its own so that another back end can replace it.
#pragma once
#include "runtime/sycl.hpp"

namespace fbgemm_xpu {

template <class Kernel>
void submit(void* queue, size_t groups, size_t group_size, const Kernel& kernel) {
  static_cast<sycl::queue*>(queue)->parallel_for(sycl::nd_range<1>(groups * group_size, group_size),
                                                 kernel);
}

}  // namespace fbgemm_xpu
