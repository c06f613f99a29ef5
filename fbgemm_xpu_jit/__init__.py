"""FBGEMM's operators for Intel GPUs. The import builds them and registers them for `xpu`."""

import os
import sys
import warnings

import torch

from . import emulator, libraries, registry
from .cache import ensure_built
from .errors import SetupError
from .registry import check, operators
from .target import Target

__all__ = ["SetupError", "check", "emulate", "operators"]


def emulate() -> None:
    """Provide two `xpu` devices on the CPU, then build and register the operators.

    Call it before the process's first `backward()`. Later calls do nothing.
    """
    target = emulator.start()
    if not operators():
        _register_all(target)


def _register_all(target: Target) -> None:
    families = libraries.families()
    runtime, *paths = ensure_built([libraries.RUNTIME, *families], target)
    registry.load(runtime, dict(zip(families, paths, strict=True)))
    registry.register("XPU")


if sys.platform != "linux":
    raise SetupError(f"{sys.platform} is unsupported.", fix="Use Linux.")
if os.environ.get("FBGEMM_XPU_JIT_EMULATE") == "1":
    emulate()
elif torch.version.xpu:
    _register_all(Target())
else:
    warnings.warn(
        f"fbgemm_xpu_jit registered nothing: torch {torch.__version__} has no XPU support. Install "
        "an XPU build of torch for an Intel GPU. Without one, call fbgemm_xpu_jit.emulate() or set "
        "FBGEMM_XPU_JIT_EMULATE=1.",
        stacklevel=2,
    )
