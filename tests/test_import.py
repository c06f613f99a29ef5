"""What `import fbgemm_xpu_jit` does with a filled cache."""

import json

import pytest
import torch

import fbgemm_xpu_jit

from .processes import INVERT_WORKS, WATCH_SIDE_EFFECTS, python

pytestmark = pytest.mark.emulator


def test_without_xpu_or_emulator_it_warns_once_and_builds_nothing(tmp_path):
    output = python(
        """
        import torch, fbgemm_xpu_jit, fbgemm_xpu_jit
        assert fbgemm_xpu_jit.operators() == [] and not torch.xpu.is_available()
        fbgemm_xpu_jit.check()
        """,
        FBGEMM_XPU_JIT_EMULATE=None,
        FBGEMM_XPU_JIT_CACHE_DIR=tmp_path / "cache",
    )
    assert output.count("FBGEMM_XPU_JIT_EMULATE=1") == 1
    assert not (tmp_path / "cache").exists()


def test_emulate_may_be_called_twice():
    output = python(
        "import fbgemm_xpu_jit; fbgemm_xpu_jit.emulate(); fbgemm_xpu_jit.emulate()",
        INVERT_WORKS,
        FBGEMM_XPU_JIT_EMULATE=None,
    )
    assert "Overriding" not in output


def test_a_warm_import_neither_locks_nor_writes_nor_starts_a_process():
    assert python(WATCH_SIDE_EFFECTS, INVERT_WORKS) == ""


@pytest.mark.parametrize("order", ["fbgemm_gpu, fbgemm_xpu_jit", "fbgemm_xpu_jit, fbgemm_gpu"])
def test_either_import_order_keeps_fbgemm_working(order):
    on_cpu = "print(torch.ops.fbgemm.invert_permute(torch.tensor([1, 2, 0])).tolist())"
    assert python(f"import {order}", INVERT_WORKS, on_cpu).startswith("[2, 0, 1]\n")


def test_without_fbgemm_the_schemas_are_the_same_and_the_operators_run():
    output = python(
        "import sys; sys.modules['fbgemm_gpu'] = None",
        INVERT_WORKS,
        """
        import json
        from tests import contract
        for example in contract.all_examples():
            checks = "test_schema", "test_faketensor"
            torch.library.opcheck(example.operator, example.with_gradients(), test_utils=checks)
            if example.reference:
                contract.Contract().test_inference_mode(example)
            if example.differentiable:
                contract.Contract().test_gradients(example)
        names = fbgemm_xpu_jit.operators()
        print(json.dumps([str(getattr(torch.ops.fbgemm, name).default._schema) for name in names]))
        """,
    )
    theirs = [
        getattr(torch.ops.fbgemm, name).default._schema for name in fbgemm_xpu_jit.operators()
    ]
    assert json.loads(output.splitlines()[0]) == list(map(str, theirs))


def test_a_broken_fbgemm_is_named(tmp_path):
    (tmp_path / "fbgemm_gpu.py").write_text("raise OSError('libcuda.so.1 is missing')")
    output = python("import fbgemm_xpu_jit", status=1, PYTHONPATH=tmp_path)
    assert "fbgemm_gpu is installed but cannot be imported: libcuda.so.1 is missing\nFix:" in output


def test_a_fault_pending_at_exit_is_printed():
    bad_call = "torch.ops.fbgemm.invert_permute(torch.tensor([5], device='xpu'))"
    assert "unreported at exit: fbgemm::invert_permute" in python(INVERT_WORKS, bad_call)


def test_a_forked_child_can_use_the_device():
    fork = """
        import os, sys, fbgemm_xpu_jit
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        """
    assert python(fork, INVERT_WORKS, "print('child')").startswith("child\n")


@pytest.mark.parametrize(
    ("pretence", "message"),
    [
        ("sys.platform = 'darwin'", "darwin is unsupported"),
        (
            "import fbgemm_gpu; sys.platform = 'win32'; sys.modules['grp'] = None",
            "win32 is unsupported",
        ),
        ("torch.version.xpu = '20250302'", "which has its own XPU support"),
    ],
)
def test_refusals(pretence, message):
    assert message in python(f"import sys, torch; {pretence}; import fbgemm_xpu_jit", status=1)
