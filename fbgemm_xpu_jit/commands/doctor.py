"""Examines the set-up. Each check returns what it found, or raises `SetupError` with the fix.

Checks import what they need themselves, so that one broken package hides no other finding.
"""

import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..building import store
from ..building.folders import cache_dir, writable_ancestor
from ..building.trust import require_private, require_private_folder
from ..errors import SetupError
from . import driver_cache

_OLDEST_TORCH, _OLDEST_GCC = "2.11", 11
_PROBE_SECONDS = 900  # it may have to build
_DRIVER_FIX = (
    "Install Intel's GPU driver with Level Zero, join the group of /dev/dri/renderD*, and unset "
    "ONEAPI_DEVICE_SELECTOR and ZE_AFFINITY_MASK."
)


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str = ""


def examine() -> Iterator[Finding]:
    yield _finding("system", _system)
    yield (torch_found := _finding("torch", _torch))
    yield _finding("cache", _cache)
    if not torch_found.ok:
        return
    yield _finding("FBGEMM", _fbgemm)
    yield _finding("C++ compiler", _host_compiler)
    yield _finding("icpx", _icpx)
    yield _finding("device code", _device_code)
    yield (devices := _finding("devices", _devices))
    if devices.ok and not _emulated():
        yield _finding("driver cache", lambda: _driver_cache(devices.detail))
    if devices.ok:
        yield _finding("kernel", lambda: _probe("kernel"))


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except SetupError as error:
        detail = error.cause + f"\nLog: {error.log}" * bool(error.log)
        return Finding(name, False, detail, error.fix or "Correct what this names.")
    except (OSError, subprocess.SubprocessError) as error:
        return Finding(name, False, str(error), "Repair or reinstall what this names.")


def _emulated() -> bool:
    return os.environ.get("FBGEMM_XPU_JIT_EMULATE") == "1"


def _system() -> str:
    if platform.machine() != "x86_64":
        raise SetupError(f"{platform.machine()} is unsupported.", fix="Use an x86-64 machine.")
    return f"{platform.platform()}, Python {platform.python_version()}"


def _torch() -> str:
    try:
        import torch
    except Exception as error:
        raise SetupError(
            f"torch cannot be imported: {error}",
            fix="Use a shell that has not sourced oneAPI's setvars.sh, or reinstall torch.",
        ) from None
    if torch.__version__ < _OLDEST_TORCH:
        raise SetupError(f"{torch.__version__} is too old.", f"Install {_OLDEST_TORCH} or later.")
    return f"{torch.__version__}, {'with' if torch.version.xpu else 'without'} XPU support"


def _cache() -> str:
    folder = cache_dir()
    entries = store.entries(folder)
    require_private_folder(folder)
    for entry in entries:
        if entry.path.suffix == ".so":
            require_private(entry.path)
    writable = writable_ancestor(folder)
    if not (writable or entries):
        raise SetupError(
            f"{folder} is empty and cannot be written.", fix="Set FBGEMM_XPU_JIT_CACHE_DIR."
        )
    free = f"{shutil.disk_usage(writable).free / 1e9:.1f} GB free" if writable else "read-only"
    return f"{folder}: {store.usage(entries)}, {free}"


def _fbgemm() -> str:
    if not importlib.util.find_spec("fbgemm_gpu"):
        return "not installed, and not needed"
    return _probe("fbgemm")


def _host_compiler() -> str:
    from ..building.toolchain import HOST_COMPILER_FIX, find_host_compiler

    path = find_host_compiler()
    answer = subprocess.run([path, "-dumpversion"], capture_output=True, text=True).stdout.strip()
    major = answer.partition(".")[0]
    if not major.isdecimal() or int(major) < _OLDEST_GCC:
        raise SetupError(f"{path} is version {answer or 'unknown'}.", fix=HOST_COMPILER_FIX)
    return f"{path}, version {answer}"


def _icpx() -> str:
    import torch

    from ..building.toolchain import INSTALL_FIX, find_compiler, wanted_version

    compiler = find_compiler()
    if not (version := compiler.version()):
        raise SetupError(f"{compiler.icpx} does not run.", fix=INSTALL_FIX)
    partner = "torch's oneAPI {}.{}".format(*wanted_version())
    return "{}, version {}.{}, pairs with {}".format(
        compiler.icpx, *version, partner if torch.version.xpu else "the emulator"
    )


def _device_code() -> str:
    from ..building.target import Target
    from ..building.toolchain import find_ocloc

    target = Target()
    code = "SPIR-V" + ", sanitized" * bool(target.sanitizer)
    if target.architectures:
        code += f", and {', '.join(target.architectures)} ahead of time with {find_ocloc()}"
    return code


def _devices() -> str:
    import torch

    if _emulated():
        return "emulated on the CPU; no Intel GPU is used"
    if not torch.version.xpu:
        raise SetupError(
            "This torch cannot use an Intel GPU, and the emulator is off.",
            fix="Install an XPU build of torch, or set FBGEMM_XPU_JIT_EMULATE=1 to use the CPU.",
        )
    return _probe("devices")


def _driver_cache(devices: str) -> str:
    folder = driver_cache.folder(devices.rpartition("driver ")[2])
    return f"{folder}, {len(list(folder.rglob('*.l0_cache')))} programs"


def _probe(name: str) -> str:
    """In a process of its own, because a bad driver or library can crash it."""
    script = Path(__file__).with_name("probe.py")
    ran = subprocess.run(
        [sys.executable, script, name, json.dumps(sys.path)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_PROBE_SECONDS,
    )
    answers = [line for line in ran.stdout.splitlines() if line.startswith('{"detail"')]
    fix = {"fbgemm": "Install the fbgemm-gpu-cpu that matches torch, or uninstall it."}.get(
        name, "Run `fbgemm-xpu-jit install-compiler --force`." if _emulated() else _DRIVER_FIX
    )
    if not answers:
        last = "".join(ran.stderr.splitlines()[-1:])
        raise SetupError(f"The check ended with status {ran.returncode}. {last}".strip(), fix)
    answer = json.loads(answers[-1])
    if ran.returncode:
        raise SetupError(answer["detail"], answer.get("fix") or fix, answer.get("log"))
    return str(answer["detail"])
