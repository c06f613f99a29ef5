"""The per-user cache: one file for each build, named after everything that went into it."""

import os
from collections.abc import Sequence
from pathlib import Path

from .folders import cache_dir
from .libraries import Library, Snapshot, build_name
from .target import Target

_BUILD_RECIPE = [Path(__file__).with_name(name) for name in ("builder.py", "build_worker.py")]


def cached_path(library: Library, target: Target, snapshot: Snapshot | None = None) -> Path:
    recipe = [path.read_bytes() for path in _BUILD_RECIPE]
    name = build_name(library, snapshot or library.snapshot(), target.identity(), recipe)
    return cache_dir() / f"{name}.so"


def ensure_built(libraries: Sequence[Library], target: Target) -> list[Path]:
    """The path of each library. If all are cached, this locks, writes and starts nothing."""
    snapshots = {library: library.snapshot() for library in libraries}
    paths = {library: cached_path(library, target, snapshots[library]) for library in libraries}
    if not all(map(os.path.exists, paths.values())):
        from .builder import Build, build_missing  # a warm import need not pay for its imports

        build_missing([Build(each, snapshots[each], paths[each]) for each in libraries], target)
    return list(paths.values())
