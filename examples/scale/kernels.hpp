#pragma once
#include "runtime/types.hpp"

namespace fbgemm_xpu::kernels {

void scale(const Stream& stream, Buffer values, float factor, Buffer scaled);

}  // namespace fbgemm_xpu::kernels
