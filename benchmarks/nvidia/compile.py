"""Compiles the package's sources for an NVIDIA GPU. Needs icpx and a CUDA toolkit, but no GPU."""

import os
import subprocess
import tempfile
from pathlib import Path

import torch

from fbgemm_xpu_jit.building.libraries import Library
from fbgemm_xpu_jit.building.target import DEVICE_FLAGS, HOST_FLAGS
from fbgemm_xpu_jit.building.toolchain import find_compiler

_HERE = Path(__file__).resolve().parent
_OUTPUT = _HERE.parent.parent / "build/nvidia"
_CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
_ARCHITECTURE = "sm_80"  # the driver compiles this PTX for any later GPU
# A call that is not inlined copies the kernel's functor to the stack. The global offset option
# would give each kernel a twin, and so each function a second caller.
_LLVM_OPTIONS = (
    "-inline-threshold=100000",
    "-inline-cold-callsite-threshold=100000",
    "-enable-global-offset=false",
)
_OLDEST_TORCH = "-DTORCH_TARGET_VERSION=0x020b000000000000"


def ensure_built(library: Library) -> Path:
    """Only sources name a build, so it can be copied to a GPU host with another torch."""
    route = [path.read_bytes() for path in sorted(_HERE.rglob("*.?pp"))] + [
        Path(__file__).read_bytes()
    ]
    name = library.build_name(route, DEVICE_FLAGS, HOST_FLAGS)
    path = _OUTPUT / f"{name}.so"
    if not path.exists():
        print(f"Building {library.name} for NVIDIA", flush=True)
        _OUTPUT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_OUTPUT) as folder:
            _compile(library, name, Path(folder)).rename(path)
    return path


def _compile(library: Library, name: str, folder: Path) -> Path:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, check=True)

    compiler = find_compiler()
    llvm, lib = compiler.root / "bin/compiler", compiler.root / "lib"
    common = [*HOST_FLAGS, f"-DTORCH_EXTENSION_NAME={name}", f"-I{library.root}"]
    kernels = sorted(library.folder.glob("*.sycl"))
    if library.name == "runtime":
        units = [library.folder / "runtime.cpp", _HERE / "platform.cpp"]
    else:
        units = [*kernels, *library.folder.glob("*.cpp"), _HERE / "family_ptx.cpp"]
        # icpx's own packaging fails on CUDA 13's fatbinary, so stop at bitcode and finish by hand.
        for kernel in kernels:
            run(
                compiler.icpx, *common, *DEVICE_FLAGS, "-O3", "-fsycl", "-fsycl-device-only",
                f"-fsycl-targets=nvidia_gpu_{_ARCHITECTURE}", f"--cuda-path={_CUDA}",
                "-fno-sycl-decompose-functor", "-fno-sycl-dead-args-optimization", "-w",
                "-x", "c++", kernel, "-o", f"{kernel.stem}.bc",
            )  # fmt: skip
        run(llvm / "llvm-link", *(f"{kernel.stem}.bc" for kernel in kernels), "-o", "all.bitcode")
        run(
            llvm / "llvm-link", "--suppress-warnings", "-only-needed", "all.bitcode",
            lib / "devicelib-nvptx64-nvidia-cuda.bc",
            lib / "clc/remangled-l64-signed_char.libspirv-nvptx64-nvidia-cuda.bc",
            _CUDA / "nvvm/libdevice/libdevice.10.bc", "-o", "linked.bitcode",
        )  # fmt: skip
        run(
            llvm / "clang", "-cc1", "-triple", "nvptx64-nvidia-cuda", "-target-cpu", _ARCHITECTURE,
            "-target-feature", "+ptx87", "-fsycl-is-device", "-O3", "-S",
            *(word for option in _LLVM_OPTIONS for word in ("-mllvm", option)),
            "-x", "ir", "linked.bitcode", "-o", "family.ptx",
        )  # fmt: skip

    # The host half is plain C++. It links to nothing, so it needs no CUDA build of torch.
    headers = compiler.root / "include", _CUDA / "include", Path(torch.__path__[0], "include")
    run(
        os.environ.get("CXX", "c++"), f"-I{_HERE}", *common, _OLDEST_TORCH, "-w", "-fPIC",
        "-shared", *(f"-isystem{path}" for path in headers),
        "-x", "c++", *units, "-o", "library.so",
    )  # fmt: skip
    return folder / "library.so"
