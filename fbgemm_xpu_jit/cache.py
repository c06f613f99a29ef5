"""The per-user cache: one file for each build, named after everything that went into it."""

import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from .libraries import Library, build_name
from .target import Target

_BUILD_RECIPE = [Path(__file__).with_name(name) for name in ("builder.py", "build_worker.py")]


def cache_dir() -> Path:
    override = os.environ.get("FBGEMM_XPU_JIT_CACHE_DIR")
    folder = Path(override) if override else platformdirs.user_cache_path("fbgemm_xpu_jit")
    return folder.expanduser().absolute()


def ensure_built(libraries: Sequence[Library], target: Target) -> list[Path]:
    """The path of each library. If all are cached, this locks, writes and starts nothing."""
    inputs = target.identity(), [path.read_bytes() for path in _BUILD_RECIPE]
    builds = []
    for library in libraries:
        snapshot = library.snapshot()
        path = cache_dir() / f"{build_name(library, snapshot, inputs)}.so"
        builds.append((library, snapshot, path))
    if not all(path.exists() for *_, path in builds):
        from .builder import Build, build_missing  # a warm import need not pay for its imports

        build_missing([Build(*build) for build in builds], target)
    return [path for *_, path in builds]
