"""`python -m benchmarks.builds` times imports, reloads and `%%sycl` cells."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

_ROUNDS = 3
_EXAMPLE = Path(__file__).resolve().parent.parent / "examples/hot_reload.ipynb"


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def one_process(name: str) -> dict[str, float]:
    """The import, which `name` describes. With a full cache, it goes on to edit a kernel."""
    import fbgemm_gpu  # noqa: F401

    times = {name: timed(lambda: __import__("fbgemm_xpu_jit"))}
    return times | (edits() if name == "Import, full cache" else {})


def edits() -> dict[str, float]:
    import fbgemm_xpu_jit
    from fbgemm_xpu_jit.editing.notebook import sycl

    permute = torch.tensor([1, 2, 0], device="xpu")

    def save_and_run(path: Path, text: str, expected: list[int]) -> None:
        path.write_text(text)
        fbgemm_xpu_jit.reload()
        assert torch.ops.fbgemm.invert_permute(permute).tolist() == expected

    def make_typo() -> None:
        with contextlib.suppress(fbgemm_xpu_jit.SourceError):
            save_and_run(kernel, original.replace(store, f"{store}typo + "), expected=[])

    def rebuild(path: Path) -> float:
        path.write_text(f"{path.read_text()}// edited\n")
        return timed(fbgemm_xpu_jit.reload)

    cells = ("".join(cell["source"]) for cell in json.loads(_EXAMPLE.read_text())["cells"])
    cell = next(text for text in cells if text.startswith("%%sycl")).removeprefix("%%sycl\n")
    with tempfile.TemporaryDirectory() as folder:
        kernel = fbgemm_xpu_jit.edit_sources(folder) / "permute/invert_permute.hpp"
        original, store = kernel.read_text(), "[targets[i]] = "
        edited = original.replace(store, f"{store}1 + ")
        save_and_run(kernel, original, [2, 0, 1])
        return {
            "Kernel edit to result": timed(lambda: save_and_run(kernel, edited, [3, 1, 2])),
            "Typo to error": timed(make_typo),
            "Undo to result": timed(lambda: save_and_run(kernel, original, [2, 0, 1])),
            "Reload with no change": timed(fbgemm_xpu_jit.reload),
            "The example's %%sycl cell": timed(lambda: sycl("", cell)),
            "Slowest rebuild of a family": max(map(rebuild, Path(folder).glob("*/kernels.sycl"))),
        }


def one_round(cache: Path) -> dict[str, float]:
    def run(name: str) -> dict[str, float]:
        command = [sys.executable, "-m", "benchmarks.builds", name]
        environment = os.environ | {"FBGEMM_XPU_JIT_CACHE_DIR": str(cache)}
        output = subprocess.check_output(command, env=environment, text=True)
        return dict(json.loads(output.splitlines()[-1]))

    times = run("Import, empty cache")
    for library in set(cache.glob("*.so")) - set(cache.glob("emulator_*")):  # a GPU needs none
        library.unlink()
    return times | run("Import, cache with the emulator alone") | run("Import, full cache")


def main() -> None:
    rounds = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append(one_round(Path(cache)))
    for name in rounds[0]:
        seconds = [times[name] for times in rounds]
        print(f"{name:<40}{statistics.median(seconds):7.3f} s, at most {max(seconds):.3f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one_process(sys.argv[1])))
    else:
        main()
