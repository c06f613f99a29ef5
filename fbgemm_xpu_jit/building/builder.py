"""Builds libraries side by side, each in a folder of its own, and publishes them."""

import os
import shlex
import subprocess
import threading
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import loky

from ..errors import DOCTOR_FIX, SetupError
from . import diagnostics, store
from .extension import compile_library
from .folders import logged_search
from .libraries import Library
from .progress import progress
from .soundness import require_sound
from .target import Target
from .toolchain import Compiler, find_compiler, find_host_compiler, find_ocloc

_POLL_SECONDS = 0.1
_STEP_MARK = "[step "


def build_all(libraries: Mapping[str, Library], target: Target, cache: Path) -> dict[str, Path]:
    """From build names to published files. The first failure, or Ctrl-C, stops every compiler."""
    with logged_search():
        find_host_compiler()
        compiler = target.compiler or find_compiler()
        if target.architectures:
            find_ocloc()
    max_jobs = os.environ.get("MAX_JOBS", "")
    jobs = int(max_jobs) if max_jobs.isdecimal() and int(max_jobs) else loky.cpu_count()
    at_once, stop = min(jobs, len(libraries)), threading.Event()
    builds = [
        _Build(library, name, target, compiler, cache, jobs // at_once, stop)
        for name, library in libraries.items()
    ]
    names = ", ".join(library.name for library in libraries.values())
    with (
        progress(f"building {names}", sum(build.steps for build in builds)) as show,
        ThreadPoolExecutor(at_once) as pool,
    ):
        try:
            futures = {build.name: pool.submit(build.run) for build in builds}
            while True:
                done, running = wait(futures.values(), _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                show(sum(build.steps_done for build in builds))
                if not running:
                    return {name: future.result() for name, future in futures.items()}
        finally:
            stop.set()


@dataclass
class _Build:
    library: Library
    name: str
    target: Target
    compiler: Compiler
    cache: Path
    jobs: int
    stop: threading.Event
    output: bytes = b""

    @property
    def steps(self) -> int:
        return len(self.library.units) + 1

    @property
    def steps_done(self) -> int:
        return min(self.output.count(_STEP_MARK.encode()), self.steps)

    def run(self) -> Path:
        if self.stop.is_set():
            raise CancelledError
        with store.staging(self.cache, self.name) as staged:
            try:
                return store.publish(self._compile(Path(staged)), self.cache)
            except SetupError as error:
                diagnostics.blame_full_disk(error, self.cache)
                raise

    def _compile(self, folder: Path) -> Path:
        try:
            built = compile_library(
                self.library, self.name, self.target, self.compiler, folder, self.jobs, self._ninja
            )
        except subprocess.CalledProcessError as error:  # it asks each tool for its version
            raise SetupError(f"A build tool does not run: {error}", fix=DOCTOR_FIX) from None
        require_sound(self.library, self.name, folder)
        return built

    def _ninja(self, command: list[str], cwd: str, env: dict[str, str], **_: object) -> None:
        with subprocess.Popen(
            command,
            cwd=cwd,
            env=env | {"NINJA_STATUS": f"{_STEP_MARK}%f] ", "CLICOLOR_FORCE": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            while process.returncode is None:
                try:
                    self.output = process.communicate(timeout=_POLL_SECONDS)[0]
                except subprocess.TimeoutExpired as unfinished:
                    self.output = unfinished.output or b""
                    if self.stop.is_set():
                        process.terminate()  # ninja passes it on to the compilers
        if process.returncode and self.stop.is_set():
            raise CancelledError
        output = diagnostics.with_users_paths(self.library, self.output.decode(errors="replace"))
        log = self.cache / f"{self.name}.log"
        log.write_text(f"{shlex.join(command)}\n{output}", "utf-8", "replace")
        if process.returncode:
            raise diagnostics.failure(self.library, output, log)
