"""The package as users get it, run outside the checkout."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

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


@pytest.fixture
def site(project, tmp_path):
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_a_wheels_user_follows_the_guide_to_adding_an_operator(site, tmp_path):
    guide = (ROOT / "docs/adding-an-operator.md").read_text()
    blocks = re.findall(r"(?s)(?:`(my_kernels/\S+)`[^#]*?)?```\w+\n(.*?)```", guide)
    files = {Path(path).name: text for path, text in blocks if path}
    assert files == {path.name: path.read_text() for path in ROOT.glob("examples/scale/*.*")}
    assert sum(text.count("\n") for text in files.values()) <= 50

    write = "(file := Path({!r})).parent.mkdir(exist_ok=True); file.write_text({!r})"
    steps = [write.format(path, text) if path else text for path, text in blocks]
    where = "print(fbgemm_xpu_jit.__path__[0])"
    output = python("from pathlib import Path", *steps, where, cwd=tmp_path, PYTHONPATH=site)
    assert output.startswith(f"{site}/fbgemm_xpu_jit")


def test_a_wheels_user_edits_a_copy_of_the_sources(site, tmp_path):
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
