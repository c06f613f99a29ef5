"""Real builds of the small example family, and what can go wrong in them."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from fbgemm_xpu_jit import emulator
from fbgemm_xpu_jit.building import libraries
from fbgemm_xpu_jit.building.cache import build_name, obtain
from fbgemm_xpu_jit.building.target import Target

from .checkouts import SCALE, edit, libraries_in, without_kernel
from .processes import command, finish, python, script, start_python, wait_until

pytestmark = pytest.mark.emulator


def compilers_of(process):
    """Waits until it is compiling."""
    children = []

    def is_compiling():
        children[:] = psutil.Process(process.pid).children(recursive=True)
        return any(child.as_dict(["name"])["name"] == "cc1plus" for child in children)

    wait_until(lambda: _or_false(is_compiling))
    return children


def _or_false(look):
    try:
        return look()
    except psutil.NoSuchProcess:
        return False


def folders_in(cache):
    return [path for path in cache.iterdir() if path.is_dir()]


def test_eight_processes_that_start_with_no_cache_build_once(checkout):
    cache = without_kernel(checkout) / "not/there/yet"
    start = "import os; os.umask(0)", SCALE
    processes = [
        start_python(*start, cwd=checkout, FBGEMM_XPU_JIT_CACHE_DIR=cache) for _ in range(8)
    ]
    outputs = list(map(finish, processes))
    assert all("scaled 3.0" in output for output in outputs)
    assert sorted(re.findall("building (.*)", "".join(outputs))) == ["emulator", "runtime, scale"]
    assert any("waiting for another process's build" in output for output in outputs)
    assert not folders_in(cache)
    assert [path.stat().st_mode & 0o777 for path in (cache, cache.parent)] == [0o700] * 2


def test_ctrl_c_stops_every_compiler_and_the_next_import_builds(checkout):
    slow = script(
        checkout.parent / "slow-c++",
        'case "$*" in *" -c "*) c++ "$@"; sleep 600;; esac\nexec c++ "$@"',
    )
    takes_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start_python(takes_ctrl_c, SCALE, cwd=checkout, CXX=slow)
    compilers = compilers_of(process)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(process, status=-signal.SIGINT)
    wait_until(lambda: not any(_or_false(lambda c=c: c.status() != "zombie") for c in compilers))
    assert not folders_in(checkout / "cache")
    assert "scaled 3.0" in python(SCALE, cwd=checkout)


def test_the_import_after_a_killed_build_builds_and_tidies_up(checkout):
    process = start_python(SCALE, cwd=checkout)
    compilers = compilers_of(process)
    for each in process, *compilers:
        _or_false(each.kill)
    finish(process, status=-signal.SIGKILL)
    assert folders_in(checkout / "cache")
    assert "scaled 3.0" in python(SCALE, cwd=checkout)
    assert not folders_in(checkout / "cache")


@pytest.mark.parametrize(("allowance", "max_jobs", "jobs"), [(2, None, 2), (64, 3, 3)])
def test_jobs_follow_the_cpu_allowance(checkout, allowance, max_jobs, jobs):
    many_cores = f"""
        import builtins, io, os, torch, fbgemm_gpu
        os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: set(range(64))
        LIMIT, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
        os.path.exists = lambda path: path == LIMIT or exists(path)
        builtins.open = lambda path, *args, **kwargs: (
            io.StringIO("{allowance}00000 100000") if path == LIMIT
            else real_open(path, *args, **kwargs)
        )
        """
    python(many_cores, SCALE, cwd=without_kernel(checkout), MAX_JOBS=max_jobs)
    (log,) = (checkout / "cache").glob("scale_*.log")
    assert log.read_text().startswith(f"ninja -v -j {jobs}\n")


@pytest.mark.parametrize("room", [1_000, 300_000], ids=["for the sources", "for the compiler"])
def test_running_out_of_space_names_the_folder_and_the_next_import_works(checkout, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    edit(
        without_kernel(checkout) / "sycl_src/scale/operators.cpp",
        "// The",
        "extern const char big[1 << 20] = {1}; //",
    )
    output = python(limit, SCALE, cwd=checkout, status=1)
    assert re.search(f"Cannot build in {re.escape(str(checkout))}/cache: .*\nFix: .*space", output)
    assert not libraries_in(checkout / "cache") and not folders_in(checkout / "cache")
    assert "scaled 3.0" in python(SCALE, cwd=checkout)


def test_a_tool_that_fails_silently_on_a_full_disk_still_has_the_folder_named(checkout):
    full = "import shutil, types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=0)"
    output = python(full, SCALE, cwd=checkout, status=1, CXX="false")
    assert f"Cannot build in {checkout}/cache: only 0 MB are free" in output


def test_a_library_that_needs_a_newer_libstdcxx_says_so_and_is_not_rebuilt(checkout):
    folder = without_kernel(checkout).parent
    (folder / "new.cpp").write_text('extern "C" void from_the_future() {}')
    (folder / "use.cpp").write_text(
        'extern "C" void from_the_future(); auto use = from_the_future;'
    )
    (folder / "versions").write_text("GLIBCXX_3.4.99 { from_the_future; };")
    newer = "-shared -fPIC new.cpp -Wl,-soname,libstdc++.so.6,--version-script=versions -o new.so"
    subprocess.run(["c++", *newer.split()], cwd=folder, check=True)
    # A compiler whose libstdc++ has that symbol as well as the usual ones.
    usual = subprocess.check_output(["c++", "-print-file-name=libstdc++.a"], text=True).strip()
    script(
        folder / "bin/c++",
        f"""
        PATH=${{PATH#*{folder}/bin:}}
        case "$*" in *-shared*) exec c++ "$@" {folder}/use.cpp -fPIC {usual} {folder}/new.so;; esac
        exec c++ "$@"
        """,
    )
    path = f"{folder}/bin:{os.environ['PATH']}"
    first, second = (python(SCALE, cwd=checkout, status=1, PATH=path) for _ in range(2))
    message = "needs a newer libstdc\\+\\+ than this process has: .*GLIBCXX_3.4.99.*\nFix: "
    assert re.search(message, first) and re.search(message, second)
    assert first.count(": building ") == 1 and ": building " not in second


def test_a_failed_build_gives_the_line_and_the_log(checkout):
    kernel = checkout / "sycl_src/scale/kernels.sycl"
    edit(kernel, "* factor", "* misspelt")
    output = python(SCALE, cwd=checkout, status=1)
    assert output.count("Traceback") == 1
    assert re.search(rf"{re.escape(str(kernel))}:12:\d+: error: .*misspelt", output)
    assert "misspelt" in Path(re.search("\nLog: (.*)", output)[1]).read_text()
    assert not libraries_in(checkout / "cache")


def test_a_log_gets_two_lines_and_an_empty_architecture_list_gives_spirv(checkout):
    output = python("import fbgemm_xpu_jit", cwd=checkout, TORCH_XPU_ARCH_LIST="")
    assert re.fullmatch(r"fbgemm_xpu_jit: building scale\nfbgemm_xpu_jit: done in \S+ s\n", output)
    (library,) = libraries_in(checkout / "cache")
    assert b"spir64\0" in library.read_bytes() and b"spir64_gen" not in library.read_bytes()


def test_an_architecture_list_puts_that_image_beside_the_spirv(checkout):
    """Intel's ocloc is not to be had everywhere. This one writes what it was asked for."""
    ocloc = script(
        checkout.parent / "bin/ocloc",
        """
        for word; do
            case $previous in -output) output=$word;; -device) device=$word;; esac
            previous=$word
        done
        [ $device = pvc,bmg ] || { echo "Unknown device $device"; exit 1; }
        echo "machine code for $device" > "$output"
        """,
    )
    settings = {"TORCH_XPU_ARCH_LIST": "pvc;bmg", "PATH": f"{ocloc.parent}:{os.environ['PATH']}"}
    assert "holds SPIR-V and pvc and bmg" in command("build", cwd=checkout, **settings)
    (library,) = libraries_in(checkout / "cache")
    assert b"machine code for pvc,bmg" in library.read_bytes()
    assert python(SCALE, cwd=checkout, TORCH_XPU_ARCH_LIST="pvc,bmg") == "scaled 3.0\n"
    output = command("build", cwd=checkout, status=1, **settings | {"TORCH_XPU_ARCH_LIST": "pcv"})
    assert re.search("(?s)Unknown device pcv.*\nFix: Check TORCH_XPU_ARCH_LIST", output)


def test_the_virtual_environment_may_be_under_an_awkward_path(checkout):
    (checkout / "venv").symlink_to(sys.prefix)
    where = "print(torch.__file__)"
    output = python(SCALE, where, cwd=checkout, interpreter=checkout / "venv/bin/python")
    assert "scaled 3.0" in output and f"{checkout}/venv/" in output


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"CXX": "no-such-c++"}, "'no-such-c\\+\\+' was not found.\nFix: .*\nLog: "),
        ({"CXX": "false"}, "does not run: .*false.*\nFix: .*doctor"),
        (
            {"FBGEMM_XPU_JIT_CACHE_DIR": "sycl_src/scale/fakes.py/x"},
            "Cannot build in .*/x.*\nFix: ",
        ),
        ({"TORCH_XPU_ARCH_LIST": "pvc'; true '"}, "not a list of architectures.\nFix: "),
    ],
)
def test_a_wrong_setting_is_named(checkout, environment, message):
    assert re.search(message, python(SCALE, cwd=checkout, status=1, **environment))


def test_the_key_follows_contents_flags_target_and_torch(checkout, monkeypatch):
    sources, seen = checkout / "sycl_src", []

    def key(target=None):
        return build_name(libraries.families(sources)[0], target or Target())

    def assert_new(target=None):
        assert key(target) not in seen
        seen.append(key(target))

    assert_new()
    (sources / "scale/kernels.sycl").touch()
    edit(sources / "primitives/divisor.hpp", "once", "once ")  # which it does not include
    assert key() == seen[0]
    for file in "scale/kernels.sycl", "scale/kernels.hpp", "runtime/types.hpp":
        edit(sources / file, "namespace", "namespace ")
        assert_new()
    assert_new(Target(architectures=("pvc",)))
    assert_new(emulator.start())
    monkeypatch.setenv("FBGEMM_XPU_JIT_SANITIZE", "1")
    assert_new()
    monkeypatch.setattr("fbgemm_xpu_jit.building.target.DEVICE_FLAGS", ["-O0"])
    assert_new()
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    assert_new()


def test_the_emulator_and_a_real_xpu_get_the_same_flags():
    assert emulator.start().flags() == Target().flags()


def test_no_kernel_needs_the_link_step_that_a_gpu_driver_never_caches():
    """SYCL's bfloat16 conversions live in a second image, which is linked at every start."""
    for built in obtain(libraries.families(), emulator.start(), Path.read_bytes):
        assert b"__devicelib_" not in built.value


def spirv_images(library):
    from compression import zstd  # Python 3.12 lacks it, and collects this file for --nvidia

    frames = re.finditer(re.escape(zstd.compress(b"")[:4]), library)  # the magic number
    return [zstd.ZstdDecompressor().decompress(library[frame.start() :]) for frame in frames]


def test_only_kernels_for_double_tensors_need_fp64():
    """Arc A has none. Each kernel has an image of its own, which starts with its capabilities."""
    capability, float64, entry_point, doubles = 17, 10, 15, []
    for built in obtain(libraries.families(), emulator.start(), Path.read_bytes):
        for image in spirv_images(built.value):
            words, at, needs_fp64 = memoryview(image).cast("I"), 5, False
            while words[at] & 0xFFFF != entry_point:
                needs_fp64 |= (words[at] & 0xFFFF, words[at + 1]) == (capability, float64)
                at += words[at] >> 16
            doubles += [image[4 * at + 12 :].partition(b"\0")[0]] * needs_fp64
    assert doubles and all(
        re.search(rb"\d(AddRows|AddedSegments|Combined|Multiplied)Idd|(Features|Lists)Id", name)
        for name in doubles
    )
