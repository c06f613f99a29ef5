"""Finding icpx, and pairing it with an XPU build of torch, which is pretended."""

import re
import sys
from pathlib import Path

import pytest

from fbgemm_xpu_jit import SetupError, toolchain

from .processes import finish, python, start

pytestmark = pytest.mark.emulator
COMMAND = Path(sys.executable).with_name("fbgemm-xpu-jit")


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
    icpx = folder / "bin/icpx"
    icpx.parent.mkdir(parents=True)
    icpx.write_text(f"#!/bin/sh\necho 'Intel(R) oneAPI DPC++/C++ Compiler {version}'")
    icpx.chmod(0o755)
    return icpx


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


def test_the_command_line_starts_where_the_import_fails(home):
    assert "install-compiler" in finish(start(COMMAND, "--help"))


def test_install_compiler_keeps_a_usable_one():
    assert finish(start(COMMAND, "install-compiler")) == f"Using {toolchain.find_compiler().icpx}\n"


def test_install_compiler_refuses_a_folder_where_the_emulator_could_not_run(tmp_path):
    process = start(COMMAND, "install-compiler", "--force", XDG_DATA_HOME=tmp_path / "a b")
    assert re.search("has a space in its path.*\nFix: Set XDG_DATA_HOME", finish(process, status=1))
