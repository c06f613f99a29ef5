"""Real builds of the small example family, in a copy of the package under an awkward path."""

import os
import re
import shutil
from pathlib import Path

import pytest

from fbgemm_xpu_jit import emulator, libraries
from fbgemm_xpu_jit.cache import cached_path
from fbgemm_xpu_jit.target import Target

from .processes import ROOT, finish, python, start_python

pytestmark = pytest.mark.emulator

SCALE = """
import torch, fbgemm_xpu_jit
def scaled():
    return torch.ops.fbgemm.scale(torch.ones(1, device="xpu"), 3).item()
print("scaled", scaled())
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    root = tmp_path / "a b $HOME 'é;"
    shutil.copytree(ROOT / "fbgemm_xpu_jit", root / "fbgemm_xpu_jit")
    shutil.copytree(
        ROOT / "sycl_src", root / "sycl_src", ignore=shutil.ignore_patterns("operators.cpp")
    )
    shutil.copytree(ROOT / "examples/scale", root / "sycl_src/scale")
    (root / "cache").mkdir()
    for built in emulator.start().emulator, cached_path(libraries.RUNTIME, emulator.start()):
        shutil.copy(built, root / "cache")
    monkeypatch.setenv("FBGEMM_XPU_JIT_CACHE_DIR", str(root / "cache"))
    return root


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_processes_that_start_together_build_once(checkout):
    outputs = list(map(finish, [start_python(SCALE, cwd=checkout) for _ in range(4)]))
    assert all("scaled 3.0" in output for output in outputs)
    assert sum("building scale 3/3" in output for output in outputs) == 1
    assert any("waiting for another process's build" in output for output in outputs)
    assert not [path for path in (checkout / "cache").iterdir() if path.is_dir()]


def test_a_second_build_in_one_process_runs_its_own_kernel(checkout):
    rebuild = """
        from fbgemm_xpu_jit import cache, emulator, libraries, registry
        kernel = libraries.SOURCE_ROOT / "scale/kernels.sycl"
        kernel.write_text(kernel.read_text().replace("* factor", "+ factor"))
        (family,) = libraries.families()
        runtime, path = cache.ensure_built([libraries.RUNTIME, family], emulator.start())
        registry.unregister()
        registry.load(runtime, {family: path})
        registry.register("XPU")
        print("scaled", scaled())
        """
    assert re.findall(r"scaled (\S+)", python(SCALE, rebuild, cwd=checkout)) == ["3.0", "4.0"]


def test_a_failed_build_gives_the_cause_the_fix_and_the_log(checkout):
    kernel = checkout / "sycl_src/scale/kernels.sycl"
    edit(kernel, "* factor", "* misspelt")
    output = python(SCALE, cwd=checkout, status=1)
    assert output.count("Traceback") == 1
    assert re.search(rf"{re.escape(str(kernel))}:\d+:\d+: error: .*misspelt", output)
    assert "\nFix: " in output
    assert "misspelt" in Path(re.search("\nLog: (.*)", output)[1]).read_text()
    assert not list((checkout / "cache").glob("scale_*.so"))

    edit(kernel, "* misspelt", "* factor")
    assert "scaled 3.0" in python(SCALE, cwd=checkout)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"CXX": "no-such-c++"}, "'no-such-c\\+\\+' was not found.\nFix: .*\nLog: "),
        ({"FBGEMM_XPU_JIT_CACHE_DIR": f"{os.devnull}/x"}, "Cannot build in /dev/null/x.*\nFix: "),
        ({"TORCH_XPU_ARCH_LIST": "pvc'; true '"}, "not a list of architectures.\nFix: "),
    ],
)
def test_a_wrong_setting_is_named(checkout, environment, message):
    assert re.search(message, python(SCALE, cwd=checkout, status=1, **environment))


def test_the_key_follows_contents_flags_target_and_torch(checkout, monkeypatch):
    sources = checkout / "sycl_src"
    (family,) = libraries.families(sources)
    seen = [cached_path(family, Target())]

    def assert_new(target=None):
        path = cached_path(family, target or Target())
        assert path not in seen
        seen.append(path)

    (sources / "scale/kernels.sycl").touch()
    edit(sources / "permute/kernels.hpp", "once", "once ")
    assert cached_path(family, Target()) == seen[0]
    for file in (
        "scale/kernels.sycl",
        "scale/kernels.hpp",
        "runtime/types.hpp",
        "primitives/divisor.hpp",
    ):
        edit(sources / file, "namespace", "namespace ")
        assert_new()
    assert_new(Target(architectures=("pvc",)))
    assert_new(emulator.start())
    monkeypatch.setattr("fbgemm_xpu_jit.target.DEVICE_FLAGS", ["-O0"])
    assert_new()
    monkeypatch.setattr("torch.__version__", "2.99.0")
    assert_new()


def test_the_emulator_and_a_real_xpu_get_the_same_flags():
    assert emulator.start().flags() == Target().flags()
