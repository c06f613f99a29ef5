"""Inputs and strategies that the families' tests share."""

import torch
from hypothesis import strategies as st
from torch import int32, int64

from benchmarks.inputs import draw_lengths

FLOAT_TYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
NUMBER_TYPES = [torch.uint8, torch.int8, torch.int16, int32, int64, *FLOAT_TYPES]

index_types = st.sampled_from([int32, int64])
number_types = st.sampled_from(NUMBER_TYPES)
# Around the sizes of a sub-group, a step and a tile, with runs of empty segments.
length = st.integers(0, 9) | st.sampled_from([31, 32, 33, 127, 129, 255, 256, 257, 513, 2049, 5000])
length_lists = st.lists(st.tuples(length, st.sampled_from([1, 1, 2, 40])), max_size=12).map(
    lambda runs: [value for value, repeats in runs for _ in range(repeats)]
)


@st.composite
def batches(draw, features=st.integers(0, 5)):  # noqa: B008
    """Lengths, [feature][batch]. Some features are absent, and some have long lists."""
    size = draw(st.sampled_from([0, 1, 2, 7, 33, 200, 513, 1100]))
    kinds = st.sampled_from(
        [("fixed", 0), ("fixed", 1), ("uniform", 2), ("skewed", 0.3), ("skewed", 9)]
    )
    rows = [draw_lengths(size, *draw(kinds)) for _ in range(draw(features))]
    return (torch.stack(rows) if rows else torch.zeros(0, size)).to(draw(index_types))


def ints(*values):
    return torch.tensor(values, dtype=int32)


def skewed(count, dtype=int32):
    return draw_lengths(count, "skewed", 60).to(dtype)


def batch(size, dtype=int32):
    """The lengths of three features."""
    return draw_lengths(3 * size, "skewed", 6).view(3, size).to(dtype)


def whole(*shape, dtype=torch.float32):
    """Numbers whose sums are exact in any order."""
    return torch.randint(0 if dtype == torch.uint8 else -3, 4, shape).to(dtype)


def made_whole(arguments):
    """With such numbers in the first argument."""
    return whole(*arguments[0].shape, dtype=arguments[0].dtype), *arguments[1:]


def lists_of(values, lengths):
    return (
        list(values[: int(lengths.sum())].split(lengths.flatten().tolist()))
        if lengths.numel()
        else []
    )


def joined(lists, like):
    return torch.cat([like[:0], *lists])
