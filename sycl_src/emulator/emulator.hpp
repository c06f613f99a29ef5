// What the emulator's two halves ask of each other. Only one of them pays for SYCL's headers.
#pragma once
#include <c10/core/Device.h>

namespace fbgemm_xpu::emulator {

// Gives torch the XPU allocator and device guard. It does not start the SYCL runtime.
void install_devices();

void wait_for_current_stream(c10::DeviceIndex device);

}  // namespace fbgemm_xpu::emulator
