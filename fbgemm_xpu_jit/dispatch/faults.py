"""Reports the faults that kernels leave in the runtime library."""

import atexit
import ctypes
import sys
from collections.abc import Iterable

_runtime: ctypes.CDLL | None = None


def attach(runtime: ctypes.CDLL, families: Iterable[ctypes.CDLL]) -> None:
    """Give each family the runtime's state."""
    global _runtime
    if runtime is not _runtime:
        check()  # a fault must not be left behind in the old runtime
    runtime.shared_runtime.restype = ctypes.c_void_p
    runtime.take_error.restype = ctypes.c_char_p
    for family in families:
        family.attach_runtime(ctypes.c_void_p(runtime.shared_runtime()))
    _runtime = runtime


def check() -> None:
    """Wait for queued work. Raise RuntimeError if an operator was given a bad index or offset."""
    if _runtime and (message := _runtime.take_error()):
        raise RuntimeError(message.decode())


@atexit.register
def _print_pending_fault() -> None:
    try:
        check()
    except RuntimeError as fault:
        print(f"fbgemm_xpu_jit: unreported at exit: {fault}", file=sys.stderr)
