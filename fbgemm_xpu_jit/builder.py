"""Builds libraries side by side, each in a process and a folder of its own, and publishes them."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import ninja
from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from .errors import SetupError
from .folders import cache_dir, create_cache_dir, logged_search
from .libraries import EMULATOR, UNIT_SUFFIXES, Library, Snapshot
from .target import Target
from .toolchain import Compiler, find_compiler

_POLL_SECONDS = 0.05
_ERROR_LINES = 8


@dataclass(frozen=True)
class Build:
    library: Library
    snapshot: Snapshot
    path: Path

    @property
    def units(self) -> list[str]:
        return [name for name in self.snapshot if name.endswith(UNIT_SUFFIXES)]

    @property
    def log(self) -> Path:
        return self.path.with_suffix(".log")


def build_missing(builds: Sequence[Build], target: Target) -> None:
    cache = cache_dir()
    try:
        create_cache_dir()
        with _locked(cache / "build.lock"):
            if missing := [build for build in builds if not build.path.exists()]:
                _run_all(missing, target, _checked_compiler(target))
    except OSError as error:
        raise SetupError(
            f"Cannot build in {cache}: {error}",
            fix="Make it writable and free some space, or set FBGEMM_XPU_JIT_CACHE_DIR.",
        ) from error


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"fbgemm_xpu_jit: waiting for another process's build ({path})", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _checked_compiler(target: Target) -> Compiler:
    with logged_search():
        host_compiler = os.environ.get("CXX", "c++")
        if not shutil.which(host_compiler):
            raise SetupError(
                f"The C++ compiler {host_compiler!r} was not found.",
                fix="Install g++ 11 or later, or set CXX to it.",
            )
        return target.compiler or find_compiler()


def _run_all(builds: list[Build], target: Target, compiler: Compiler) -> None:
    max_jobs = os.environ.get("MAX_JOBS", "")
    jobs = int(max_jobs) if max_jobs.isdigit() and int(max_jobs) else len(os.sched_getaffinity(0))
    at_once = min(jobs, len(builds))
    progress = tqdm(
        desc=f"fbgemm_xpu_jit: building {', '.join(build.library.name for build in builds)}",
        total=sum(len(build.units) + 1 for build in builds),
        bar_format="{desc} {n}/{total} |{bar:20}| {elapsed}",
        mininterval=0,
    )
    waiting, published_steps = list(builds), 0
    running: dict[subprocess.Popen[bytes], tuple[Build, Path]] = {}
    with progress, contextlib.ExitStack() as cleanup:
        while waiting or running:
            if waiting and len(running) < at_once:
                build = waiting.pop(0)
                folder = cleanup.enter_context(_staged(build, target, compiler))
                worker = _worker(build, folder, target, compiler, jobs // at_once)
                running[cleanup.enter_context(worker)] = build, folder
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                build, folder = running.pop(process)
                _publish(build, folder, succeeded=process.returncode == 0)
                published_steps += len(build.units) + 1
            compiled = sum(
                min(len(list(folder.glob("*.o"))), len(build.units))
                for build, folder in running.values()
            )
            if published_steps + compiled > progress.n:
                progress.update(published_steps + compiled - progress.n)


@contextlib.contextmanager
def _staged(build: Build, target: Target, compiler: Compiler) -> Iterator[Path]:
    """A folder with the sources, and the SYCL home that the build is to see."""
    with tempfile.TemporaryDirectory(prefix="partial-", dir=build.path.parent) as name:
        folder = Path(name)
        for file, contents in build.snapshot.items():
            (folder / "src" / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / "src" / file).write_bytes(contents)

        # Only libsycl: a conda compiler's lib/ also has a newer libstdc++ than the process may.
        links = {"lib/libsycl.so": compiler.sycl_runtime}
        links |= {f"include/{path.name}": path for path in (compiler.root / "include").iterdir()}
        if target.compiler:
            links["include/c10"] = EMULATOR.folder / "include/c10"
        if target.emulator:
            links |= dict.fromkeys(["lib/libc10_xpu.so", "lib/libtorch_xpu.so"], target.emulator)
        for link, destination in links.items():
            (folder / "sycl" / link).parent.mkdir(parents=True, exist_ok=True)
            (folder / "sycl" / link).symlink_to(destination)
        yield folder


@contextlib.contextmanager
def _worker(
    build: Build, folder: Path, target: Target, compiler: Compiler, jobs: int
) -> Iterator[subprocess.Popen[bytes]]:
    """The compiler's environment goes to the worker alone: it can break torch in this process."""
    request = {
        "name": build.path.stem,
        "units": build.units,
        "flags": target.flags(),
        "is_emulator": build.library == EMULATOR,
        "preload": [
            str(p) for p in (compiler.sycl_runtime, target.emulator) if p and target.compiler
        ],
    }
    (folder / "bin").mkdir()
    (folder / "bin/icpx").symlink_to(compiler.icpx)
    (folder / "bin/ninja").symlink_to(Path(ninja.BIN_DIR, "ninja"))
    environment = os.environ | {
        "PATH": os.pathsep.join(["/proc/self/cwd/bin", *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "MAX_JOBS": str(jobs),
        "TORCH_XPU_ARCH_LIST": "",  # the flags carry it
    }
    with build.log.open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("build_worker.py"), json.dumps(request)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)  # ninja passes it on to the compilers
            process.wait()


def _publish(build: Build, folder: Path, succeeded: bool) -> None:
    if succeeded:
        with (folder / build.path.name).open("rb") as built:
            os.fsync(built.fileno())
        (folder / build.path.name).replace(build.path)
        return
    log = build.log.read_text(errors="replace")
    log = log.replace("/proc/self/cwd/src", str(build.library.root))
    build.log.write_text(log)
    errors = list(dict.fromkeys(re.findall(r"^(?:.*\berror\b.*|\w*Error: .*)$", log, re.MULTILINE)))
    summary = "\n".join((errors or log.splitlines()[-_ERROR_LINES:])[:_ERROR_LINES])
    raise SetupError(
        f"Building {build.library.folder} failed:\n{summary}",
        fix="Correct the source if you edited it. Otherwise check that g++ is version 11 or later "
        "and that the disk has space.",
        log=build.log,
    )
