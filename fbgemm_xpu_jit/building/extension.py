"""Compiles one library with `torch.utils.cpp_extension.load`. This file is part of the cache key.

`cpp_extension` takes its settings from the environment and its own globals. Each build therefore
gets a private copy of the module: the process stays as it was, and none has to import torch again.
"""

import functools
import importlib.util
import io
import logging
import os
import subprocess
import sys
import sysconfig
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ninja
import torch

from .libraries import SOURCE_ROOT, Library
from .target import Target
from .toolchain import Compiler

# `load` pastes paths into shell commands unquoted. It therefore sees only what is staged in the
# build's folder, through a path that has no user's text in it.
_HERE = "/proc/self/cwd"
STAGED_SOURCES = f"{_HERE}/src"
# For the sanitizer's reports. A build serves every copy of the tree, so it can name none.
_PATHS_FROM_THE_TREE = f"-fdebug-prefix-map={STAGED_SOURCES}/=", "-fdebug-compilation-dir=."
_COPY_NAME = "torch.utils._cpp_extension_for_fbgemm_xpu_jit"
logging.getLogger(_COPY_NAME).setLevel(logging.ERROR)  # it warns of toolkits that we do not use


def compile_library(
    library: Library,
    name: str,
    target: Target,
    compiler: Compiler,
    folder: Path,
    jobs: int,
    run_ninja: Callable[..., None],
) -> Path:
    """Build in the empty `folder`. `run_ninja` stands in for `subprocess.run`."""
    _stage(library, target, compiler, folder)
    flags, is_emulator = target.flags(), library.name == "emulator"
    host_flags = list(flags["host"])
    # The random id gives each build a checksum of its own.
    link_flags = ["-Wl,--no-undefined", "-Wl,--build-id=uuid"]
    if is_emulator:  # it provides the libraries that with_sycl would link to
        host_flags += [f"-isystem {_HERE}/sycl/include", "-fvisibility=default", "-O1"]
        link_flags += [f"-L{_HERE}/sycl/lib", "-lsycl", "-Wl,-soname,libfbgemm_xpu_emulator.so"]

    cpp_extension = _private_cpp_extension(folder, jobs, run_ninja)
    # `load` has no argument for the device link.
    cpp_extension._SYCL_DLINK_FLAGS += [
        *flags["device_link"],
        f"-fsycl-max-parallel-link-jobs={jobs}",
    ]
    cpp_extension.load(
        name,
        [f"{STAGED_SOURCES}/{unit}" for unit in library.units],
        extra_cflags=host_flags,
        extra_sycl_cflags=[*flags["device"], *_PATHS_FROM_THE_TREE],
        extra_ldflags=link_flags,
        extra_include_paths=[STAGED_SOURCES],
        build_directory=str(folder),
        with_sycl=not is_emulator,
        is_python_module=False,
    )
    return folder / f"{name}.so"


def _stage(library: Library, target: Target, compiler: Compiler, folder: Path) -> None:
    files = {f"src/{file}": text for file, text in library.files.items() if file[0] != "/"}
    links = {
        "torch": Path(torch.__path__[0]),
        "bin/icpx": compiler.icpx,
        "bin/ninja": Path(ninja.BIN_DIR, "ninja"),
        # Only libsycl: a conda compiler's lib/ also has a newer libstdc++ than the process may.
        "sycl/lib/libsycl.so": compiler.sycl_runtime,
        **{f"sycl/include/{path.name}": path for path in (compiler.root / "include").iterdir()},
    }
    if target.compiler:
        links["sycl/include/c10"] = SOURCE_ROOT / "emulator/include/c10"
    if target.emulator:
        files["sycl/lib/libc10_xpu.so"] = files["sycl/lib/libtorch_xpu.so"] = target.emulator

    for file in *files, *links:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
    for file, contents in files.items():
        (folder / file).write_bytes(contents)
    for link, destination in links.items():
        (folder / link).symlink_to(destination)


def _private_cpp_extension(folder: Path, jobs: int, run_ninja: Callable[..., None]) -> Any:
    environment = os.environ | {
        "PATH": os.pathsep.join([f"{_HERE}/bin", *os.get_exec_path()]),
        "TMPDIR": _HERE,  # a killed compiler's files go with the folder
        "MAX_JOBS": str(jobs),
        "TORCH_XPU_ARCH_LIST": "",  # the flags carry it
        "TORCH_NO_COMPILER_WRAPPER": "1",  # ccache could never hit: each build has its own name
        "LC_ALL": "C",  # we read the messages
    }
    spec = importlib.util.spec_from_file_location(
        _COPY_NAME, Path(torch.utils.__path__[0], "cpp_extension.py")
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(
        os=_altered(os, environ=environment),
        subprocess=_altered(
            subprocess,
            run=run_ninja,
            check_output=functools.partial(subprocess.check_output, cwd=folder, env=environment),
        ),
        sys=_altered(sys, stdout=io.StringIO(), stderr=io.StringIO()),  # it flushes them, or None
        sysconfig=_altered(sysconfig, get_path=_nothing),  # nothing needs Python.h
        _TORCH_PATH=f"{_HERE}/torch",
        TORCH_LIB_PATH=f"{_HERE}/torch/lib",
        SYCL_HOME=f"{_HERE}/sycl",
        _import_module_from_library=_nothing,  # it is opened from the cache, if at all
    )
    # The name is the version. Hashing would look for the sources in this process's folder.
    module.JIT_EXTENSION_VERSIONER.bump_version_if_changed = lambda *_, **__: 0
    return module


def _altered(module: types.ModuleType, **replacements: object) -> types.SimpleNamespace:
    return types.SimpleNamespace(**vars(module) | replacements)


def _nothing(*_: object, **__: object) -> None:
    return None
