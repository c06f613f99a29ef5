"""Copies of the package under an awkward path, with the small example as their only family."""

import os
import shutil
from pathlib import Path
from unittest import mock

from fbgemm_xpu_jit import emulator
from fbgemm_xpu_jit.building import libraries, store
from fbgemm_xpu_jit.building.cache import obtain
from fbgemm_xpu_jit.building.folders import cache_dir

from .processes import ROOT

_SHARED_CACHE = cache_dir()
SCALE = """
import torch, fbgemm_xpu_jit
def scaled():
    return torch.ops.fbgemm.scale(torch.ones(1, device="xpu"), 3).item()
print("scaled", scaled())
"""


def make_checkout(parent):
    root = parent / "a b $HOME 'é;"
    shutil.copytree(ROOT / "fbgemm_xpu_jit", root / "fbgemm_xpu_jit")
    shutil.copy(ROOT / "_fbgemm_xpu_jit_launcher.py", root)
    families = shutil.ignore_patterns(*(family.name for family in libraries.families()))
    shutil.copytree(ROOT / "sycl_src", root / "sycl_src", ignore=families)
    shutil.copytree(ROOT / "examples/scale", root / "sycl_src/scale")
    (root / "cache").mkdir(mode=0o700)
    for entry in store.entries(_SHARED_CACHE):
        if entry.library in ("emulator", "runtime") and entry.path.suffix == ".so":
            shutil.copy(entry.path, root / "cache")
    return root


def without_kernel(checkout):
    """Halves a build's time. The emulator's memory is the host's, so plain C++ can do the work."""
    (checkout / "sycl_src/scale/kernels.sycl").unlink()
    (checkout / "sycl_src/scale/kernels.cpp").write_text("""
        #include "scale/kernels.hpp"
        void fbgemm_xpu::kernels::scale(const Stream&, Buffer values, float factor, Buffer scaled) {
          *scaled.as<float>() = *values.as<float>() * factor;
        }
        """)
    return checkout


def with_built(checkout, sources):
    """Spares a test these builds. Returns the libraries' files."""
    with mock.patch.dict(os.environ, FBGEMM_XPU_JIT_CACHE_DIR=str(_SHARED_CACHE)):
        builds = obtain(sources, emulator.start(), Path)
    return [Path(shutil.copy(built.value, checkout / "cache")) for built in builds]


def with_scale_built(checkout):
    return with_built(checkout, libraries.families(checkout / "sycl_src"))[0]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def libraries_in(cache):
    return sorted(cache.glob("scale_*.so"))
