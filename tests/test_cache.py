"""The cache: damage, other users, other processes, and its size."""

import os
import re
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from fbgemm_xpu_jit import SetupError
from fbgemm_xpu_jit.building import store

from .checkouts import SCALE, libraries_in, with_scale_built, without_kernel
from .processes import command, finish, python, start_command, start_python

pytestmark = pytest.mark.emulator
NAME = "scale_" + "a" * 20


@pytest.fixture
def checkout(checkout):
    return without_kernel(checkout)


def publish(cache, name=NAME, size=10, days_old=0):
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    (cache / f"{name}.so").write_bytes(os.urandom(size))
    path = store.publish(cache / f"{name}.so", cache)
    os.utime(path, (time.time() - days_old * 86400,) * 2)
    return path


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_library_is_rebuilt(checkout, kept):
    library = with_scale_built(checkout)
    os.truncate(library, int(library.stat().st_size * kept))
    assert re.search("(?s)scaled 3.0.*building scale", python(SCALE, cwd=checkout))
    assert "building" not in python(SCALE, cwd=checkout)


def test_a_builder_that_cannot_see_the_winners_file_loads_its_own(checkout):
    winner = with_scale_built(checkout)
    before = winner.stat().st_ino, winner.read_bytes()
    stale_listing = f"""
        import os
        listdir = os.listdir
        os.listdir = lambda *args: [name for name in listdir(*args) if name != {winner.name!r}]
        """
    output = python(stale_listing, SCALE, "print(open('/proc/self/maps').read())", cwd=checkout)
    (own,) = set(libraries_in(checkout / "cache")) - {winner}
    assert "scaled 3.0" in output and own.name in output and winner.name not in output
    assert (winner.stat().st_ino, winner.read_bytes()) == before


def test_a_library_cleaned_away_just_before_it_is_opened_is_rebuilt(checkout):
    library = with_scale_built(checkout)
    cleaner = f"""
        import os, sys
        def clean(event, arguments):
            if event == "ctypes.dlopen" and arguments[0] == {str(library)!r}:
                os.unlink(arguments[0])
        sys.addaudithook(clean)
        """
    assert re.search("(?s)scaled 3.0.*building scale", python(cleaner, SCALE, cwd=checkout))


def test_imports_and_a_reload_succeed_while_the_cache_is_cleaned_again_and_again(checkout):
    with_scale_built(checkout)
    reload = """
        kernel = fbgemm_xpu_jit.edit_sources("copy") / "scale/kernels.cpp"
        kernel.write_text(kernel.read_text().replace("* factor", "+ factor"))
        fbgemm_xpu_jit.reload()
        print("scaled", scaled())
        """
    processes = start_python(SCALE, reload, cwd=checkout), start_python(SCALE, cwd=checkout)
    removed = []
    while any(process.poll() is None for process in processes):
        removed += store.clean(checkout / "cache")
        time.sleep(0.05)
    results = [re.findall(r"scaled (\S+)", finish(process)) for process in processes]
    assert results == [["3.0", "4.0"], ["3.0"]]
    assert {entry.library for entry in removed} == {"emulator", "runtime", "scale"}


def test_cleaning_waits_for_a_build(tmp_path):
    library = publish(tmp_path)
    with store.locked(tmp_path):
        cleaner = start_command("cache", "clean", FBGEMM_XPU_JIT_CACHE_DIR=tmp_path)
        assert "waiting for another process's build" in cleaner.stderr.readline()
        assert library.exists()
    assert "Freed" in finish(cleaner) and not library.exists()


def test_cleaning_deletes_only_what_we_wrote(tmp_path):
    cache, elsewhere = tmp_path / "cache", tmp_path / "elsewhere"
    publish(cache)
    (cache / f"{NAME}.log").touch()
    elsewhere.mkdir()
    (elsewhere / "header").touch()
    staging = store.staging(cache, NAME)
    Path(staging.name, "torch").symlink_to(elsewhere)
    theirs = ["notes.log", "libmine.so", "scale_1.so", "build.lock", f"{NAME}.txt", "x.partial"]
    for name in theirs:
        (cache / name).touch()
    nested = publish(cache / "folder")

    command("cache", "clean", FBGEMM_XPU_JIT_CACHE_DIR=cache)
    left = {path.name for path in cache.iterdir()} - {"fbgemm_xpu_jit.lock"}
    assert left == {*theirs, "folder"}
    assert nested.exists() and (elsewhere / "header").exists()
    staging.cleanup()


def test_the_command_shows_the_cache_and_cleans_by_age(tmp_path, monkeypatch):
    monkeypatch.setenv("FBGEMM_XPU_JIT_CACHE_DIR", str(tmp_path / "cache"))
    assert "0.0 of 500 MB" in command("cache") and "Freed 0.0 MB" in command("cache", "clean")
    assert not (tmp_path / "cache").exists()
    publish(tmp_path / "cache", size=2_000_000, days_old=9)
    recent = publish(tmp_path / "cache", size=500_000, days_old=2)
    assert re.search(r"2.5 of 500 MB\n.*\nscale +2 +2.5 ", command("cache"))
    assert "not a number of days" in command("cache", "clean", "--unused-for", "nan", status=2)
    assert "Freed 2.0 MB" in command("cache", "clean", "--unused-for", "7")
    assert libraries_in(tmp_path / "cache") == [recent]


def test_a_build_evicts_the_least_used_beyond_the_size_limit(checkout):
    cache = checkout / "cache"
    needed = list(cache.iterdir())
    for path in needed:
        os.utime(path, (0, 0))
    week = [publish(cache, days_old=day) for day in range(7)]
    for day, path in enumerate(week):
        os.truncate(path, int(store.SIZE_LIMIT * 0.3))  # sparse
        os.utime(path, (time.time() - day * 86400,) * 2)
    assert "scaled 3.0" in python(SCALE, cwd=checkout)
    assert [path.exists() for path in week] == [True] * 3 + [False] * 4
    assert "building" not in python(SCALE, cwd=checkout)


@pytest.mark.parametrize(
    ("shared", "mode"), [("library", 0o757), ("cache", 0o777), ("cache", 0o1777), ("parent", 0o777)]
)
def test_a_library_that_others_could_write_is_refused_unopened(checkout, shared, mode):
    library = with_scale_built(checkout)
    path = {"library": library, "cache": library.parent, "parent": checkout}[shared]
    path.chmod(mode)
    watch = "import sys; sys.addaudithook(lambda e, a: e == 'ctypes.dlopen' and print('opened', a))"
    output = python(watch, SCALE, cwd=checkout, status=1)
    assert f"{path} can be written by other users.\nFix: " in output
    assert not re.search("opened .*scale_", output)


@pytest.mark.parametrize(
    ("shared", "status", "refused"),
    [
        ("library", {"st_uid": 4242}, True),
        ("cache", {"st_uid": 4242}, True),
        ("parent", {"st_uid": 4242}, True),
        ("cache", {"st_mode": 0o40770, "st_gid": 4242}, True),
        ("library", {"st_uid": 65534}, True),
        ("parent", {"st_uid": 65534}, False),
        ("parent", {"st_mode": 0o41777}, False),
        ("library", {"st_uid": 0}, False),
        ("cache", {"st_uid": 0, "st_mode": 0o40755}, False),
    ],
)
def test_who_is_trusted(tmp_path, monkeypatch, shared, status, refused):
    """Only root can give a file away, so its status is pretended."""
    library = publish(tmp_path / "cache")
    path = {"library": library, "cache": library.parent, "parent": tmp_path}[shared]
    lstat = Path.lstat

    def pretended(self):
        real = {name: getattr(lstat(self), name) for name in ("st_uid", "st_gid", "st_mode")}
        return SimpleNamespace(**real | (status if self == path else {}))

    monkeypatch.setattr(Path, "lstat", pretended)
    if refused:
        with pytest.raises(SetupError, match=f"could have replaced: {re.escape(str(path))} "):
            store.find(library.parent, NAME)
    else:
        assert store.find(library.parent, NAME) == library


@pytest.mark.parametrize(("members", "refused"), [([], False), (["colleague"], True)])
def test_a_group_may_write_if_it_is_the_users_alone(tmp_path, monkeypatch, members, refused):
    library = publish(tmp_path / "cache")
    tmp_path.chmod(0o775)
    user = SimpleNamespace(pw_name="me", pw_gid=tmp_path.stat().st_gid)
    monkeypatch.setattr("pwd.getpwuid", lambda _: user)
    monkeypatch.setattr("grp.getgrgid", lambda _: SimpleNamespace(gr_name="me", gr_mem=members))
    with pytest.raises(SetupError, match="other users") if refused else nullcontext():
        assert store.find(library.parent, NAME) == library
