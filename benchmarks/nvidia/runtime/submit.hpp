// Replaces the package's runtime/submit.hpp: launches a kernel's PTX through the CUDA driver.
#pragma once
#include <string>
#include <typeinfo>

#include "driver.hpp"
#include "runtime/sycl.hpp"

extern "C" const char family_ptx[];

namespace fbgemm_xpu {

inline CUmodule family_module() {
  static const CUmodule module = [] {
    CUmodule loaded;
    check_cuda(cuModuleLoadData(&loaded, family_ptx));
    return loaded;
  }();
  return module;
}

// A functor's kernel is named after its type, and takes the functor as its one parameter.
template <class Kernel>
void submit(void* stream, size_t groups, size_t group_size, const Kernel& kernel) {
  static const CUfunction function = [] {
    CUfunction found;
    const std::string name = std::string("_ZTS") + typeid(Kernel).name();
    check_cuda(cuModuleGetFunction(&found, family_module(), name.c_str()));
    return found;
  }();
  void* parameters[] = {const_cast<Kernel*>(&kernel)};
  check_cuda(cuLaunchKernel(function, groups, 1, 1, group_size, 1, 1, 0, CUstream(stream),
                            parameters, nullptr));
}

}  // namespace fbgemm_xpu
