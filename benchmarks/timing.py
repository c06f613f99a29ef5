"""Measures one call. Times are in microseconds."""

import statistics
import time
from collections.abc import Callable

import torch

_CACHE_FLUSH_BYTES = 512 << 20  # more than any GPU's last-level cache


def wall_time(call: Callable[[], object], calls: int) -> float:
    """The time for each of `calls` back to back. On small inputs it is the host's cost."""
    torch.accelerator.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) / calls * 1e6


def device_time(call: Callable[[], object], device: str, calls: int, flushes: int = 1) -> float:
    """The median time between events, with a cold cache. Flushing gives the host a head start."""
    flush = torch.empty(_CACHE_FLUSH_BYTES // 4, dtype=torch.int32, device=device)
    spans = [[torch.Event(device, enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in spans:
        for _ in range(flushes):
            flush.zero_()
        start.record()
        call()
        end.record()
    torch.accelerator.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in spans) * 1e3


def scratch_bytes(call: Callable[[], object]) -> int:
    """Device memory that a call takes beyond its result."""
    torch.accelerator.reset_peak_memory_stats()
    _result = call()
    return torch.accelerator.max_memory_allocated() - torch.accelerator.memory_allocated()


def copy_bandwidth(device: str) -> float:
    """Bytes read and written for each microsecond of a large copy."""
    source = torch.randn(1 << 28, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / device_time(lambda: target.copy_(source), device, calls=20)
