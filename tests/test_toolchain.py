"""Finding icpx, and pairing it with an XPU build of torch, which is pretended."""

import re

import pytest

from fbgemm_xpu_jit import SetupError
from fbgemm_xpu_jit.building import toolchain

from .processes import python, script

pytestmark = pytest.mark.emulator


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "on-path/bin"))
    monkeypatch.setenv("CXX", "/bin/false")
    monkeypatch.setenv("FBGEMM_XPU_JIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.delenv("ONEAPI_ROOT", raising=False)
    monkeypatch.setattr(toolchain, "_ONEAPI_FOLDERS", ("~/intel/oneapi",))
    monkeypatch.setattr("torch.version.xpu", "20250302")
    return tmp_path


def fake_icpx(folder, version):
    return script(folder / "bin/icpx", f"echo 'Intel(R) oneAPI DPC++/C++ Compiler {version}'")


def test_the_order_is_path_then_our_copy_then_oneapi(home):
    folders = (
        home / "intel/oneapi/compiler/2025.3",
        toolchain.installed_copies() / "2025.3",
        home / "on-path",
    )
    for folder in folders:
        icpx = fake_icpx(folder, "2025.3.2")
        assert toolchain.find_compiler().icpx == icpx


def test_a_mismatched_compiler_is_passed_over_for_an_older_one_of_the_same_year(home):
    fake_icpx(home / "on-path", "2026.0.0")
    icpx = fake_icpx(home / "intel/oneapi/compiler/2025.1", "2025.1.1")
    assert toolchain.find_compiler().icpx == icpx


@pytest.mark.parametrize(("version", "release"), [("2025.3", "20260000"), ("2026.1", "20260000")])
def test_a_mismatch_names_both_versions(home, monkeypatch, version, release):
    monkeypatch.setattr("torch.version.xpu", release)
    fake_icpx(home / "on-path", f"{version}.2")
    with pytest.raises(
        SetupError, match=f"version {version}, .* oneAPI 2026.0.\nFix: .*install-compiler"
    ):
        toolchain.find_compiler()


@pytest.mark.parametrize(("release", "emulate"), [("19990100", None), (None, "1")])
def test_an_import_without_icpx_gives_the_cause_the_fix_and_the_log(home, release, emulate):
    pretences = f"""
        import shutil, torch
        torch.version.xpu = {release!r}
        shutil.which = lambda name, **_: None if name == "icpx" else name
        """
    output = python(pretences, "import fbgemm_xpu_jit", status=1, FBGEMM_XPU_JIT_EMULATE=emulate)
    assert re.search("(?s)SetupError: .*icpx.*\nFix: .*install-compiler.*\nLog: .*log", output)
    assert output.count("Traceback") == 1


def test_a_mismatch_is_refused_before_compiling(home):
    compiled = home / "compiled"
    script(home / "on-path/bin/icpx", f'[ "$1" = --version ] && echo 2025.3.2 || : > {compiled}')
    pretence = "import torch; torch.version.xpu = '20260000'; import fbgemm_xpu_jit"
    output = python(pretence, status=1, FBGEMM_XPU_JIT_EMULATE=None)
    assert re.search("version 2025.3, .* oneAPI 2026.0.\n(.*\n)*Fix: .*install-compiler", output)
    assert not compiled.exists()
