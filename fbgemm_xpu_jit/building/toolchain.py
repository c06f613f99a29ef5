"""Finds an icpx that pairs with the installed torch."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import SetupError
from .folders import installed_copies

Version = tuple[int, int]

_ONEAPI_FOLDERS = ("/opt/intel/oneapi", "~/intel/oneapi")
_EMULATOR_VERSION = (2025, 3)
HOST_COMPILER_FIX = "Install g++ 11 or later, or set CXX to it."
INSTALL_FIX = (
    "Run `fbgemm-xpu-jit install-compiler`, which downloads Intel's compiler under Intel's "
    "licence, or put the matching icpx from Intel oneAPI on PATH."
)


@dataclass(frozen=True)
class Compiler:
    icpx: Path

    @property
    def root(self) -> Path:
        return self.icpx.parent.parent

    @property
    def sycl_runtime(self) -> Path:
        return (self.root / "lib/libsycl.so").resolve()

    @property
    def cpu_driver(self) -> Path | None:
        """The OpenCL driver that the emulator runs on, in conda's layout or oneAPI's."""
        paths = self.root / "lib/intel-ocl-cpu/libintelocl.so", self.root / "lib/libintelocl.so"
        return next(filter(Path.exists, paths), None)

    def runtime_libraries(self) -> list[Path]:
        """In loading order. oneAPI keeps two in sibling components, for setvars.sh to supply."""
        siblings = "../../tcm/latest/lib/libhwloc.so.15", "../../umf/latest/lib/libumf.so.1"
        return [*filter(Path.exists, (self.root / path for path in siblings)), self.sycl_runtime]

    def version(self) -> Version | None:
        """None if the compiler does not run."""
        answer = subprocess.run([self.icpx, "--version"], capture_output=True, text=True)
        found = re.search(r"(\d{4})\.(\d+)\.\d+", answer.stdout)
        return (int(found[1]), int(found[2])) if found else None


def wanted_version() -> Version:
    """The oneAPI release that torch was built with, or the one that the emulator is tested on."""
    release = torch.version.xpu  # such as "20250302"
    return (int(release[:4]), int(release[4:6])) if release else _EMULATOR_VERSION


def candidates() -> list[Compiler]:
    """Every icpx in sight, the preferred one first. Starts no process."""
    oneapi_roots = filter(None, (os.environ.get("ONEAPI_ROOT"), *_ONEAPI_FOLDERS))
    folders = list(map(Path, os.get_exec_path()))
    folders += sorted(installed_copies().glob("[0-9]*/bin"), reverse=True)
    for root in oneapi_roots:
        folders += sorted(Path(root).expanduser().glob("compiler/*/bin"), reverse=True)
    found = filter(None, (shutil.which("icpx", path=folder) for folder in folders))
    return [Compiler(icpx) for icpx in dict.fromkeys(Path(icpx).resolve() for icpx in found)]


def find_compiler() -> Compiler:
    """The first icpx that can build for this torch: for its XPU, or else for the emulator."""
    rejected = []
    for compiler in candidates():
        problem = _pairing_problem(compiler) if torch.version.xpu else _emulator_problem(compiler)
        if not problem:
            return compiler
        rejected.append(f"\n  {compiler.icpx} {problem}.")
    if rejected:
        raise SetupError("No usable icpx was found:" + "".join(rejected), fix=INSTALL_FIX)
    raise SetupError(
        f"icpx, Intel's SYCL compiler, is not on PATH, in {installed_copies()}, or in "
        f"{' or '.join(_ONEAPI_FOLDERS)}.",
        fix=INSTALL_FIX,
    )


def find_host_compiler() -> str:
    name = os.environ.get("CXX", "c++")
    if not (path := shutil.which(name)):
        raise SetupError(f"The C++ compiler {name!r} was not found.", fix=HOST_COMPILER_FIX)
    return path


def find_ocloc() -> str:
    if not (path := shutil.which("ocloc")):
        raise SetupError(
            "TORCH_XPU_ARCH_LIST asks for compiling ahead of time, but ocloc is not on PATH.",
            fix="Install Intel's `intel-ocloc` package, or unset the variable.",
        )
    return path


def _pairing_problem(compiler: Compiler) -> str | None:
    """torch's SYCL runtime must be as new as the compiler, with the same soname: the same year."""
    have, want = compiler.version(), wanted_version()
    if have is None:
        return "does not report its version"
    if have[0] == want[0] and have <= want:
        return None
    return (
        f"is version {have[0]}.{have[1]}, but torch {torch.__version__} was built with oneAPI "
        f"{want[0]}.{want[1]}"
    )


def _emulator_problem(compiler: Compiler) -> str | None:
    if not compiler.cpu_driver:
        return "lacks the OpenCL CPU driver that the emulator runs on"
    return location_problem(compiler.root)


def location_problem(folder: Path) -> str | None:
    """From a path with a space, the CPU driver loads but cannot create a context."""
    if not torch.version.xpu and re.search(r"\s", str(folder.resolve())):
        return "has a space in its path, where the emulator's OpenCL driver cannot start"
    return None
