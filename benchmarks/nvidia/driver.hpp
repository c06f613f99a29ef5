// Errors of the CUDA driver API.
#pragma once
#include <cuda.h>

#include <stdexcept>
#include <string>

inline void check_cuda(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "unknown";
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string("CUDA driver error: ") + name);
}
