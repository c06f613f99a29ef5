"""torch itself on the emulated devices."""

import pytest
import torch

import fbgemm_xpu_jit
from fbgemm_xpu_jit.dispatch import unsupported

from .device import assert_same, busy

pytestmark = pytest.mark.emulator


def write_through_views(matrix):
    matrix = matrix.clone()
    matrix[1:, ::2].mul_(2).t().add_(1)
    matrix[matrix > 1] = 0
    return matrix


def sparse_gradient(matrix):
    table, bags = matrix.clone().requires_grad_(), torch.tensor([[2, 0]], device=matrix.device)
    torch.nn.functional.embedding_bag(bags, table, sparse=True).sum().backward()
    return table.grad


@pytest.mark.parametrize(
    "function",
    [
        lambda matrix: (matrix @ matrix.t()).cumsum(1),
        lambda matrix: matrix[[0, 2]].bfloat16().softmax(0),
        lambda matrix: torch.cat([matrix, matrix]).sort().indices,
        lambda matrix: torch.add(matrix, 1, out=matrix.new_empty(0)),
        write_through_views,
        lambda matrix: matrix.to_sparse(),
        sparse_gradient,
    ],
)
@pytest.mark.parametrize("device", ["xpu:0", "xpu:1"])
def test_ordinary_operators_match_the_cpu(function, device):
    matrix = torch.randn(4, 6)
    result = function(matrix.to(device))
    assert result.device == torch.device(device)
    assert_same(result, function(matrix))


def test_training_matches_the_cpu():
    def step(device):
        torch.manual_seed(0)
        model = torch.nn.Linear(6, 5).to(device)
        model(torch.randn(4, 6).to(device)).square().mean().backward()
        torch.optim.Adam(model.parameters()).step()
        return model.weight.detach().cpu()

    torch.testing.assert_close(step("xpu:1"), step("cpu"))


def test_the_two_devices_do_not_mix():
    assert torch.xpu.is_available() and torch.xpu.device_count() == 2
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="xpu:0") + torch.ones(2, device="xpu:1")


def test_fbgemm_operators_never_fall_back_to_the_cpu():
    with_xpu_kernels = [
        name.removeprefix("fbgemm::")
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("XPU")
        if name.startswith("fbgemm::") and not name.startswith("fbgemm::_")
    ]
    with_xpu_kernels = [name for name in with_xpu_kernels if name not in unsupported.REASONS]
    fbgemms_composites = ["dense_to_jagged", "jagged_to_padded_dense"]
    assert sorted(with_xpu_kernels + fbgemms_composites) == fbgemm_xpu_jit.operators()
    with pytest.raises(NotImplementedError, match="'XPU' backend"):
        torch.ops.fbgemm.bottom_k_per_row(torch.ones(1, 1, 1, device="xpu"), torch.ones(1), False)


def test_streams_are_asynchronous_and_can_wait_for_each_other():
    permute, side, last = (
        torch.tensor([1, 2, 0], device="xpu"),
        torch.xpu.Stream(),
        torch.xpu.Stream(),
    )
    with busy(side):
        with torch.xpu.stream(side):
            inverse = torch.ops.fbgemm.invert_permute(permute)
        last.wait_stream(side)
        with torch.xpu.stream(last):
            again = torch.ops.fbgemm.invert_permute(inverse)
        assert inverse.tolist() == again.tolist() == [-1] * 3  # unwritten memory
    last.synchronize()
    assert again.tolist() == [1, 2, 0]
