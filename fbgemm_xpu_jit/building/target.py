"""What a library is built for, and the flags that follow from it."""

import os
import platform
import re
from dataclasses import dataclass, field

import torch

from ..errors import SetupError
from .sanitizer import requested_flags
from .toolchain import Compiler

HOST_FLAGS = [
    "-O2",
    "-std=c++20",
    "-fvisibility=hidden",
    "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING",
    "-Werror=return-type",  # a forgotten return would crash the notebook
]
_EXACT_DIVISION = ["-foffload-fp32-prec-div", "-foffload-fp32-prec-sqrt"]
# icpx defaults to fast math and to 32-bit ranges.
DEVICE_FLAGS = ["-fno-fast-math", "-no-ftz", "-fno-sycl-id-queries-fit-in-int", *_EXACT_DIVISION]
# The driver then compiles only the kernels that a program calls.
_SPLIT_KERNELS = "-fsycl-device-code-split=per_kernel"
# Without it, Arc GPUs read garbage from tensors over 4 GB.
_LARGE_BUFFERS = "-cl-intel-greater-than-4GB-buffer-required"


def _requested_architectures() -> tuple[str, ...]:
    value = os.environ.get("TORCH_XPU_ARCH_LIST", "")
    if not re.fullmatch(r"[\w.:,;\s-]*", value):
        raise SetupError(
            f"TORCH_XPU_ARCH_LIST is {value!r}, which is not a list of architectures.",
            fix="Set it to names such as 'pvc,bmg', or unset it.",
        )
    return tuple(re.findall(r"[^,;\s]+", value))


@dataclass(frozen=True)
class Target:
    """By default, an XPU build of torch. The emulator sets the last two fields."""

    architectures: tuple[str, ...] = field(default_factory=_requested_architectures)
    sanitizer: tuple[str, ...] = field(default_factory=requested_flags)
    # The emulator runs on one compiler's SYCL runtime. Otherwise any that pairs with torch will do.
    compiler: Compiler | None = None
    # The library that stands in for libc10_xpu and libtorch_xpu. Its file may be cleaned away.
    emulator: bytes = field(default=b"", repr=False)

    def flags(self) -> dict[str, list[str]]:
        targets = "-fsycl-targets=spir64"
        device_link = [
            "-fPIC",
            _SPLIT_KERNELS,
            *_EXACT_DIVISION,
            "-Xsycl-target-backend=spir64",
            _LARGE_BUFFERS,
        ]
        if self.architectures:
            targets += ",spir64_gen"
            options = f"'-device {','.join(self.architectures)} -options {_LARGE_BUFFERS}'"
            device_link += ["-Xsycl-target-backend=spir64_gen", options]
        return {
            # Sanitized launches are too slow for the host's speed to show.
            "host": [*HOST_FLAGS, "-Og"] if self.sanitizer else HOST_FLAGS,
            "device": [*DEVICE_FLAGS, *self.sanitizer, targets],
            "device_link": [*device_link, *self.sanitizer],
        }

    def identity(self) -> tuple[object, ...]:
        """Everything but the sources that decides whether a cached library can be used."""
        return (
            self.flags(),
            self.compiler and self.compiler.sycl_runtime.name,
            os.environ.get("CXX"),
            platform.machine(),
            platform.libc_ver(),
            str(torch.__version__),
            torch.version.git_version,
            torch.version.xpu,
        )
