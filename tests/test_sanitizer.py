"""FBGEMM_XPU_JIT_SANITIZE=1. It is decided when SYCL starts, so each test has its own process."""

import re
import sys

import pytest

from fbgemm_xpu_jit.building import libraries

from .processes import INVERT_WORKS, finish, start, start_python

pytestmark = pytest.mark.emulator
# The CPU driver would spend far longer optimizing the checks than these tests spend running them.
UNOPTIMIZED = {
    "SYCL_PROGRAM_APPEND_COMPILE_OPTIONS": "-cl-opt-disable",
    "CL_CONFIG_CPU_O0_VECTORIZATION": "true",  # or it has no sub-groups
}
# Unoptimized, it aborts or miscompiles the sub-group votes of these.
VOTING = "bucketize", "embedding_lookup", "embedding_update", "index_select", "pooled"


@pytest.mark.parametrize("family", [family.name for family in libraries.families()])
def test_no_bad_value_makes_a_kernel_leave_its_tensors(family):
    chosen = "test_bad_values_are_reported_or_unused or stay_within_their_tensors"
    tests = f"tests/test_{family}.py", "-q", "-s", "-p", "no:cacheprovider", "-k", chosen
    driver = {} if family in VOTING else UNOPTIMIZED
    output = finish(
        start(sys.executable, "-m", "pytest", *tests, FBGEMM_XPU_JIT_SANITIZE=1, **driver)
    )
    assert "DeviceSanitizer: ASAN" in output and "ERROR" not in output
    assert re.search(r"\d+ passed", output)


def test_a_missing_bounds_check_is_reported_with_file_and_line(tmp_path):
    spoil = f"""
        file = fbgemm_xpu_jit.edit_sources({str(tmp_path)!r}) / "permute/invert_permute.hpp"
        lines = file.read_text().splitlines()
        (store,) = [number for number, line in enumerate(lines) if "inverse[targets[i]] =" in line]
        lines[store - 1] = "if (at + i * kLanes < size)"
        file.write_text("\\n".join(lines))
        print("line", store + 1, flush=True)
        fbgemm_xpu_jit.reload()
        torch.ops.fbgemm.invert_permute(torch.tensor([0, 100], device="xpu")).cpu()
        """
    process = start_python(INVERT_WORKS, spoil, FBGEMM_XPU_JIT_SANITIZE=1, **UNOPTIMIZED)
    output = "".join(process.communicate())
    line = re.match(r"line (\d+)", output)[1]
    assert process.returncode != 0
    assert re.search(f"out-of-bounds.*\nWRITE.*\n.* permute/invert_permute.hpp:{line}\n", output)
