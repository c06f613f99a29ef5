import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from platformdirs import user_cache_dir

gc.set_threshold(100_000)  # each full pass walks all of torch's objects
pytest.register_assert_rewrite(
    "tests.checkouts", "tests.contract", "tests.device", "tests.processes"
)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--nvidia", action="store_true", help="run the kernels on an NVIDIA GPU")
    parser.addoption("--large", action="store_true", help="include tests that need 40 GB")


def pytest_configure(config):
    """A missing compiler stops the run here; it skips nothing."""
    # Not in the checkout: a cache is refused where others can write.
    os.environ.setdefault("FBGEMM_XPU_JIT_CACHE_DIR", user_cache_dir("fbgemm_xpu_jit_tests"))
    if config.getoption("--nvidia"):
        from benchmarks import nvidia

        nvidia.load()
        return
    if not torch.version.xpu:
        os.environ["FBGEMM_XPU_JIT_EMULATE"] = "1"
        # The CPU driver has no cache, and takes seconds for each kernel in each process.
        os.environ["SYCL_CACHE_PERSISTENT"] = "1"
        os.environ["SYCL_CACHE_DIR"] = user_cache_dir("fbgemm_xpu_jit_test_kernels")
        # These passes, and unrolled loops, take most of that time in large kernels.
        os.environ["CL_CONFIG_LLVM_OPTIONS"] = (
            "-join-liveintervals=false -disable-machine-licm -disable-machine-sink "
            "-experimental-debug-variable-locations=false -live-debug-variables=false "
            "-pragma-unroll-threshold=0 -unroll-threshold=0 -unroll-count=1 "
            "-unroll-max-count=1 -unroll-full-max-count=1"
        )
    import fbgemm_xpu_jit  # noqa: F401


def pytest_terminal_summary(terminalreporter):
    from .device import DEVICE, EMULATED

    name = getattr(torch, DEVICE).get_device_name()
    terminalreporter.write_line(f"Device: {name}" + " (the CPU, not an Intel GPU)" * EMULATED)


def pytest_collection_modifyitems(config, items):
    from .device import EMULATED

    available = {
        "void": False,
        "emulator": EMULATED,
        "two_devices": torch.accelerator.device_count() > 1 and not config.getoption("--nvidia"),
        "large": config.getoption("--large"),
    }
    absent = [i for i in items if not all(available.get(m.name, True) for m in i.iter_markers())]
    config.hook.pytest_deselected(items=absent)
    items[:] = [item for item in items if item not in absent]


def pytest_generate_tests(metafunc):
    if "example" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        examples = [each for each in metafunc.cls.examples if not only or only.args[0](each)]
        metafunc.parametrize(
            "example", examples or [pytest.param(None, marks=pytest.mark.void)], ids=str
        )


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Processes started in it have the small example family to build, and nothing else."""
    from .checkouts import make_checkout

    root = make_checkout(tmp_path)
    monkeypatch.setenv("FBGEMM_XPU_JIT_CACHE_DIR", str(root / "cache"))
    return root


@pytest.fixture(autouse=True)
def seeded_and_fault_free():
    import fbgemm_xpu_jit

    torch.manual_seed(0)
    yield
    fbgemm_xpu_jit.check()
