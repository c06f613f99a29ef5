"""Checks and times the operators on `xpu`, or on an NVIDIA GPU beside FBGEMM's CUDA kernels."""

import argparse
import collections
import contextlib
import itertools
import json
import re
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import fbgemm_gpu
import torch
from torch.utils._pytree import tree_map_only

from . import nvidia, timing
from .cases.case import Case
from .cases.draw import Draw
from .cases.suites import SUITES, cases_of

import fbgemm_xpu_jit  # isort: skip  (nvidia silences its warning about a torch without XPU)

Row = dict[str, Any]
_ROUNDS = 7  # the two sides take turns, so that a drift in the host's speed hits both
_ROUND_US = 15_000  # slow calls are repeated less often
_FLUSH_US = 100  # a flush takes longer than this on any GPU
_COLUMNS = {
    "device_us": ("us", "{:.1f}"),
    "fbgemm_device_us": ("FBGEMM", "{:.1f}"),
    "speedup": ("speed-up", "{:.2f}x"),
    "bandwidth_share": ("of copy", "{:.0%}"),
    "wall_us": ("wall us", "{:.1f}"),
    "wall_speedup": ("speed-up", "{:.2f}x"),
    "scratch_bytes": ("scratch", "{}"),
    "fbgemm_scratch_bytes": ("FBGEMM", "{}"),
}


def has_fbgemm_kernel(operator: str, key: str) -> bool:
    """Newer operators are not in every release, and each device lacks a few."""
    keys = key, f"Autograd{key}", "CompositeImplicitAutograd", "CompositeExplicitAutograd"
    return any(
        torch._C._dispatch_has_kernel_for_dispatch_key(f"fbgemm::{operator}", each) for each in keys
    )


def measure(case: Case, device: str, bandwidth: float | None) -> Row:
    """`bandwidth` is None on the emulator, which has only a wall time."""
    arguments = case.arguments(device)
    call = case.prepared(arguments)
    result = case.result(arguments, call)
    fbgemm_xpu_jit.check()
    sides: dict[str, Any] = {"": (contextlib.nullcontext, call)}
    expected = None
    if device == "cuda":
        with nvidia.fbgemm_kernels():
            if has_fbgemm_kernel(case.operator, "CUDA"):
                sides["fbgemm_"] = nvidia.fbgemm_kernels, (peer := case.prepared(arguments))
                expected = case.result(arguments, peer)
    elif case.cpu_agrees and has_fbgemm_kernel(case.operator, "CPU"):
        expected = case.prepared(
            tree_map_only(torch.Tensor, lambda each: each.detach().cpu(), arguments)
        )()
    if expected is not None and not case.agrees(result, expected):
        sys.exit(f"{case.title}, {case.label}: the result differs from FBGEMM's")

    row: Row = {"operator": case.operator, "title": case.title, "case": case.label}
    row["compared"] = expected is not None
    if bandwidth is None:
        return row | {"wall_us": timing.wall_time(call, calls=3)}

    samples: dict[str, list[float]] = collections.defaultdict(list)
    for _, (side, (kernels, call)) in itertools.product(range(_ROUNDS), sides.items()):
        with kernels():
            once = timing.wall_time(call, calls=1)
            calls = min(max(int(_ROUND_US / once), 3), 100)
            # The autograd engine takes longer than one flush to queue anything.
            flushes = 1 + int(once / _FLUSH_US) * case.backward
            samples[f"{side}scratch_bytes"] = [timing.scratch_bytes(call)]
            samples[f"{side}device_us"].append(
                timing.device_time(call, device, min(calls, 20), flushes)
            )
            samples[f"{side}wall_us"].append(timing.wall_time(call, calls))
    row |= {key: median(times) for key, times in samples.items()}
    row["bandwidth_share"] = case.least_bytes(arguments, result) / bandwidth / row["device_us"]
    if "fbgemm_" in sides:
        row["speedup"] = row["fbgemm_device_us"] / row["device_us"]
        row["wall_speedup"] = row["fbgemm_wall_us"] / row["wall_us"]
    return row


def summarize(rows: list[Row]) -> dict[str, float]:
    compared = [row for row in rows if "speedup" in row]
    if not compared:
        return {}
    summary = {
        name: geometric_mean(row["speedup"] for row in compared if row["title"] == name)
        for name in dict.fromkeys(row["title"] for row in compared)
    }
    return summary | {
        "geometric mean": geometric_mean(row["speedup"] for row in compared),
        "worst device time": min(row["speedup"] for row in compared),
        "worst wall time": min(row["wall_speedup"] for row in compared),
    }


def print_line(label: str, cells: list[str]) -> None:
    print(f"{label:58}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, nargs="+", default=["baseline"])
    parser.add_argument("--only", type=re.compile, default="", help="a regex for operator and case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiplies random cases' sizes")
    parser.add_argument("--json", type=Path, default=Path("build/benchmark.json"))
    options = parser.parse_args()
    cases = [
        case
        for suite in options.suite
        for case in cases_of(suite, Draw(options.seed, options.scale))
        if options.only.search(f"{case.title} {case.label}")
    ]
    if not cases:
        parser.error("--only matches no case")
    options.json.parent.mkdir(parents=True, exist_ok=True)

    if not torch.accelerator.is_available():
        sys.exit("No GPU was found. FBGEMM_XPU_JIT_EMULATE=1 checks the cases on the emulator.")
    device = "xpu" if fbgemm_xpu_jit.operators() else "cuda"
    if device == "cuda":
        nvidia.load()
    emulated = device == "xpu" and not torch.version.xpu
    hardware = getattr(torch, device).get_device_name()
    bandwidth = None if emulated else timing.copy_bandwidth(device)
    note = f"copy {bandwidth / 1e3:.0f} GB/s" if bandwidth else "times say nothing about a GPU"
    print(f"{hardware}, {note}; torch {torch.__version__}, FBGEMM {fbgemm_gpu.__version__}")

    rows: list[Row] = []
    for case in sorted(cases, key=lambda case: case.title):
        torch.manual_seed(options.seed)
        row = measure(case, device, bandwidth)
        columns = {key: column for key, column in _COLUMNS.items() if key in row}
        if not rows or rows[-1]["title"] != case.title:
            print_line(case.title, [title for title, _ in columns.values()])
        print_line(f"  {case.label}", [form.format(row[key]) for key, (_, form) in columns.items()])
        rows.append(row)

    summary = summarize(rows)
    for name, speedup in summary.items():
        print_line(name, [f"{speedup:.2f}x"])
    report = {
        "hardware": hardware,
        "copy_gb_per_s": bandwidth and bandwidth / 1e3,
        "torch": str(torch.__version__),
        "fbgemm": fbgemm_gpu.__version__,
        "suite": options.suite,
        "seed": options.seed,
        "scale": options.scale,
        "speedups": summary,
        "cases": rows,
    }
    options.json.write_text(json.dumps(report, indent=1) + "\n")
    print(f"Wrote {options.json}")


if __name__ == "__main__":
    main()
