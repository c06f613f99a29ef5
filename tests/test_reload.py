"""`reload()`, in real processes that edit the small example family."""

import re

import pytest

from .checkouts import SCALE, with_scale_built
from .processes import python

pytestmark = pytest.mark.emulator

EDITING = """
import shutil, pytest
from fbgemm_xpu_jit import SetupError, SourceError, check, edit_sources, operators, reload
tree = fbgemm_xpu_jit.SOURCE_ROOT
def edit(file, old, new):
    assert old in (tree / file).read_text()
    (tree / file).write_text((tree / file).read_text().replace(old, new))
def changes():
    return [(each.library, each.status, *each.files) for each in reload().changes]
def add_family(name, operator):
    shutil.copytree(tree / "scale", tree / name)
    edit(f"{name}/operators.cpp", '"scale(', f'"{operator}(')
    for unit in "operators.cpp", "kernels.sycl":
        edit(f"{name}/{unit}", '"scale/', f'"{name}/')
"""


@pytest.fixture
def editing(checkout):
    """Runs code that asserts for itself, and returns what it printed."""
    with_scale_built(checkout)
    return lambda code: python(SCALE, EDITING, code, cwd=checkout)


def test_ten_reloads_always_run_the_newest_code_and_the_process_exits_cleanly(editing):
    output = editing(
        """
        edit("scale/kernels.sycl", "values[at] * factor", "0.f")
        for value in range(1, 11):
            edit("scale/kernels.sycl", f"= {value - 1}.f", f"= {value}.f")
            assert changes() == [("scale", "compiled", "scale/kernels.sycl")]
            assert scaled() == value
        """
    )
    assert all(re.match("scaled|fbgemm_xpu_jit: (building|done)", x) for x in output.splitlines())


def test_what_exists_stays_valid_and_undoing_is_a_cache_hit(editing):
    output = editing(
        """
        import threading
        from fbgemm_xpu_jit import emulator
        ones, operator = torch.ones(1, device="xpu"), torch.ops.fbgemm.scale.default
        class Model(torch.nn.Module):
            def forward(self, values):
                return operator(values, 3.0)
        compiled = torch.compile(Model(), fullgraph=True)
        assert compiled(ones).item() == 3
        torch.compiler.set_stance("fail_on_recompile")
        assert not reload() and repr(reload()) == "Nothing changed."

        edit("scale/kernels.sycl", "* factor", "+ factor")
        print(reload())
        assert compiled(ones).item() == Model()(ones).item() == 4

        edit("scale/kernels.sycl", "+ factor", "* factor")
        with emulator.held(stream := torch.accelerator.current_stream()):
            queued = operator(ones, 3.0)
            assert changes() == [("scale", "cached", "scale/kernels.sycl")]
            later = operator(ones, 3.0)
            assert not stream.query()
        assert (queued.item(), later.item()) == (4, 3)

        seen, stop = set(), threading.Event()
        def call():
            while not stop.is_set():
                seen.add(scaled())
        (caller := threading.Thread(target=call)).start()
        for old, new in ["*+", "+*"] * 100:
            edit("scale/kernels.sycl", f"{old} factor", f"{new} factor")
            reload()
        assert caller.is_alive()
        stop.set()
        assert seen == {3, 4}
        """
    )
    assert re.search(r"Reloaded in \S+ s: scale compiled \(scale/kernels.sycl\)", output)
    assert "Warning" not in output and "Overriding" not in output


def test_a_failure_names_the_users_line_and_swaps_nothing(editing):
    editing(
        """
        tree = edit_sources("my kernels")
        edit("scale/kernels.sycl", "* factor", "+ factor")
        for file, old, new, message in [
            ("scale/kernels.hpp", "float factor", "flaot factor", "hpp:6:49: error: .*flaot"),
            ("scale/operators.cpp", "call.output", "call.outptu", "cpp:9:.*outptu.*\\n +9 . "),
            ("scale/operators.cpp", "float factor)", "Tensor factor)", "its function is .Tensor"),
            ("scale/operators.cpp", "return scaled;", "/* return */", "error: no return statement"),
            ("scale/operators.cpp", "// The", '#include "runtime/launch.hpp" //', "no device code"),
            ("scale/fakes.py", "import Tensor", "import Tenser", "fakes.py:1 raised ImportError"),
        ]:
            edit(file, old, new)
            with pytest.raises(SourceError, match=message) as failure:
                reload()
            assert "/proc/" not in str(failure.value) and len(str(failure.value).splitlines()) < 25
            assert f"{tree}/{file}" in str(failure.value) or "schema" in str(failure.value)
            assert scaled() == 3
            edit(file, new, old)
        assert reload() and scaled() == 4
        """
    )


def test_a_composition_is_added_edited_and_removed(editing):
    editing(
        """
        script, values = tree / "scale/compositions.py", torch.ones(1, device="xpu")
        text = (
            "import torch; from fbgemm_xpu_jit.dispatch.declarations import composition\\n"
            "@composition('(Tensor values) -> Tensor')\\n"
            "def grow(values): return values * torch.ops.fbgemm.scale(values.detach(), {})"
        )
        for factor in 3, 40:
            script.write_text(text.format(factor))
            assert reload() and operators() == ["grow", "scale"]
            leaf = values.clone().requires_grad_()
            assert torch.autograd.grad(torch.ops.fbgemm.grow(leaf), leaf)[0].item() == factor
            with torch.inference_mode():
                assert torch.ops.fbgemm.grow(values).item() == factor
        script.unlink()
        assert reload() and operators() == ["scale"]
        with pytest.raises(NotImplementedError):
            torch.ops.fbgemm.grow(values)
        """
    )


def test_only_the_families_that_an_edit_reaches_are_rebuilt(editing):
    editing(
        """
        add_family("twin-ops", "twin")
        edit("twin-ops/kernels.sycl", "namespace fbgemm_xpu::kernels {",
             '#include "primitives/divisor.hpp"\\nnamespace fbgemm_xpu::kernels {')
        assert changes() == [("twin-ops", "compiled")] and operators() == ["scale", "twin"]
        assert torch.ops.fbgemm.twin(torch.ones(1, device="xpu"), 5).item() == 5

        edit("primitives/divisor.hpp", "once", "once ")
        edit("primitives/positions.hpp", "once", "once ")
        assert changes() == [("twin-ops", "compiled", "primitives/divisor.hpp")]

        edit("scale/fakes.py", "values.shape", "7")
        assert changes() == [("scale", "cached", "scale/fakes.py")]
        assert torch.ops.fbgemm.scale(torch.ones(1, device="meta"), 3).shape == (7,)
        (tree / "scale/fakes.py").unlink()
        assert changes() == [("scale", "cached", "scale/fakes.py")]
        with pytest.raises(NotImplementedError):
            torch.ops.fbgemm.scale(torch.ones(1, device="meta"), 3)

        formula = "def scale(forward, *_): return forward(), lambda grads: [grads[0] * {}], ()"
        for factor in 3, 40:
            (tree / "scale/gradients.py").write_text(formula.format(factor))
            assert changes() == [("scale", "cached", "scale/gradients.py")]
            values = torch.ones(1, device="xpu", requires_grad=True)
            torch.ops.fbgemm.scale(values, 3).backward()
            assert values.grad.item() == factor

        (tree / "twin-ops").rename(tree / ".hidden")
        assert changes() == [("twin-ops", "removed")] and operators() == ["scale"]
        with pytest.raises(NotImplementedError):
            torch.ops.fbgemm.twin(torch.ones(1, device="xpu"), 5)
        (tree / ".hidden").rename(tree / "twin-ops")
        assert changes() == [("twin-ops", "cached")]
        assert torch.ops.fbgemm.twin(torch.ones(1, device="xpu"), 5).item() == 5
        """
    )


def test_a_clash_with_another_family_or_with_fbgemm_is_refused(editing):
    editing(
        """
        add_family("twin", "scale")
        with pytest.raises(SourceError, match="Both scale and twin declare scale"):
            reload()
        edit("twin/operators.cpp", '"scale(', '"invert_permute(')
        with pytest.raises(SourceError, match="already defined as fbgemm::invert_permute"):
            reload()
        edit("twin/operators.cpp", '"invert_permute(', '"name(')
        with pytest.raises(SourceError, match="cannot be called torch.ops.fbgemm.name"):
            reload()
        assert operators() == ["scale"] and scaled() == 3
        """
    )


def test_a_schema_of_our_own_may_change_under_old_handles(editing):
    editing(
        """
        old, ones = torch.ops.fbgemm.scale.default, torch.ones(1, device="xpu")
        edit("scale/operators.cpp", "double factor)", "double factor, int64_t more)")
        edit("scale/operators.cpp", "(values), factor,", "(values), factor + more,")
        edit("scale/operators.cpp", "float factor)", "float factor, int more=10)")
        reload()
        assert torch.ops.fbgemm.scale(ones, 3, more=1).item() == 4
        assert scaled() == old(ones, 3).item() == 13
        """
    )


def test_editing_the_runtime_loses_no_fault(editing):
    editing(
        """
        edit("scale/kernels.sycl", "float factor;", "float factor; Fault fault;")
        edit("scale/kernels.sycl", "factor}", "factor, stream.fault}")
        edit("scale/kernels.sycl", "scaled[at] =", "fault.raise(); scaled[at] =")
        reload()
        scaled()
        edit("runtime/runtime.cpp", "a call was", "some call was")
        with pytest.raises(RuntimeError, match="fbgemm::scale: a call was"):
            reload()
        assert changes() == [("runtime", "cached", "runtime/runtime.cpp")]
        scaled()
        with pytest.raises(RuntimeError, match="fbgemm::scale: some call"):
            check()
        """
    )


def test_headers_outside_the_tree_never_go_stale(editing):
    editing(
        """
        import os, pathlib, sys, threading, time
        header = pathlib.Path.cwd().parent / "mine/k.hpp"
        header.parent.mkdir()
        os.environ["CPATH"], sys.stderr = str(header.parent), None
        edit("scale/kernels.sycl", "* factor;", '*\\n#include "k.hpp"\\n;')
        for value in 10, 20:
            header.write_text(str(value))
            assert reload() and scaled() == value

        def save_during_the_build():
            while not list(pathlib.Path("cache").glob("*.partial")):
                time.sleep(0.01)
            header.write_text("40")
        edit("scale/kernels.sycl", "k.hpp", str(header))
        threading.Thread(target=save_during_the_build).start()
        with pytest.raises(SetupError, match="k.hpp was saved during the build"):
            reload()
        assert reload() and scaled() == 40
        """
    )


def test_a_child_forked_during_a_build_can_reload(checkout):
    with_scale_built(checkout)
    fork = """
        import os, pathlib, signal, threading, time
        edit("scale/kernels.sycl", "* factor", "+ factor")
        threading.Thread(target=reload).start()
        while not list(pathlib.Path("cache").glob("*.partial/.ninja_*")):
            time.sleep(0.01)
        if not os.fork():
            signal.alarm(120)
            os._exit(reload().changes[0].status != "cached")
        assert os.wait()[1] == 0
        """
    python("import fbgemm_xpu_jit", EDITING, fork, cwd=checkout)


def test_edit_sources_never_overwrites(editing):
    editing(
        """
        import pathlib
        packaged = tree
        for path in packaged.rglob("*.*"):
            path.chmod(0o444)
        tree = edit_sources("copies/first")
        assert (tree / "scale/kernels.sycl").stat().st_mode & 0o200 and not reload()
        edit("scale/kernels.sycl", "* factor", "+ factor")
        assert edit_sources(tree) == tree and scaled() == 4

        with pytest.raises(FileExistsError, match="is not empty"):
            edit_sources("copies")
        with pytest.raises(SetupError, match="is not a source tree"):
            reload(tree / "scale")
        assert not reload() and scaled() == 4
        assert reload(packaged) and scaled() == 3
        """
    )


def test_without_a_device_it_says_how_to_get_one():
    code = "import fbgemm_xpu_jit; fbgemm_xpu_jit.reload()"
    output = python(code, status=1, FBGEMM_XPU_JIT_EMULATE=None)
    assert re.search("SetupError: There is no xpu device.*\nFix: .*emulate", output)
