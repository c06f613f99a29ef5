"""Draws a report's baseline speed-ups: a dot for each case, and a bar for each operator's mean."""

import argparse
import collections
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(report: dict[str, Any], speedups: dict[str, list[float]]) -> Figure:
    means = {name: geometric_mean(cases) for name, cases in speedups.items()}
    names = sorted(means, key=means.__getitem__)
    every = [speedup for name in names for speedup in speedups[name]]
    figure = Figure(figsize=(9, 1.5 + len(names) / 4), layout="constrained")
    figure.suptitle(
        f"Speed-up over FBGEMM {report['fbgemm']} on {report['hardware']}\n"
        f"Geometric mean of {len(every)} cases: {geometric_mean(every):.2f}x"
    )
    axes = figure.subplots()
    axes.barh(names, [means[name] - 1 for name in names], left=1, color="#9cc3e6")
    axes.plot(every, [name for name in names for _ in speedups[name]], ".", color="#17406b")
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="FBGEMM's device time divided by ours", ymargin=0.01)
    axes.set_xlim(left=min(every) / 1.3)
    axes.xaxis.set_major_formatter("{x:g}x")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("report", type=Path, help="the JSON from `python -m benchmarks`")
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    report, speedups = json.loads(options.report.read_text()), collections.defaultdict(list)
    for case in report["cases"]:
        if case["suite"] == "baseline" and "speedup" in case:
            speedups[case["title"]].append(case["speedup"])
    if not speedups:
        parser.error("the report has no baseline case that was timed beside FBGEMM's kernel")
    # Text stays text, and one report always gives the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed-up"}):
        draw(report, speedups).savefig(options.svg, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
