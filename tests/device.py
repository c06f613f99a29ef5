"""The device under test: the emulator, an Intel GPU, or an NVIDIA GPU."""

import contextlib

import torch
from torch.utils._pytree import tree_map_only

import fbgemm_xpu_jit
from benchmarks.cases.case import tensors_in
from fbgemm_xpu_jit import emulator

DEVICE = torch.accelerator.current_accelerator().type
EMULATED = DEVICE == "xpu" and not torch.version.xpu


def on_host(tensor):
    """Marks an argument that an operator takes on the CPU."""
    tensor.stays_on_host = True
    return tensor


def moved(value, device=DEVICE):
    def move(tensor):
        return tensor if hasattr(tensor, "stays_on_host") else tensor.to(device)

    return tree_map_only(torch.Tensor, move, value)


def run(name, *arguments, **keywords):
    """Call the operator on the device, raise any fault, and return the result on the CPU."""
    result = getattr(torch.ops.fbgemm, name)(*moved(arguments), **moved(keywords))
    fbgemm_xpu_jit.check()
    assert tensors_in(result)[0].device.type == DEVICE
    return moved(result, "cpu")


def assert_same(actual, expected, tolerance=0):
    torch.testing.assert_close(moved(actual, "cpu"), expected, rtol=tolerance, atol=tolerance)


@contextlib.contextmanager
def busy(stream):
    """Work queued on `stream` does not finish within this block."""
    if EMULATED:
        with emulator.held(stream):
            yield
    else:
        with stream:
            square, product = torch.ones(2, 8192, 8192, device=stream.device)
            for _ in range(20):
                torch.mm(square, square, out=product)
        yield
    stream.synchronize()


@contextlib.contextmanager
def fbgemm_kernels():
    """Gives the device on which FBGEMM's own kernels then run."""
    if DEVICE != "cuda":
        yield "cpu"
        return
    from benchmarks import nvidia

    with nvidia.fbgemm_kernels():
        yield "cuda"
