"""`fbgemm-xpu-jit install-compiler`, against a channel of tiny packages on this machine."""

import hashlib
import http.server
import io
import json
import re
import signal
import tarfile
import threading

import pytest

from fbgemm_xpu_jit.building import toolchain

from .processes import COMMAND, finish, start, start_command

pytestmark = pytest.mark.emulator


def conda_package(version):
    icpx = f"#!/bin/sh\necho {version}\n".encode()
    index = {"name": "dpcpp_impl_linux-64", "version": version, "build": "0", "build_number": 0}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/icpx", "path_type": "hardlink"}]}
    files = {"bin/icpx": icpx, "info/index.json": index, "info/paths.json": paths}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:bz2") as archive:
        for name, value in files.items():
            contents = value if isinstance(value, bytes) else json.dumps(value).encode()
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(contents), 0o755
            archive.addfile(member, io.BytesIO(contents))
    data = packed.getvalue()
    return data, index | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


class Channel(http.server.ThreadingHTTPServer):
    def __init__(self, versions):
        super().__init__(("127.0.0.1", 0), Handler)
        packages = {f"dpcpp_impl_linux-64-{v}-0.tar.bz2": conda_package(v) for v in versions}
        records = {name: record for name, (_, record) in packages.items()}
        self.files = {f"/linux-64/{name}": data for name, (data, _) in packages.items()} | {
            "/linux-64/repodata.json": json.dumps({"packages": records}).encode(),
            "/noarch/repodata.json": b'{"packages": {}}',
        }
        self.downloading, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path in self.server.files else 404)
        self.send_header("Content-Length", len(self.server.files.get(self.path, b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.path.endswith(".tar.bz2"):
            self.server.downloading.set()
            self.server.may_finish.wait()
        self.wfile.write(self.server.files.get(self.path, b""))


@pytest.fixture
def channel():
    with Channel(["2025.3.2", "2026.0.0", "2026.0.1", "2026.2.0"]) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.may_finish.set()
        server.shutdown()


@pytest.fixture
def install(channel, tmp_path, monkeypatch):
    for variable in "HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(variable, str(tmp_path))

    def run(release):
        pretences = f"""
            import signal, torch
            signal.signal(signal.SIGINT, signal.default_int_handler)
            torch.version.xpu = {release!r}
            import rattler
            solve = rattler.solve
            rattler.solve = lambda _, *args, **kwargs: solve(
                ["http://127.0.0.1:{channel.server_port}/"], *args, **kwargs
            )
            """
        return start_command("install-compiler", "--force", before=pretences, no_proxy="127.0.0.1")

    return run


def installed():
    copies = toolchain.installed_copies().glob("[0-9]*/bin/icpx")
    return [icpx.read_text().split()[-1] for icpx in copies]


@pytest.mark.parametrize(
    ("release", "version"), [("20250302", "2025.3.2"), ("20260100", "2026.0.1")]
)
def test_it_takes_the_newest_that_pairs(install, release, version):
    assert re.search("licence.\nDownloading 1 packages.*\nInstalled", finish(install(release)))
    assert installed() == [version]


def test_a_version_that_conda_forge_lacks_is_to_be_had_from_intel(install):
    output = finish(install("20270000"), status=1)
    assert re.search("(?s)has no icpx .* 2027.0.*\nFix: .*Compiler 2027.0 from Intel", output)
    assert installed() == []


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interruption_keeps_the_old_copy_and_the_next_run_finishes(
    install, channel, blow, status
):
    old = toolchain.installed_copies() / "2026.0/bin/icpx"
    old.parent.mkdir(parents=True)
    old.write_text("old")
    channel.may_finish.clear()
    process = install("20260000")
    assert channel.downloading.wait(120)
    process.send_signal(blow)
    assert "Traceback" not in finish(process, status)
    assert installed() == ["old"]

    channel.may_finish.set()
    finish(install("20260000"))
    assert installed() == ["2026.0.1"]
    assert [path.name for path in toolchain.installed_copies().iterdir() if path.is_dir()] == [
        "2026.0"
    ]


def test_it_keeps_a_usable_one():
    assert finish(start(COMMAND, "install-compiler")) == f"Using {toolchain.find_compiler().icpx}\n"


def test_it_refuses_a_folder_where_the_emulator_could_not_run(tmp_path):
    process = start(COMMAND, "install-compiler", "--force", XDG_DATA_HOME=tmp_path / "a b")
    assert re.search("has a space in its path.*\nFix: Set XDG_DATA_HOME", finish(process, status=1))
