"""Checks one case against FBGEMM, and then times it."""

import collections
import contextlib
import itertools
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from . import nvidia, timing
from .cases.case import Case
from .inputs import Arguments

import fbgemm_xpu_jit  # isort: skip  (nvidia silences its warning about a torch without XPU)

Row = dict[str, Any]
Call = Callable[[], Any]
_ROUNDS = 7  # the two sides take turns, so that a drift in the host's speed hits both
_ROUND_US = 15_000  # slow calls are repeated less often
_FLUSH_US = 100  # a flush takes longer than this on any GPU


def measure(case: Case, device: str, bandwidth: float | None) -> Row:
    """`bandwidth` is None on the emulator, which has only a wall time."""
    row: Row = {"operator": case.operator, "title": case.title, "case": case.label}
    try:
        return row | _check_and_time(case, device, bandwidth)
    except RuntimeError as error:  # such as a lack of memory, which the next case may not have
        return row | {"error": _first_line(error)}


def _check_and_time(case: Case, device: str, bandwidth: float | None) -> Row:
    arguments = case.arguments(device)
    call = case.prepared(arguments)
    result = case.result(arguments, call)
    fbgemm_xpu_jit.check()
    row: Row = {}
    try:
        peer, expected = _fbgemms(case, arguments, device)
    except (RuntimeError, ValueError) as error:
        peer, expected, row["fbgemm_error"] = None, None, _first_line(error)
    row["compared"] = expected is not None
    if expected is not None and not case.agrees(result, expected):
        return row | {"error": "The result differs from FBGEMM's."}
    if bandwidth is None:
        return row | {"wall_us": timing.wall_time(call, calls=3)}

    row |= _times(call, peer, device, case.backward)
    row["bandwidth_share"] = case.least_bytes(arguments, result) / bandwidth / row["device_us"]
    if peer:
        row["speedup"] = row["fbgemm_device_us"] / row["device_us"]
        row["wall_speedup"] = row["fbgemm_wall_us"] / row["wall_us"]
    return row


def _fbgemms(case: Case, arguments: Arguments, device: str) -> tuple[Call | None, Any]:
    """Its call on the same device, and its result there or on the CPU. Either may be None."""
    if device == "cuda":
        with nvidia.fbgemm_kernels():
            if _has_kernel(case.operator, "CUDA"):
                return (peer := case.prepared(arguments)), case.result(arguments, peer)
    elif case.cpu_agrees and _has_kernel(case.operator, "CPU"):
        on_cpu = tree_map_only(torch.Tensor, lambda each: each.detach().cpu(), arguments)
        return None, case.prepared(on_cpu)()
    return None, None


def _has_kernel(operator: str, key: str) -> bool:
    """Newer operators are not in every release, and each device lacks a few."""
    keys = key, f"Autograd{key}", "CompositeImplicitAutograd", "CompositeExplicitAutograd"
    return any(
        torch._C._dispatch_has_kernel_for_dispatch_key(f"fbgemm::{operator}", each) for each in keys
    )


def _times(ours: Call, peer: Call | None, device: str, backward: bool) -> Row:
    sides: list[Any] = [("", contextlib.nullcontext, ours)]
    sides += [("fbgemm_", nvidia.fbgemm_kernels, peer)] * bool(peer)
    samples: dict[str, list[float]] = collections.defaultdict(list)
    for _, (side, kernels, call) in itertools.product(range(_ROUNDS), sides):
        with kernels():
            once = timing.wall_time(call, calls=1)
            calls = min(max(int(_ROUND_US / once), 3), 100)
            # The autograd engine takes longer than one flush to queue anything.
            flushes = 1 + int(once / _FLUSH_US) * backward
            samples[f"{side}scratch_bytes"] = [timing.scratch_bytes(call)]
            samples[f"{side}device_us"].append(
                timing.device_time(call, device, min(calls, 20), flushes)
            )
            samples[f"{side}wall_us"].append(timing.wall_time(call, calls))
    return {key: median(times) for key, times in samples.items()}


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
