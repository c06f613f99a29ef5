"""Gives each library's build, from the cache or by building it."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SetupError
from . import store
from .folders import cache_dir
from .libraries import Library
from .target import Target

_BUILD_RECIPE = Path(__file__).with_name("extension.py").read_bytes()


@dataclass(frozen=True)
class Built[T]:
    value: T
    was_cached: bool


def build_name(library: Library, target: Target) -> str:
    return library.build_name(target.identity(), _BUILD_RECIPE)


def obtain[T](
    libraries: Sequence[Library], target: Target, use: Callable[[Path], T]
) -> list[Built[T]]:
    """Call `use` on each build's file. If all are cached, this locks, writes and starts nothing."""
    folder, names = cache_dir(), [build_name(library, target) for library in libraries]
    try:
        found = [path for name in names if (path := store.find(folder, name))]
        if len(found) == len(names):
            with contextlib.suppress(FileNotFoundError):  # cleaned away just now
                return [Built(use(path), was_cached=True) for path in found]

        from .builder import build_all  # a warm import need not pay for its imports

        with store.locked(folder):
            cached = {name: path for name in names if (path := store.find(folder, name))}
            store.trim(folder, keep=list(cached.values()))
            missing = {n: each for n, each in zip(names, libraries, strict=True) if n not in cached}
            paths = cached | (build_all(missing, target, folder) if missing else {})
            return [Built(use(paths[name]), was_cached=name in cached) for name in names]
    except OSError as error:
        raise SetupError(
            f"Cannot build in {folder}: {error}",
            fix="Make it writable and free some space, or set FBGEMM_XPU_JIT_CACHE_DIR.",
        ) from None


def open_library(path: Path) -> ctypes.CDLL:
    """Never RTLD_GLOBAL, and never closed: SYCL and the dispatcher keep pointers into it."""
    try:
        return ctypes.CDLL(str(path), ctypes.RTLD_LOCAL)
    except OSError as error:
        path.stat()  # if it is gone, say that instead
        if "GLIBCXX_" in str(error) or "CXXABI_" in str(error):
            raise SetupError(
                f"{path} needs a newer libstdc++ than this process has: {error}",
                fix="Update the libstdc++ named there (in conda, `conda install libstdcxx-ng`), or "
                "set CXX to an older g++.",
            ) from None
        raise SetupError(
            f"Cannot load {path}: {error}",
            fix="If its file system is mounted noexec, set FBGEMM_XPU_JIT_CACHE_DIR to another. "
            "Otherwise run `fbgemm-xpu-jit doctor`.",
        ) from None
