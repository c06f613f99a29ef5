"""Rearranging pooled embeddings, against plain torch and FBGEMM's CPU kernels."""

from functools import partial
from itertools import accumulate

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import bfloat16, float16, float32, float64, int32, tensor

from benchmarks.dense_inputs import permute_pooled_arguments, regroup_arguments

from .contract import Contract, Example, assert_same_gradients
from .device import DEVICE, assert_same, moved, run
from .samples import ints, whole

ops = torch.ops.fbgemm
PERMUTE, REPEAT = "permute_pooled_embs", "permute_duplicate_pooled_embs"
MULTI, REGROUP, ARGUMENTS = (
    "permute_multi_embedding",
    "regroup_keyed_tensor",
    "kt_regroup_arguments",
)


def permute(pooled, offsets, order, *_):
    return torch.cat([pooled[:, :0], *(pooled[:, offsets[i] : offsets[i + 1]] for i in order)], 1)


def regroup(pooled, keys, lengths, groups):
    """Through float64, so that the gradient is rounded once."""
    features = {}
    for values, names, widths in zip(pooled, keys, lengths, strict=True):
        features = dict(zip(names, values.double().split(widths, 1), strict=False)) | features
    nothing = [each[:, :0] for each in pooled]
    return [
        torch.cat([*nothing, *map(features.get, group)], 1).to(pooled[0].dtype) for group in groups
    ]


def follow_moves(pooled, moves, in_shapes, out_shapes, widths):
    results = [pooled[0].new_zeros(len(pooled[0]), width) for width in widths]
    for source, target, start, place, length, _ in moves.tolist():
        results[target][:, place : place + length] = pooled[source][:, start : start + length]
    return results


def regroup_table(_, keys, lengths, groups):
    places = {}
    for number, (names, widths) in enumerate(zip(keys, lengths, strict=True)):
        for name, start, width in zip(names, accumulate(widths, initial=0), widths, strict=False):
            places.setdefault(name, (number, start, width))
    order = [key for group in groups for key in group]
    moves, widths = [], [0] * len(groups)
    for number, group in enumerate(groups):
        for key in group:
            (source, start, width), own = places[key], len(moves)
            later = next((i for i in range(own + 1, len(order)) if order[i] == key), None)
            chain = -(later or len(order)) if key in order[:own] else later or 0
            moves.append([source, number, start, widths[number], width, chain])
            widths[number] += width
    return tensor(moves, dtype=int32).view(-1, 6), ints(*map(sum, lengths)), ints(*widths), widths


WIDTHS = [4, 8, 12, 4, 200, 16]


def permuting(*order):
    return lambda size: permute_pooled_arguments(whole(size, sum(WIDTHS)), WIDTHS, list(order))


def regrouping(size):
    return regroup_arguments(WIDTHS, [3, 1, 4, 1, 5, 0, 2, 1], size, whole)


def with_table(size):
    pooled, *layout = regrouping(size)
    return pooled, *regroup_table(None, *layout)


LISTS, SHUFFLE = "offset_dim_list permute_list inv_offset_dim_list", permuting(3, 1, 4, 0, 5, 2)
permuted = partial(Example, reference=permute, ignored="inv_permute_list")
FORWARDS = {"positions": "", "forwards": True, "differentiable": True}


class TestContract(Contract):
    examples = (
        permuted(PERMUTE, SHUFFLE, LISTS),
        permuted(f"{PERMUTE}_split", SHUFFLE, ""),
        permuted(f"{PERMUTE}_auto_grad", SHUFFLE, **FORWARDS),
        permuted(f"{PERMUTE}_auto_grad_split", SHUFFLE, **FORWARDS),
        permuted(REPEAT, permuting(4, 4, 1), "permute_list", waits=True),
        permuted(f"{REPEAT}_auto_grad", permuting(4, 4, 1), "", waits=True, differentiable=True),
        Example(f"{MULTI}_function", with_table, "permutes", reference=follow_moves),
        Example(MULTI, with_table, reference=follow_moves, **FORWARDS),
        Example(REGROUP, regrouping, reference=regroup, **FORWARDS),
        Example(
            ARGUMENTS,
            lambda size: (whole(size), *regrouping(0)[1:]),
            "",
            reference=regroup_table,
            ignored="embs",
        ),
    )


@st.composite
def layouts(draw):
    """Widths, and a number of rows. Tiles are aligned, unaligned, or some of each."""
    sizes = draw(st.sampled_from([[4, 8, 32, 132], [0, 1, 2, 3, 50], [4, 4, 4, 6, 64, 128]]))
    widths = draw(st.lists(st.sampled_from(sizes), max_size=draw(st.sampled_from([3, 9, 80]))))
    return widths, draw(st.sampled_from([0, 1, 5, 70]))


dtypes = st.sampled_from([float16, bfloat16, float32, float64])


@given(layouts(), dtypes)
def test_permute(layout, dtype):
    widths, rows = layout
    pooled = torch.randn(rows, sum(widths), dtype=dtype)
    arguments = permute_pooled_arguments(pooled, widths, torch.randperm(len(widths)).tolist())
    assert_same(run(PERMUTE, *arguments), permute(*arguments))
    repeats = torch.randint(len(widths) or 1, (len(widths) * 2,)).tolist()
    arguments = permute_pooled_arguments(pooled, widths, repeats)
    assert_same(run(REPEAT, *arguments), permute(*arguments))


@given(layouts(), dtypes, st.booleans())
def test_regroup_and_its_gradient(layout, dtype, repeats):
    """With repeats, it also omits features."""
    widths, rows = layout
    count = len(widths)
    order = torch.randint(count or 1, (count,)) if repeats else torch.randperm(count)
    arguments = regroup_arguments(widths, order.tolist(), rows, partial(torch.randn, dtype=dtype))
    assert_same(run(ARGUMENTS, whole(1), *arguments[1:]), regroup_table(*arguments))
    assert_same(run(REGROUP, *arguments), regroup(*arguments))
    assert_same_gradients(ops.regroup_keyed_tensor, regroup, arguments)


def test_moves_may_come_in_any_order():
    pooled, moves, *rest = with_table(9)
    assert_same(run(MULTI, pooled, moves.flip(0), *rest), follow_moves(pooled, moves, *rest))


def test_keys_leak_no_memory():
    process, key, anchor = psutil.Process(), "k" * 2**20, moved(whole(1))
    before = process.memory_info().rss
    for _ in range(200):
        ops.kt_regroup_arguments(anchor, [[key]], [[4]], [[key]])
    assert process.memory_info().rss - before < 100 * len(key)


def test_many_rows():
    arguments = SHUFFLE(50_000)
    assert_same(run(PERMUTE, *arguments), permute(*arguments))
    assert_same_gradients(ops.regroup_keyed_tensor, regroup, regrouping(20_000))


@pytest.mark.parametrize("shape", [(0, 10), (0,)])
def test_an_empty_batch_reads_nothing(shape):
    nonsense = [tensor([-5, 99]), tensor([7])] * 2
    assert run(PERMUTE, torch.empty(shape), *nonsense).shape == shape


def test_fbgemms_modules():
    from fbgemm_gpu.permute_pooled_embedding_modules import PermutePooledEmbeddings
    from fbgemm_gpu.permute_pooled_embedding_modules_split import PermutePooledEmbeddingsSplit

    for module in PermutePooledEmbeddings, PermutePooledEmbeddingsSplit:
        ours, theirs = (
            module([1, 2, 3, 4], [3, 0, 2, 1], torch.device(each)) for each in (DEVICE, "cpu")
        )
        pooled = whole(5, 10)
        assert_same(ours(moved(pooled)), theirs(pooled))
        assert_same_gradients(ours, theirs, (pooled,))


POOLED, KEYS, LENGTHS, GROUPS = regrouping(2)
TABLE = with_table(2)[1:]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (PERMUTE, (whole(2, 2, 2), *SHUFFLE(2)[1:]), "pooled_embs to have 2 dimensions, got 3"),
        (PERMUTE, permuting(1, 0)(2), "offset_dim_list to have 3 elements"),
        (
            PERMUTE,
            (whole(2, 2), ints(0), ints(), ints(0), ints()),
            "permute_list to have a feature",
        ),
        (MULTI, ([POOLED[0][:1], *POOLED[1:]], *TABLE), "pooled_embs to have shape"),
        (MULTI, (POOLED[:2], *TABLE), "in_shapes to have 2 elements"),
        (MULTI, (POOLED, TABLE[0][:, :5], *TABLE[1:]), r"permutes to have shape \[8, 6\]"),
        (MULTI, (POOLED, *TABLE[:3], [4, -4]), "out_lengths to be of size 0 to"),
        (
            ARGUMENTS,
            (whole(1), KEYS, LENGTHS, [["x"]]),
            "groups to name only the given keys, got 'x'",
        ),
        (ARGUMENTS, (whole(1), KEYS, LENGTHS[:2], GROUPS), "lengths to have 3 lists"),
        (ARGUMENTS, (whole(1), [["a"]], [[1, 2]], []), r"lengths\[0\] to have 1 entries"),
        (ARGUMENTS, (whole(1), [["a"]], [[-1]], []), "lengths to be of size 0 to"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}.*: expected {message}"):
        run(name, *arguments)
