"""How a fault from a kernel reaches the user."""

import re

import pytest
import torch

import fbgemm_xpu_jit

from .contract import all_examples
from .device import DEVICE, busy, moved, run

ops = torch.ops.fbgemm


def test_the_next_call_raises_once_and_names_the_culprit():
    ops.invert_permute(moved(torch.tensor([0, 7]))).cpu()
    good = torch.tensor([1, 2]), torch.tensor([0, 1]), 1
    with pytest.raises(RuntimeError, match=r"^fbgemm::invert_permute: a call was given"):
        ops.reorder_batched_ad_lengths(*moved(good))
    assert run("reorder_batched_ad_lengths", *good).tolist() == [1, 2]


@pytest.mark.streams
def test_check_waits_for_side_streams_and_names_every_culprit():
    bad, side = moved(torch.tensor([0, 7])), torch.Stream(DEVICE)
    run("reorder_batched_ad_lengths", bad, bad, 7, True)
    run("invert_permute", torch.tensor([0]))
    with side:
        torch.empty_like(bad)
    with busy(side), side:
        ops.invert_permute(bad)
        ops.reorder_batched_ad_lengths(bad, bad, 2)
    with pytest.raises(RuntimeError, match="invert_permute, fbgemm::reorder_batched_ad_lengths"):
        fbgemm_xpu_jit.check()


def test_every_operator_is_under_the_contract():
    # These change their arguments or give no tensor, and have tests of their own.
    exempt = r"split_embedding_codegen_lookup_\w+|bounds_check_indices|get_infos_metadata"
    names = [name for name in fbgemm_xpu_jit.operators() if not re.fullmatch(exempt, name)]
    assert sorted({example.name for example in all_examples()}) == names
