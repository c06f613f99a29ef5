"""Runs the package's SYCL kernels on an NVIDIA GPU, in the place of FBGEMM's CUDA kernels."""

import contextlib
import ctypes
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path

warnings.filterwarnings("ignore", "fbgemm_xpu_jit registered nothing")
warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")

from fbgemm_xpu_jit.building import libraries  # noqa: E402
from fbgemm_xpu_jit.building.cache import open_library  # noqa: E402
from fbgemm_xpu_jit.dispatch import faults, registry  # noqa: E402
from fbgemm_xpu_jit.dispatch.declarations import Operator, declared  # noqa: E402

from .compile import ensure_built  # noqa: E402


def build() -> list[Path]:
    return list(map(ensure_built, [libraries.runtime(), *libraries.families()]))


def load() -> None:
    """Register our kernels for CUDA."""
    registry.install(_operators(), "CUDA")


@contextlib.contextmanager
def fbgemm_kernels() -> Iterator[None]:
    """Bring FBGEMM's kernels back for a block."""
    registry.install({}, "CUDA")
    try:
        yield
    finally:
        load()


@functools.cache
def _operators() -> dict[str, Operator]:
    for name in "libcuda.so.1", "libtorch_cpu.so", "libtorch_cuda.so":
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    registry.import_fbgemm()
    runtime, *handles = map(open_library, build())
    faults.attach(runtime, handles)
    families = map(declared, libraries.families(), handles)
    return {name: operator for family in families for name, operator in family.items()}
