"""The IPython extension and the example notebook, on a real Jupyter kernel."""

import contextlib
import re
import sys
import textwrap

import nbformat
import pytest
from nbclient import NotebookClient

from fbgemm_xpu_jit.building import libraries

from .checkouts import edit, with_built, with_scale_built
from .processes import ROOT

pytestmark = pytest.mark.emulator

START = """
import torch, fbgemm_xpu_jit
%load_ext fbgemm_xpu_jit
ones, ops = torch.ones(1, device="xpu"), torch.ops.fbgemm
"""


def fill(value, name="fill", bound="size"):
    return f"""%%sycl
        #include <numeric>
        struct Fill {{
          float* out;
          uint32_t size;
          void operator()(SubGroup group) const {{
            if (group.lane < {bound}) out[group.lane] = {value};
          }}
        }};
        Tensor fill(const Call& call, Tensor like, double) {{
          const Buffer out = buffer(like = call.output(like, like.sizes()));
          launch(call.stream(), 1, Fill{{out.as<float>(), out.size}});
          return like;
        }}
        FBGEMM_XPU_OPERATOR(fill, "{name}(Tensor like, float unused) -> Tensor");
        """


def shown(cell):
    """What a front end shows: without colours, and with each line as last drawn."""
    parts = (
        output.get("text") or "\n".join(output.get("traceback", [])) or output.data["text/plain"]
        for output in cell.outputs
    )
    return re.sub("\x1b.*?m|[^\n]*\r", "", "".join(parts))


@contextlib.contextmanager
def kernel_in(folder):
    """Yields a function that runs a cell."""
    client = NotebookClient(nbformat.v4.new_notebook(), timeout=600, allow_errors=True)

    def run(source):
        source = textwrap.dedent(source)
        client.nb.cells.append(nbformat.v4.new_code_cell(source))
        return shown(client.execute_cell(client.nb.cells[-1], len(client.nb.cells) - 1))

    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = sys.executable  # whatever kernels the user has installed
    with client.setup_kernel(cwd=str(folder), cleanup_kc=True):
        yield run


def test_the_example_notebook(checkout, monkeypatch):
    monkeypatch.delenv("FBGEMM_XPU_JIT_EMULATE")
    with_built(checkout, [each for each in libraries.families() if each.name != "permute"])
    notebook = nbformat.read(ROOT / "examples/hot_reload.ipynb", as_version=4)
    with kernel_in(checkout.parent) as run:
        outputs = [run(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    expected = [
        r"fbgemm_xpu_jit: building permute \|█+\| 3/3 .*\n'emulated XPU'",
        r"tensor\(\[2, 0, 1\].*",
        "",
        r".*3/3.*\nReloaded in .*: permute compiled .*\ntensor\(\[102, 100, 101\].*",
        "",
        r".*\n.*old kernels.*\n.*permute/invert_permute.hpp:41:\d+: error: .*kLains.*\n"
        r"(.*\n){3,9}tensor\(\[102, 100, 101\].*",
        r".*old kernels.*\n.*kLains.*\nReloaded in .*: permute from the cache .*\n"
        r"tensor\(\[2, 0, 1\].*",
        r".*2/2.*\nRegistered torch.ops.fbgemm.segment_ids in .*\n",
        "segment_ids matches torch.repeat_interleave\n",
        ".* per loop .*\n",
    ]
    for pattern, output in zip(expected, outputs, strict=True):
        assert re.fullmatch(pattern, output), output


def test_a_cell_replaces_its_operator_each_time_it_runs(checkout):
    with_scale_built(checkout)
    with kernel_in(checkout) as run:
        run(START)
        for value in 1, 2:
            assert "building cell" in run(fill(value))
            assert run("ops.fill(ones, 0).item()") == f"{value}.0"

        failure = run(fill("misspelt"))
        assert re.search(r"SourceError: .*\n<cell>:7:\d+: error: .*misspelt.*\n +7 \| +if", failure)
        assert "Traceback" not in failure and run("ops.fill(ones, 0).item()") == "2.0"

        assert re.fullmatch("Registered torch.ops.fbgemm.fill in .*\n", run(fill(1)))
        assert run("ops.fill(ones, 0).item()") == "1.0"


def test_the_newest_definition_runs_and_cells_follow_their_headers(checkout):
    with_scale_built(checkout)
    header = checkout / "sycl_src/primitives/mine.hpp"
    header.write_text("constexpr float kMine = 7;")
    with kernel_in(checkout) as run:
        run(START)
        run(fill("kMine", name="scale"))
        assert run("ops.scale(ones, 3).item()") == "7.0"
        header.write_text("constexpr float kMine = 8;")
        assert run("ops.scale(ones, 3).item()").endswith("(primitives/mine.hpp)\n8.0")

        kernel = checkout / "sycl_src/scale/kernels.sycl"
        edit(checkout / "sycl_src/scale/fakes.py", "Tensor\n", "Tensor  # no code changes\n")
        assert run("ops.scale(ones, 3).item()").endswith("\n8.0")
        edit(kernel, "* factor", "+ factor")
        assert run("ops.scale(ones, 3).item()").endswith("; cell removed\n4.0")
        run(fill("kMine", name="scale"))
        assert run("ops.scale(ones, 3).item()") == "8.0"

        run("%unload_ext fbgemm_xpu_jit")
        kernel.write_text("not C++")
        assert run("ops.scale(ones, 3).item()") == "4.0"


def test_an_older_cell_neither_comes_back_nor_blocks_its_correction(checkout):
    with_scale_built(checkout)
    (checkout / "beside.hpp").write_text("constexpr float kBeside = 1;")
    older = fill("kBeside").replace("<numeric>", '"beside.hpp"')
    older += 'FBGEMM_XPU_OPERATOR(fill, "alias(Tensor like, float unused) -> Tensor");'
    both = "ops.fill(ones, 0).item(), ops.alias(ones, 0).item()"
    with kernel_in(checkout) as run:
        run(START)
        run(older)
        run(fill(2))
        run("%cd ..")
        (checkout / "beside.hpp").write_text("constexpr float kBeside = 3;")
        assert run(both).endswith("\n(2.0, 3.0)")

        (checkout / "beside.hpp").write_text("constexpr float kBeside = ;")
        edit(checkout / "sycl_src/runtime/runtime.cpp", "a call was", "some call was")
        assert f"{checkout}/beside.hpp:1:" in run("pass")
        assert "Registered" in run(
            older.replace('"beside.hpp"', "<numeric>").replace("kBeside", "4")
        )
        assert run(both) == "(4.0, 4.0)"


def test_interrupting_the_reload_stops_the_cell(checkout):
    with_scale_built(checkout)
    interrupt_soon = """
        import os, pathlib, signal, threading, time
        def interrupt():
            while not list(pathlib.Path("cache").glob("*.partial/build.ninja")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        """
    with kernel_in(checkout) as run:
        run(START)
        run(interrupt_soon)
        edit(checkout / "sycl_src/scale/kernels.sycl", "* factor", "+ factor")
        assert run("ops.scale(ones, 3).item()").endswith("interrupted, so the cell did not run.")
        assert run("ops.scale(ones, 3).item()").endswith("\n4.0")


def test_a_cell_that_could_not_run_rightly_is_refused(checkout):
    with_scale_built(checkout)
    shared_name = fill(1).replace("SubGroup group", "sycl::nd_item<1>").replace("group.lane", "0")
    with kernel_in(checkout) as run:
        run(START)
        output = run(shared_name.replace("launch(call.stream(),", "submit(call.stream().queue, 1,"))
        assert re.search("kernel .*Fill has a name that every build shares.*\nFix: ", output)
        assert "declares no operator" in run("%%sycl\nint nothing;")
        no_tensor = 'int64_t f(const Call&) { return 1; } FBGEMM_XPU_OPERATOR(f, "f() -> int");'
        assert "has no tensor argument" in run(f"%%sycl\n{no_tensor}")
        assert "takes no arguments" in run("%%sycl fast\nint nothing;")
        assert run("fbgemm_xpu_jit.operators()") == "['scale']"


def test_arguments_of_every_kind_reach_a_cell(checkout):
    with_scale_built(checkout)
    cell = """%%sycl
        std::tuple<Tensor, int64_t> pick(const Call& call, std::vector<Tensor> tensors,
            std::optional<Tensor> other, std::vector<int64_t> at, bool last, Text text) {
          return {other.value_or(tensors[at[last]]), text.size()};
        }
        FBGEMM_XPU_OPERATOR(pick, "pick.one(Tensor[] tensors, Tensor? other, int[] at, bool last, "
                                  "str text) -> (Tensor, int)");
        """
    with kernel_in(checkout) as run:
        run(START)
        assert "Registered torch.ops.fbgemm.pick.one" in run(cell)
        picked = run("ops.pick.one([ones, ones * 2], None, [0, 1], True, 'abc')")
        assert picked == "(tensor([2.], device='xpu:0'), 3)"


def test_the_sanitizer_reports_a_cells_line_and_spares_the_kernel(checkout, monkeypatch):
    monkeypatch.setenv("FBGEMM_XPU_JIT_SANITIZE", "1")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # with it, ipykernel does not show what C++ prints
    with kernel_in(checkout) as run:
        run(START)
        run(fill(1, bound="size + 1"))
        output = run("ops.fill(ones, 0).cpu(); import time; time.sleep(1)")
        assert re.search("out-of-bounds.*\nWRITE.*\n.* cell/cell.sycl:7\n", output)
        assert run("ops.scale(ones, 3).item()") == "3.0"
