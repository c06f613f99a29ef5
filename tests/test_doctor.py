"""`fbgemm-xpu-jit doctor`, on set-ups that work and on ones that are broken."""

import json
import re

import pytest

from fbgemm_xpu_jit import SetupError
from fbgemm_xpu_jit.commands import driver_cache

from .checkouts import edit
from .processes import COMMAND, command, finish, script, start

pytestmark = pytest.mark.emulator


def problems(**options):
    report = json.loads(command("doctor", "--json", status=1, **options))
    found = {check["name"]: check for check in report["checks"] if not check["ok"]}
    assert not report["ok"] and all(check["fix"] for check in found.values())
    return {name: f"{check['detail']}\nFix: {check['fix']}" for name, check in found.items()}


def test_a_sound_set_up_runs_a_kernel_and_is_not_taken_for_a_gpu():
    output = finish(start(COMMAND, "doctor"))
    names = re.findall(r"^ok +(.*?)  ", output, re.MULTILINE)
    assert {"torch", "FBGEMM", "C++ compiler", "icpx", "devices", "cache", "kernel"} <= set(names)
    assert "no Intel GPU is used" in output and "invert_permute is right" in output


def test_without_compilers(tmp_path):
    bare = {"PATH": tmp_path, "HOME": tmp_path, "XDG_DATA_HOME": None, "ONEAPI_ROOT": None}
    found = problems(**bare, TORCH_XPU_ARCH_LIST="pvc", FBGEMM_XPU_JIT_EMULATE=None)
    assert "install-compiler" in found["icpx"] and "g++ 11" in found["C++ compiler"]
    assert "ocloc" in found["device code"] and "FBGEMM_XPU_JIT_EMULATE=1" in found["devices"]
    assert "doctor" in finish(start(COMMAND, "--help", **bare))


def test_a_broken_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libsycl.so.8: undefined symbol')")
    assert re.search("libsycl.so.8.*\nFix: .*setvars", problems(PYTHONPATH=tmp_path)["torch"])
    assert "MB" in command("cache", PYTHONPATH=tmp_path)
    assert command("build", status=1, PYTHONPATH=tmp_path) == "libsycl.so.8: undefined symbol\n"


def test_an_fbgemm_that_crashes_an_old_gxx_and_a_shared_cache(tmp_path):
    (tmp_path / "fbgemm_gpu.py").write_text("import os; os.abort()")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o777)
    found = problems(
        PYTHONPATH=tmp_path,
        CXX=script(tmp_path / "g++", "echo 9.4.0"),
        FBGEMM_XPU_JIT_CACHE_DIR=tmp_path / "cache",
    )
    assert re.search("status -6.*\nFix: .*fbgemm-gpu-cpu", found["FBGEMM"])
    assert "version 9.4.0" in found["C++ compiler"] and "chmod go-w" in found["cache"]


def test_a_broken_build(checkout):
    edit(checkout / "sycl_src/scale/kernels.sycl", "* factor", "* misspelt")
    found = problems(cwd=checkout)
    assert re.search("(?s)kernels.sycl:12:.*misspelt.*\nLog: .*\nFix: ", found["kernel"])
    assert "misspelt" in command("build", cwd=checkout, status=1)
    assert "install-compiler" in command("--help", cwd=checkout)


@pytest.mark.parametrize(
    ("settings", "driver", "problem"),
    [
        ({}, "1.6.33276+22", None),
        ({}, "1.3.26241", "off by default"),
        ({"NEO_CACHE_PERSISTENT": "0"}, "1.6.33276", "NEO_CACHE_PERSISTENT is 0"),
        ({"SYCL_CACHE_PERSISTENT": "1"}, "1.6.33276", "can crash"),
        ({"IGC_ShaderDumpEnable": "1"}, "1.6.33276", "IGC_ShaderDumpEnable is set"),
        ({"XDG_CACHE_HOME": "/no/such"}, "1.6.33276", "XDG_CACHE_HOME names no folder"),
        ({"HOME": ""}, "1.6.33276", "HOME names no folder"),
    ],
)
def test_whether_the_driver_keeps_its_kernels(tmp_path, monkeypatch, settings, driver, problem):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)} | settings)
    if problem:
        with pytest.raises(SetupError, match=f"{problem}.*\nFix: "):
            driver_cache.folder(driver)
    else:
        assert driver_cache.folder(driver) == tmp_path / ".cache/neo_compiler_cache"
