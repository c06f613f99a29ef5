"""TorchRec's own tensors and modules give on the device what they give on the CPU."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchrec.modules.regroup import KTRegroupAsDict
from torchrec.sparse.jagged_tensor import JaggedTensor, KeyedJaggedTensor, KeyedTensor, regroup_kts

from benchmarks.inputs import draw_lengths

from .contract import assert_same_gradients
from .device import DEVICE, assert_same, moved
from .samples import ints, whole

KEYS = ["user", "item", "query", "site"]


def features(strides, weighted):
    """`strides` is one batch size, or a key's batch size on each rank."""
    variable = isinstance(strides, list)
    lengths = draw_lengths(sum(map(sum, strides)) if variable else 4 * strides, "skewed", 4)
    size = int(lengths.sum())
    return KeyedJaggedTensor(
        keys=KEYS,
        values=torch.randint(10**12, (size,)),
        weights=torch.rand(size) if weighted else None,
        lengths=lengths,
        stride_per_key_per_rank=strides if variable else None,
    )


def contents(batch):
    tensors = batch.values(), batch.weights_or_none(), batch.lengths(), batch.offsets()
    lists = [(each.values(), each.lengths(), each.offsets()) for each in batch.to_dict().values()]
    return (
        list(map(KEYS.index, batch.keys())),
        batch.length_per_key(),
        batch.stride_per_key(),
        tensors,
        lists,
    )


def received(batch):
    """As after an all-to-all in which two ranks each sent two keys."""
    tensors = [
        batch.lengths(),
        batch.values(),
        *[batch.weights_or_none()] * (batch.weights_or_none() is not None),
    ]
    recat = torch.tensor([0, 2, 1, 3], dtype=torch.int32, device=batch.device())
    if batch.variable_stride_per_key():
        tensors.insert(2, torch.tensor(batch.stride_per_key(), device=batch.device()))
    strides = None if batch.variable_stride_per_key() else [batch.stride()] * 2
    return [
        KeyedJaggedTensor.dist_init(
            KEYS[:2], tensors, batch.variable_stride_per_key(), 2, recat, strides
        )
    ]


STEPS = {
    "offsets": lambda batch: [batch],
    "permute": lambda batch: [batch.permute([2, 0, 3, 1]), batch.permute([3, 3, 1])],
    "split": lambda batch: batch.split([1, 0, 3]),
    "concat": lambda batch: [KeyedJaggedTensor.concat(batch.split([2, 2])[::-1]).permute([3, 0])],
    "dist_init": received,
}
variable_strides = st.lists(
    st.lists(st.integers(1, 300), min_size=2, max_size=2), min_size=4, max_size=4
)


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@settings(max_examples=15)
@given(st.integers(1, 700) | variable_strides, st.booleans())
def test_keyed_jagged_tensor(step, strides, weighted):
    on_cpu = features(strides, weighted)
    results = step(on_cpu.to(torch.device(DEVICE)))
    assert {each.offsets().device.type for each in results} == {DEVICE}
    assert_same(list(map(contents, results)), list(map(contents, step(on_cpu))))


@pytest.mark.parametrize("strides", [50, [[3], [40], [7], [9]]])
def test_learned_weights_get_their_gradient_through_a_permute(strides):
    batch = features(strides, weighted=True).to(torch.device(DEVICE))
    batch.weights().requires_grad_()
    batch.permute([3, 3, 1]).weights().sum().backward()
    uses = torch.tensor([0.0, 1, 0, 2]).repeat_interleave(torch.tensor(batch.length_per_key()))
    assert_same(batch.weights().grad, uses)


ONCE_EACH, WITH_A_REPEAT = (
    [["site", "user"], ["query", "item"]],
    [["site", "user"], ["user"], ["item", "query"]],
)


def as_dict(tensors, groups):
    return list(KTRegroupAsDict(groups, KEYS[: len(groups)])(tensors).values())


@pytest.mark.parametrize("regroup", [KeyedTensor.regroup, regroup_kts, as_dict])
@pytest.mark.parametrize("groups", [ONCE_EACH, WITH_A_REPEAT])
def test_regrouping_and_its_gradient(regroup, groups):
    def call(first, second):
        tensors = [KeyedTensor(KEYS[:2], [4, 16], first), KeyedTensor(KEYS[2:], [3, 8], second)]
        return regroup(tensors, groups)

    arguments = whole(6, 20), whole(6, 11)
    assert_same(call(*moved(arguments)), call(*arguments))
    assert_same_gradients(call, call, arguments)


def test_padding_a_jagged_tensor():
    def call(values, lengths):
        return JaggedTensor(values, lengths=lengths).to_padded_dense(3, padding_value=0.5)

    arguments = whole(7), ints(2, 0, 5)
    assert_same(call(*moved(arguments)), call(*arguments))
    assert_same_gradients(call, call, arguments)
