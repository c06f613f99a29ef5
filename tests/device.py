"""The device under test: the emulator, an Intel GPU, or an NVIDIA GPU."""

import contextlib

import torch
from torch.utils._pytree import tree_map_only

import fbgemm_xpu_jit
from fbgemm_xpu_jit import emulator

DEVICE = torch.accelerator.current_accelerator().type
EMULATED = DEVICE == "xpu" and not torch.version.xpu


def moved(value, device=DEVICE):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), value)


def run(name, *arguments):
    """Call the operator on the device, raise any fault, and return the result on the CPU."""
    result = getattr(torch.ops.fbgemm, name)(*moved(arguments))
    fbgemm_xpu_jit.check()
    assert result.device.type == DEVICE
    return result.cpu()


def assert_same(actual, expected):
    torch.testing.assert_close(moved(actual, "cpu"), expected, rtol=0, atol=0)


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
