// The one header of c10/xpu that only an XPU build of torch ships.
#pragma once
#define C10_XPU_BUILD_SHARED_LIBS
