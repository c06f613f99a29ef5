"""Runs the package's SYCL kernels on an NVIDIA GPU, in the place of FBGEMM's CUDA kernels."""

import ctypes
import warnings
from pathlib import Path

warnings.filterwarnings("ignore", "fbgemm_xpu_jit registered nothing")
warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")

from fbgemm_xpu_jit import libraries, registry  # noqa: E402

from .compile import ensure_built  # noqa: E402


def build() -> tuple[Path, dict[libraries.Library, Path]]:
    families = {family: ensure_built(family) for family in libraries.families()}
    return ensure_built(libraries.RUNTIME), families


def load() -> None:
    """Register our kernels for CUDA. `registry.unregister()` brings FBGEMM's back."""
    for name in "libcuda.so.1", "libtorch_cpu.so", "libtorch_cuda.so":
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    registry.load(*build())
    registry.register("CUDA")
