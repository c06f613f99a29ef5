"""Whether Intel's GPU driver will keep the kernels that it compiles from our SPIR-V.

The rules are those of `programmers-guide/COMPILER_CACHE.md` in intel/compute-runtime, and of the
source that it describes. Where they are not met, the driver says nothing and compiles again.
"""

import os
import re
from pathlib import Path

from ..building.folders import writable_ancestor
from ..errors import SetupError

_FIRST_BUILD_WITH_CACHE = 29138  # release 24.13
_RECOMPILES = "so the driver compiles each kernel again in every process."


def folder(driver_version: str) -> Path:
    """Where they are kept. `driver_version` is Level Zero's, such as "1.6.33276+22"."""
    environment = os.environ
    if environment.get("SYCL_CACHE_PERSISTENT", "0") != "0":
        raise SetupError(
            "SYCL_CACHE_PERSISTENT is set. The driver has its own cache, and SYCL's can crash.",
            fix="Unset it.",
        )
    if environment.get("NEO_CACHE_PERSISTENT") == "0":
        raise SetupError(f"NEO_CACHE_PERSISTENT is 0, {_RECOMPILES}", fix="Unset it.")
    if debugging := [name for name in environment if name.startswith("IGC_")]:
        raise SetupError(
            f"{debugging[0]} is set, which turns the cache off in some drivers.", fix="Unset it."
        )
    build = re.match(r"1\.\d+\.(\d+)", driver_version)
    if build and int(build[1]) < _FIRST_BUILD_WITH_CACHE:
        raise SetupError(
            f"Driver {driver_version} has its cache off by default, {_RECOMPILES}",
            fix="Update to compute-runtime 24.13 or later, or build with TORCH_XPU_ARCH_LIST.",
        )
    for variable, below in [
        ("NEO_CACHE_DIR", ""),
        ("XDG_CACHE_HOME", "neo_compiler_cache"),
        ("HOME", ".cache/neo_compiler_cache"),
    ]:
        if base := environment.get(variable):
            path = Path(base, below)
            if Path(base).is_dir() and writable_ancestor(path):
                return path
            break
    raise SetupError(
        f"{variable} names no folder that can be written, {_RECOMPILES}",
        fix="Set NEO_CACHE_DIR to one that exists and lasts, or build with TORCH_XPU_ARCH_LIST.",
    )
