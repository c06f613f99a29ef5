"""Loads built libraries and registers their operators as `torch.ops.fbgemm.*`."""

import atexit
import ctypes
import importlib
import importlib.util
import itertools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

from .errors import SetupError
from .libraries import Library

_runtime: ctypes.CDLL | None = None
_families: dict[Library, ctypes.CDLL] = {}
_definitions = torch.library.Library("fbgemm", "FRAGMENT")


def open_library(path: Path) -> ctypes.CDLL:
    """Never RTLD_GLOBAL, and never closed: SYCL keeps pointers into it."""
    try:
        return ctypes.CDLL(str(path), ctypes.RTLD_LOCAL)
    except OSError as error:
        raise SetupError(
            f"Cannot load {path}: {error}",
            fix="If it needs a newer GLIBCXX than this process has, update libstdc++ or set CXX to "
            "an older g++. If the file is damaged, delete it.",
        ) from error


def load(runtime_path: Path, family_paths: Mapping[Library, Path]) -> None:
    """Open the libraries, and supply each schema and fake kernel that FBGEMM has not."""
    global _runtime
    _import_fbgemm()
    _runtime = open_library(runtime_path)
    _runtime.shared_runtime.restype = ctypes.c_void_p
    _runtime.take_error.restype = ctypes.c_char_p
    opened = {family: open_library(path) for family, path in family_paths.items()}
    for family, library in opened.items():
        _define_missing(family, library)
    _families.update(opened)


def register(dispatch_key: str) -> None:
    assert _runtime
    runtime = ctypes.c_void_p(_runtime.shared_runtime())
    for library in _families.values():
        library.register_operators(runtime, dispatch_key.encode())


def unregister() -> None:
    for library in _families.values():
        library.unregister_operators()


def operators() -> list[str]:
    """The names of the registered operators, as in `torch.ops.fbgemm.<name>`."""
    return sorted(name for library in _families.values() for name, _ in _schemas(library))


def check() -> None:
    """Wait for queued work. Raise RuntimeError if an operator was given a bad index or offset."""
    if _runtime and (message := _runtime.take_error()):
        raise RuntimeError(message.decode())


@atexit.register
def _print_pending_fault() -> None:
    try:
        check()
    except RuntimeError as fault:
        print(f"fbgemm_xpu_jit: unreported at exit: {fault}", file=sys.stderr)


def _import_fbgemm() -> None:
    """FBGEMM has to go first, because defining a schema twice aborts the process."""
    if not importlib.util.find_spec("fbgemm_gpu"):
        return
    try:
        importlib.import_module("fbgemm_gpu")
    except Exception as error:
        raise SetupError(
            f"fbgemm_gpu is installed but cannot be imported: {error}",
            fix=f"Uninstall it, and install the fbgemm-gpu-cpu for torch {torch.__version__}.",
        ) from error


def _schemas(library: ctypes.CDLL) -> Iterator[tuple[str, str]]:
    library.operator_schema.restype = ctypes.c_char_p
    for schema in itertools.takewhile(bool, map(library.operator_schema, itertools.count())):
        yield schema.decode().partition("(")[0], schema.decode()


def _define_missing(family: Library, library: ctypes.CDLL) -> None:
    spec = importlib.util.spec_from_file_location(family.name, family.folder / "fakes.py")
    assert spec and spec.loader
    fakes = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(fakes)
    for name, schema in _schemas(library):
        if not hasattr(torch.ops.fbgemm, name):
            _definitions.define(schema)
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"fbgemm::{name}", "Meta"):
            # register_fake refuses operators for which FBGEMM names its own module as the source.
            _definitions.impl(name, getattr(fakes, name), "Meta")
