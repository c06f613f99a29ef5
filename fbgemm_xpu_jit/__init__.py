"""FBGEMM's operators for Intel GPUs. The import builds them and registers them for `xpu`."""

import os
import warnings

import torch

from . import emulator
from .building.libraries import SOURCE_ROOT
from .building.target import Target
from .dispatch.faults import check
from .dispatch.registry import operators
from .editing import reloading
from .editing.notebook import load_ipython_extension, unload_ipython_extension
from .editing.reloading import edit_sources, reload
from .errors import SetupError, SourceError, require_linux
from .torchrec.edits import enable_torchrec

__all__ = [
    "SOURCE_ROOT",
    "SetupError",
    "SourceError",
    "check",
    "edit_sources",
    "emulate",
    "enable_torchrec",
    "load_ipython_extension",
    "operators",
    "reload",
    "unload_ipython_extension",
]


def emulate() -> None:
    """Provide two `xpu` devices on the CPU, then build and register the operators.

    Call it before the process's first `backward()`. Later calls do nothing.
    """
    if not operators():
        reloading.start(emulator.start())


require_linux()
if os.environ.get("FBGEMM_XPU_JIT_EMULATE") == "1":
    emulate()
elif torch.version.xpu:
    reloading.start(Target())
else:
    warnings.warn(
        f"fbgemm_xpu_jit registered nothing: torch {torch.__version__} has no XPU support. "
        + reloading.NO_DEVICE_FIX,
        stacklevel=2,
    )
