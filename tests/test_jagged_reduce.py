"""Softmax and weighted sums along each list, against plain torch and FBGEMM's CPU kernels."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import bfloat16, float16, float32, tensor

from benchmarks.inputs import offsets_of

from .contract import Contract
from .device import assert_same, run
from .jagged import jagged_example, pad, unpad
from .samples import index_types, ints, length_lists, whole

SOFTMAX, WEIGH = "jagged_softmax", "batched_dense_vec_jagged_2d_mul"


def softmax(values, offsets, longest):
    padded = pad(values.double(), [offsets], [longest], -math.inf)
    padded = padded.masked_fill((offsets.diff() == 0)[:, None, None], 0)  # or gradients are NaN
    return unpad(padded.softmax(1), [offsets], len(values)).to(values.dtype)


def softmax_backward(grad, output, offsets, longest):
    grads, outputs = (pad(each.double(), [offsets], [longest]) for each in (grad, output))
    dense = (grads - (grads * outputs).sum(1, keepdim=True)) * outputs
    return unpad(dense, [offsets], len(grad)).to(grad.dtype)


def weigh(weights, values, offsets):
    batch, longest = len(offsets) - 1, weights.shape[1]
    heads = len(weights) // batch if batch else 1
    width = values.shape[1] // heads
    padded = pad(values.double(), [offsets], [longest]).view(batch, longest, heads, width)
    sums = torch.einsum("bhl,blhd->bhd", weights.double().view(batch, heads, longest), padded)
    return sums.flatten(0, 1).to(weights.dtype)


def weigh_backward(grad, weights, values, offsets):
    if len(grad) == 0:
        return torch.zeros_like(weights), torch.zeros_like(values)
    with torch.inference_mode(False):
        copies = [each.detach().clone() for each in (grad, weights, values, offsets)]
        return torch.func.vjp(lambda *both: weigh(*both, copies[3]), *copies[1:3])[1](copies[0])


# FBGEMM's kernels leave the rows that they cut off uninitialised.
example = partial(jagged_example, longest=12)
forwarder = partial(example, positions="", forwards=True, differentiable=True)


class TestContract(Contract):
    examples = (
        example(f"{SOFTMAX}_forward", softmax, "x_offsets", tolerance=1e-5),
        example(f"{SOFTMAX}_backward", softmax_backward, "x_offsets"),
        example(f"{WEIGH}_forward", weigh, "a_offsets"),
        example(f"{WEIGH}_backward", weigh_backward, "a_offsets"),
        forwarder(SOFTMAX, lambda *given: (softmax(*given), given[1]), tolerance=1e-5),
        forwarder(WEIGH, weigh),
    )


@st.composite
def lists(draw):
    """Offsets, a number of rows and a maximum length. Some rows are in no list."""
    before, after = draw(st.sampled_from([(0, 0), (0, 0), (3, 70)]))
    offsets = offsets_of(tensor(draw(length_lists)[:90], dtype=draw(index_types))) + before
    return offsets, int(offsets[-1]) + after, draw(st.sampled_from([0, 1, 5, 40, 600]))


widths = st.sampled_from([0, 1, 3, 8, 40])
dtypes = st.sampled_from([float16, bfloat16, float32])


@given(lists(), widths, dtypes)
def test_softmax(layout, width, dtype):
    offsets, rows, longest = layout
    arguments = (4 * torch.randn(rows, width)).to(dtype), offsets, longest
    tolerance = max(torch.finfo(dtype).eps, 1e-5)
    torch.testing.assert_close(
        run(SOFTMAX, *arguments)[0], softmax(*arguments), rtol=tolerance, atol=1e-7
    )
    arguments = whole(rows, width, dtype=dtype), whole(rows, width, dtype=dtype), offsets, longest
    assert_same(run(f"{SOFTMAX}_backward", *arguments), softmax_backward(*arguments))


@given(lists(), widths, dtypes, st.integers(1, 3))
def test_weighted_sums(layout, width, dtype, heads):
    (offsets, rows, longest), draw = layout, partial(whole, dtype=dtype)
    arguments = draw((len(offsets) - 1) * heads, longest), draw(rows, heads * width), offsets
    sums = weigh(*arguments)
    assert_same(run(WEIGH, *arguments), sums)
    grad = draw(*sums.shape)
    assert_same(run(f"{WEIGH}_backward", grad, *arguments), weigh_backward(grad, *arguments))


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32])
def test_softmax_of_masked_and_extreme_values(dtype):
    low, high = torch.finfo(dtype).min, torch.finfo(dtype).max
    columns = [
        [-math.inf, 1, -math.inf, 1],
        [-math.inf] * 4,
        [low] * 4,
        [low, high, 0, high],
        [0, math.nan, 0, 0],
        [0, math.inf, 0, 0],
    ]
    values = tensor(columns, dtype=dtype).T
    result = run(SOFTMAX, values, ints(0, 4), 2**40)[0]
    torch.testing.assert_close(result, values.double().softmax(0).to(dtype), equal_nan=True)


def test_lists_without_rows_are_a_fault():
    with pytest.raises(RuntimeError, match=f"{SOFTMAX}_forward: a call was given"):
        run(SOFTMAX, whole(0, 4), ints(0, 2), 3)


def test_weights_past_the_end_of_a_list_are_not_used():
    weights = tensor([[2, math.nan], [math.inf, math.nan]])
    assert run(WEIGH, weights, tensor([[3.0]]), ints(0, 1, 1)).tolist() == [[6], [0]]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (SOFTMAX, (whole(3), ints(0, 3), 3), "values to have 2 dimensions, got 1"),
        (SOFTMAX, (whole(3, 1), ints(0, 3), -1), "max_L to be at least 0, got -1"),
        (f"{SOFTMAX}_backward", (whole(3, 1), whole(3, 2), ints(0, 3), 3), "output to have shape"),
        (WEIGH, (whole(3, 1), whole(3, 4), ints(0, 1, 3)), "v to describe a multiple of 2"),
        (WEIGH, (whole(0, 1), whole(3, 4), ints(0, 1, 3)), "v to have at least 1 head"),
        (
            WEIGH,
            (whole(3, 1), whole(3, 4), ints(0, 3)),
            "a_values to have a width that its 3 heads",
        ),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}.*: expected {message}"):
        run(name, *arguments)
