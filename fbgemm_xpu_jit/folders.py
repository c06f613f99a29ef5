"""Where the package keeps each user's files."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .errors import SetupError


def cache_dir() -> Path:
    override = os.environ.get("FBGEMM_XPU_JIT_CACHE_DIR")
    folder = Path(override) if override else platformdirs.user_cache_path("fbgemm_xpu_jit")
    return folder.expanduser().absolute()


def create_cache_dir() -> None:
    cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)


def installed_copies() -> Path:
    """Where `install-compiler` puts each version. Not in the cache, which is disposable."""
    return platformdirs.user_data_path("fbgemm_xpu_jit") / "compilers"


@contextlib.contextmanager
def logged_search() -> Iterator[None]:
    """Give a failed search for a compiler a log in the cache, as a failed build has."""
    try:
        yield
    except SetupError as error:
        log = cache_dir() / "compiler.log"
        with contextlib.suppress(OSError):  # a read-only cache must not hide the error
            create_cache_dir()
            log.write_text(f"{error}\nPATH={os.environ.get('PATH')}\n")
            error = SetupError(error.cause, error.fix, log)
        raise error from None
