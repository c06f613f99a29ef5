"""The device's address sanitizer, which FBGEMM_XPU_JIT_SANITIZE=1 turns on."""

import os

import torch

from ..errors import SetupError
from ..frontend import in_notebook

_FLAGS = (
    *("-Xarch_device", "-fsanitize=address", "-g"),
    # Checking private variables too would make a large kernel's first call take minutes.
    *("-Xarch_device", "-mllvm=-asan-spir-privates=0"),
)
_GO_ON_AFTER_ERRORS = ("-Xarch_device", "-fsanitize-recover=address")
# By default it sees only 16 bytes past a block, and reports all that an allocator holds at exit.
_OPTIONS = "redzone:4096;detect_leaks:0"


def requested_flags() -> tuple[str, ...]:
    if os.environ.get("FBGEMM_XPU_JIT_SANITIZE") != "1":
        return ()
    # An error ends a script. In a notebook, that would take the report and the user's work along.
    return _FLAGS + _GO_ON_AFTER_ERRORS if in_notebook() else _FLAGS


def prepare() -> None:
    """SYCL turns it on once, as it starts: for UR_ENABLE_LAYERS, or a library loaded by then."""
    if not requested_flags():
        return
    forced = "UR_LAYER_ASAN" in os.environ.get("UR_ENABLE_LAYERS", "")
    if torch.version.xpu and torch.xpu.is_initialized() and not forced:
        raise SetupError(
            "The sanitizer cannot start, because this process already uses the device.",
            fix="Import fbgemm_xpu_jit first, or also set UR_ENABLE_LAYERS=UR_LAYER_ASAN.",
        )
    os.environ.setdefault("UR_LAYER_ASAN_OPTIONS", _OPTIONS)
