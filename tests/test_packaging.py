"""The package as users get it, run outside the checkout."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import fbgemm_xpu_jit
from benchmarks.cases.draw import Draw
from benchmarks.cases.suites import cases_of

from .processes import INVERT_WORKS, ROOT, finish, python, start

pytestmark = pytest.mark.emulator


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A committed copy of the project, with its wheel and sdist in dist/."""
    root = tmp_path_factory.mktemp("packaging") / "project"
    shutil.copytree(
        ROOT, root, ignore=shutil.ignore_patterns(".git", ".venv*", "build", "dist", ".*_cache")
    )
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]:
        finish(start("git", *command, cwd=root))
    finish(start(sys.executable, "-m", "build", "--no-isolation", cwd=root))
    return root


def test_the_wheel_is_pure_and_holds_all_sources(project):
    (wheel,) = project.glob("dist/*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    assert not [name for name, content in contents.items() if b"\0" in content]
    for path in (ROOT / "sycl_src").rglob("*.*"):
        if path.suffix != ".pyc":
            assert contents[f"fbgemm_xpu_jit/{path.relative_to(ROOT)}"] == path.read_bytes()


@pytest.mark.parametrize("form", ["wheel", "sdist", "git", "editable"])
def test_installs_and_runs(project, tmp_path, form):
    requirement = {
        "wheel": project.glob("dist/*.whl"),
        "sdist": project.glob("dist/*.tar.gz"),
        "git": [f"git+{project.as_uri()}"],
        "editable": ["--editable", project],
    }[form]
    site = tmp_path / "site packages"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    finish(start(sys.executable, "-m", "pip", "install", *options, *requirement))

    output = python(
        f"import site, sys; sys.path[:] = [p for p in sys.path if p != {str(ROOT)!r}]",
        f"site.addsitedir({str(site)!r})",
        INVERT_WORKS,
        "print(fbgemm_xpu_jit.SOURCE_ROOT)",
        cwd=tmp_path,
    )
    expected = project if form == "editable" else site / "fbgemm_xpu_jit"
    assert Path(output.splitlines()[0]) == expected / "sycl_src"


def test_a_wheels_user_edits_a_copy_of_the_sources(project, tmp_path):
    site = tmp_path / "site"
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    edit = """
        kernel = fbgemm_xpu_jit.edit_sources("mine") / "permute/invert_permute.hpp"
        kernel.write_text(kernel.read_text().replace("[targets[i]] = ", "[targets[i]] = 7 + "))
        fbgemm_xpu_jit.reload()
        print(fbgemm_xpu_jit.__path__[0], torch.ops.fbgemm.invert_permute(torch.tensor([0]).xpu()))
        """
    output = python(INVERT_WORKS, edit, cwd=tmp_path, PYTHONPATH=site)
    assert output.startswith(f"{site}/fbgemm_xpu_jit tensor([7]")


def test_the_demo():
    output = finish(start(sys.executable, "examples/demo.py", FBGEMM_XPU_JIT_EMULATE=None))
    assert "runs on the emulator" in output and "All results are right" in output


def test_the_benchmark_checks_every_operator_and_writes_json(tmp_path):
    report = tmp_path / "report.json"
    only = "n=(1000|4096|26 x 512)$|64 x fixed 512|A=16 fixed 8|B=(512|64 uniform|8) (?!L=)"
    only += "| 512 of|1024 x 128|T=4 B=256|B=512$"
    options = "--suite", "baseline", "others", "--only", only, "--json", report
    finish(start(sys.executable, "-m", "benchmarks", *options))
    written = json.loads(report.read_text())
    assert written["hardware"] == "emulated XPU" and written["speedups"] == {}
    timed = {row["operator"] for row in written["cases"]}
    assert sorted(timed) == fbgemm_xpu_jit.operators()


def test_the_random_suite_follows_its_seed_and_scale():
    def labels(*draw):
        return [case.label for case in cases_of("random", Draw(*draw))]

    assert labels(1) == labels(1) != labels(2)
    small, large = (int(re.search(r"n=(\d+)", labels(1, scale)[0])[1]) for scale in (1, 10))
    assert large == 10 * small


def test_random_cases_agree_with_fbgemm(tmp_path):
    report = tmp_path / "report.json"
    options = "--suite", "random", "--scale", "0.001", "--only", "cumsum|permute_|reorder|range"
    finish(start(sys.executable, "-m", "benchmarks", *options, "--json", report))
    assert sum(row["compared"] for row in json.loads(report.read_text())["cases"]) > 15
