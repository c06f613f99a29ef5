"""Prints a run as a table, and keeps it as JSON."""

import json
import platform
from pathlib import Path
from statistics import geometric_mean

import fbgemm_gpu
import torch

from .measure import Row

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


class Report:
    """The file is whole after each case, so a run that crashes still leaves one."""

    def __init__(self, path: Path, device: str, bandwidth: float | None, **settings: float) -> None:
        properties = getattr(torch, device).get_device_properties()
        self._path = path
        self._rows: list[Row] = []
        self._about = {
            "hardware": properties.name,
            "driver": getattr(properties, "driver_version", None),  # CUDA does not give it
            "copy_gb_per_s": bandwidth and round(bandwidth / 1e3),
            "system": platform.platform(),
            "torch": str(torch.__version__),
            "fbgemm": fbgemm_gpu.__version__,
            **settings,
        }
        print(", ".join(f"{key} {value}" for key, value in self._about.items() if value))
        if not bandwidth:
            print("These times say nothing about a GPU.")
        path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, row: Row) -> None:
        columns = {key: column for key, column in _COLUMNS.items() if key in row}
        if not self._rows or self._rows[-1]["title"] != row["title"]:
            _print_line(row["title"], [title for title, _ in columns.values()])
        cells = [form.format(row[key]) for key, (_, form) in columns.items()]
        notes = [f"  {key}: {row[key]}" for key in ("error", "fbgemm_error") if key in row]
        _print_line(f"  {row['case']}", cells + notes)
        self._rows.append(row)
        self._write(speedups=None)

    def finish(self) -> int:
        """Returns the number of cases that failed."""
        speedups = _summarize([row for row in self._rows if "speedup" in row])
        for name, speedup in speedups.items():
            _print_line(name, [f"{speedup:.2f}x"])
        self._write(speedups)
        print(f"Wrote {self._path}")
        return sum("error" in row for row in self._rows)

    def _write(self, speedups: dict[str, float] | None) -> None:
        """A case to a line, to four digits."""
        rows = (
            {
                key: float(f"{cell:.4g}") if type(cell) is float else cell
                for key, cell in row.items()
            }
            for row in self._rows
        )
        head = json.dumps(self._about | {"speedups": speedups}, indent=1).removesuffix("\n}")
        lines = ",\n  ".join(map(json.dumps, rows))
        self._path.write_text(f'{head},\n "cases": [\n  {lines}\n ]\n}}\n')


def _summarize(rows: list[Row]) -> dict[str, float]:
    if not rows:
        return {}
    means = {
        suite: geometric_mean(row["speedup"] for row in rows if row["suite"] == suite)
        for suite in dict.fromkeys(row["suite"] for row in rows)
    }
    return means | {
        "worst device time": min(row["speedup"] for row in rows),
        "worst wall time": min(row["wall_speedup"] for row in rows),
    }


def _print_line(label: str, cells: list[str]) -> None:
    print(f"{label:58}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
