"""Runs `cpp_extension.load` for one library. The builder starts it as a script, in a staged folder.

`load` pastes paths into shell commands unquoted. It therefore sees only links in that folder,
through a path that has no user's text in it.
"""

import ctypes
import json
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

from torch.utils import cpp_extension

HERE = "/proc/self/cwd"


def build(
    name: str, units: list[str], flags: dict[str, list[str]], is_emulator: bool, preload: list[str]
) -> None:
    Path("torch").symlink_to(cpp_extension._TORCH_PATH)
    cpp_extension._TORCH_PATH = f"{HERE}/torch"
    cpp_extension.TORCH_LIB_PATH = f"{HERE}/torch/lib"
    cpp_extension.SYCL_HOME = f"{HERE}/sycl"
    cpp_extension._SYCL_DLINK_FLAGS += flags["device_link"]  # load() has no argument for these

    host_flags, link_flags = flags["host"], []
    if is_emulator:  # it provides the libraries that with_sycl would link to
        host_flags += [f"-isystem {HERE}/sycl/include", "-fvisibility=default", "-O1"]
        link_flags += [f"-L{HERE}/sycl/lib", "-lsycl", "-Wl,-soname,libfbgemm_xpu_emulator.so"]
    for library in preload:  # load() opens its result, which proves that it links
        ctypes.CDLL(library)

    with mock.patch.object(sysconfig, "get_path", return_value=None):  # nothing needs Python.h
        cpp_extension.load(
            name,
            [f"{HERE}/src/{unit}" for unit in units],
            extra_cflags=host_flags,
            extra_sycl_cflags=flags["device"],
            extra_ldflags=link_flags,
            extra_include_paths=[f"{HERE}/src"],
            build_directory=HERE,
            with_sycl=not is_emulator,
            is_python_module=False,
            verbose=True,
        )


if __name__ == "__main__":
    try:
        build(**json.loads(sys.argv[1]))
    except RuntimeError as error:
        if not isinstance(error.__cause__, subprocess.CalledProcessError):
            raise
        sys.exit(1)  # the compiler has said why
