"""Shows a long task: as a bar in a terminal or a notebook, and as two lines in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from ..frontend import in_notebook


class _Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own lock would fix multiprocessing's start method, and its monitor is a thread."""

    _lock = threading.RLock()
    monitor_interval = 0


@contextlib.contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes how many of `total` steps are done."""
    label = f"fbgemm_xpu_jit: {task}"
    if not (in_notebook() or (sys.stderr and sys.stderr.isatty())):
        started = time.monotonic()
        print(label, file=sys.stderr, flush=True)
        yield lambda _: None
        print(f"fbgemm_xpu_jit: done in {time.monotonic() - started:.1f} s", file=sys.stderr)
        return
    stream = sys.stdout if in_notebook() else sys.stderr  # a notebook paints stderr red
    bar = _Bar(
        desc=label,
        total=total,
        file=stream,
        bar_format="{desc} |{bar:20}| {n}/{total} {elapsed}",
        mininterval=0.5,
        miniters=0,
    )
    try:
        yield lambda done: bar.update(done - bar.n)
    finally:
        bar.close()
        stream.flush()  # or an error overtakes the end of the line
