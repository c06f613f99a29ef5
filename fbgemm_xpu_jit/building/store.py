"""The files in the cache's folder. It may hold others' files too, so ours are known by name.

A library is `<build name>.<checksum>.so`. No two builds have one checksum, so publishing never
replaces a file that another host has mapped, and a builder needs to see no file but its own.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .folders import SEARCH_LOG, create_private, lock
from .trust import require_private, require_private_folder

SIZE_LIMIT = 500 * 10**6
_OURS = re.compile(r"(\w+)_[0-9a-f]{20}\.(?:[0-9a-f]{16}\.so|log|\w{8}\.partial)")


@dataclass(frozen=True)
class Entry:
    path: Path
    library: str
    size: int
    # Reading a library sets its access time, on most file systems once a day.
    last_used: float


def find(folder: Path, build_name: str) -> Path | None:
    """A whole library of that name, which no other user could have written."""
    try:
        require_private_folder(folder)
        for path in sorted(_builds_named(build_name, folder)):
            require_private(path)
            if path.name == _file_name(build_name, path.read_bytes()):
                return path
    except (FileNotFoundError, NotADirectoryError):
        pass
    return None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Building and cleaning exclude each other."""
    create_private(folder)
    with lock(folder / "fbgemm_xpu_jit.lock", "build"):
        yield


def staging(folder: Path, build_name: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(".partial", f"{build_name}.", folder)


def publish(built: Path, folder: Path) -> Path:
    built.chmod(0o755)
    with built.open("rb") as file:
        os.fsync(file.fileno())
        return built.replace(folder / _file_name(built.stem, file.read()))


def entries(folder: Path) -> list[Entry]:
    """Libraries, logs and staging folders, the most recently used first."""
    found = []
    for path in folder.glob("*"):
        if match := _OURS.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                status = path.lstat()
                used = max(status.st_atime, status.st_mtime)
                found.append(Entry(path, match[1], status.st_size, used))
    return sorted(found, key=lambda entry: entry.last_used, reverse=True)


def usage(held: list[Entry]) -> str:
    return f"{sum(entry.size for entry in held) / 1e6:.1f} of {SIZE_LIMIT / 1e6:.0f} MB"


def trim(folder: Path, keep: list[Path]) -> None:
    """Under the lock: remove what killed builds left, and the least used of what is too much."""
    total = 0
    for entry in sorted(entries(folder), key=lambda entry: entry.path not in keep):
        total += entry.size
        if entry.path.suffix == ".partial" or (total > SIZE_LIMIT and entry.path not in keep):
            _remove(entry.path)


def clean(folder: Path, unused_for_days: float = 0) -> list[Entry]:
    """Returns what it removed. A process that has loaded a library keeps it."""
    if not folder.exists():
        return []
    with locked(folder):
        since = time.time() - unused_for_days * 86400 if unused_for_days else float("inf")
        removed = [entry for entry in entries(folder) if entry.last_used < since]
        for entry in removed:
            _remove(entry.path)
        (folder / SEARCH_LOG).unlink(missing_ok=True)
    return removed


def _builds_named(build_name: str, folder: Path) -> list[Path]:
    """A glob would compile a pattern for each library, at every import."""
    names = os.listdir(folder)  # noqa: PTH208
    return [folder / name for name in names if name.startswith(build_name) and name.endswith(".so")]


def _file_name(build_name: str, contents: bytes) -> str:
    return f"{build_name}.{hashlib.sha256(contents).hexdigest()[:16]}.so"


def _remove(path: Path) -> None:
    if path.suffix == ".partial":
        shutil.rmtree(path, ignore_errors=True)  # a killed build's compiler may still write there
    else:
        path.unlink(missing_ok=True)
