"""Checks and times the operators on `xpu`, or on an NVIDIA GPU beside FBGEMM's CUDA kernels."""

import argparse
import re
import sys
from pathlib import Path

import torch

from . import nvidia, timing
from .cases.draw import Draw
from .cases.suites import SUITES, cases_of
from .measure import measure
from .report import Report

import fbgemm_xpu_jit  # isort: skip  (nvidia silences its warning about a torch without XPU)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, nargs="+", default=["baseline"])
    parser.add_argument("--only", type=re.compile, default="", help="a regex for operator and case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiplies random cases' sizes")
    parser.add_argument("--json", type=Path, default=Path("build/benchmark.json"))
    options = parser.parse_args()
    if not 0 < options.scale <= 100:
        parser.error("--scale must be over 0, and at most 100")
    cases = [
        (suite, case)
        for suite in options.suite
        for case in cases_of(suite, Draw(options.seed, options.scale))
        if options.only.search(f"{case.title} {case.label}")
    ]
    if not cases:
        parser.error("--only matches no case")

    if not torch.accelerator.is_available():
        sys.exit("No GPU was found. FBGEMM_XPU_JIT_EMULATE=1 checks the cases on the emulator.")
    device = "xpu" if fbgemm_xpu_jit.operators() else "cuda"
    if device == "cuda":
        nvidia.load()
    emulated = device == "xpu" and not torch.version.xpu
    bandwidth = None if emulated else timing.copy_bandwidth(device)

    report = Report(options.json, device, bandwidth, seed=options.seed, scale=options.scale)
    for suite, case in sorted(cases, key=lambda each: each[1].title):
        torch.manual_seed(options.seed)
        report.add({"suite": suite} | measure(case, device, bandwidth))
    if failures := report.finish():
        sys.exit(f"{failures} of {len(cases)} cases failed.")


if __name__ == "__main__":
    main()
