"""Times one call, in microseconds."""

import statistics
import time
from collections.abc import Callable

import torch

_CACHE_FLUSH_BYTES = 512 << 20  # more than any GPU's last-level cache


def wall_time(call: Callable[[], object], calls: int, rounds: int = 1) -> float:
    """The time for each of `calls` back to back. On small inputs it is the host's cost."""
    times = []
    for _ in range(rounds):
        torch.accelerator.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.accelerator.synchronize()
        times.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(times)


def device_time(call: Callable[[], object], device: str, calls: int = 100) -> float:
    """The median time between events, with a cold cache."""
    flush = torch.empty(_CACHE_FLUSH_BYTES // 4, dtype=torch.int32, device=device)
    spans = [[torch.Event(device, enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in spans:
        flush.zero_()
        start.record()
        call()
        end.record()
    torch.accelerator.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in spans) * 1e3


def copy_bandwidth(device: str) -> float:
    """Bytes read and written for each microsecond of a large copy."""
    source = torch.randn(1 << 28, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / device_time(lambda: target.copy_(source), device, calls=20)
