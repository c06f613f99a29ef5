"""Where the package keeps each user's files."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ..errors import SetupError
from .trust import require_private_folder

SEARCH_LOG = "fbgemm_xpu_jit.log"


def cache_dir() -> Path:
    override = os.environ.get("FBGEMM_XPU_JIT_CACHE_DIR")
    return _fixed(Path(override) if override else platformdirs.user_cache_path("fbgemm_xpu_jit"))


@functools.cache
def _fixed(folder: Path) -> Path:
    """A relative path stays where it first pointed, whatever the process's folder becomes."""
    return folder.expanduser().resolve()


def create_private(folder: Path) -> None:
    """New parents are private too, whatever the umask. What exists and is not is refused."""
    for each in *reversed(folder.parents), folder:
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)
    require_private_folder(folder)


def writable_ancestor(folder: Path) -> Path | None:
    """`folder`, or the nearest one above it that exists, if this user can write there."""
    nearest = next(filter(Path.exists, (folder, *folder.parents)))
    return nearest if nearest.is_dir() and os.access(nearest, os.W_OK) else None


@contextlib.contextmanager
def lock(path: Path, task: str) -> Iterator[None]:
    """A waiter says what it waits for. The kernel frees the lock of a killed process."""
    from filelock import FileLock, Timeout  # a warm import need not pay for it

    file_lock = FileLock(path)
    try:
        held = file_lock.acquire(blocking=False)
    except Timeout:
        print(f"fbgemm_xpu_jit: waiting for another process's {task} ({path})", file=sys.stderr)
        held = file_lock.acquire()
    with held:
        yield


def installed_copies() -> Path:
    """Where `install-compiler` puts each version. Not in the cache, which is disposable."""
    return platformdirs.user_data_path("fbgemm_xpu_jit") / "compilers"


@contextlib.contextmanager
def logged_search() -> Iterator[None]:
    """Give a failed search for a compiler a log in the cache, as a failed build has."""
    try:
        yield
    except SetupError as error:
        log = cache_dir() / SEARCH_LOG
        with contextlib.suppress(OSError, SetupError):  # an unusable cache must not hide the error
            create_private(log.parent)
            log.write_text(f"{error}\nPATH={os.environ.get('PATH')}\n")
            error = SetupError(error.cause, error.fix, log)
        raise error from None
