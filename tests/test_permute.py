"""The permute family, against plain Python and FBGEMM's CPU kernels."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import int32, int64, tensor

import fbgemm_xpu_jit
from benchmarks import inputs
from benchmarks.inputs import draw_lengths, offsets_of

from .contract import Contract, Example
from .device import DEVICE, assert_same, moved, run
from .samples import index_types, ints, length, length_lists, skewed

INVERT, EXPAND = "invert_permute", "expand_into_jagged_permute"
LENGTHS, INDICES = "reorder_batched_ad_lengths", "reorder_batched_ad_indices"
SEQUENCES = "reorder_batched_sequence_embeddings"
VALUE_TYPES = [int32, int64, torch.float16, torch.bfloat16, torch.float32]
AD_OFFSETS = "cat_ad_offsets reordered_cat_ad_offsets batch_offsets"


def ad_lengths(requests, broadcast=False, dtype=int32):
    ads = draw_lengths(requests, "uniform", 3).to(dtype)
    lengths = skewed(3 * (requests if broadcast else int(ads.sum())))
    return inputs.reorder_lengths_arguments(lengths, ads, broadcast)


def ad_indices(requests, broadcast=False, dtype=int32):
    lengths, batch_offsets, *_ = ad_lengths(requests, broadcast)
    return inputs.reorder_indices_arguments(lengths.to(dtype), batch_offsets.diff(), 3, broadcast)


def sequences(requests):
    lengths, batch_offsets, *_ = ad_lengths(requests)
    return inputs.sequence_arguments(lengths, batch_offsets.diff(), 3, width=6)


class TestContract(Contract):
    examples = (
        Example(INVERT, lambda n: (torch.randperm(9 * n, dtype=int32),), "permute"),
        Example(INVERT, lambda n: (torch.randperm(9 * n),), "permute", "int64"),
        Example(EXPAND, lambda n: inputs.expand_arguments(skewed(n)), "permute output_offset"),
        Example(
            EXPAND,
            lambda n: inputs.expand_arguments(skewed(n, int64)),
            "permute output_offset",
            "int64",
        ),
        Example(LENGTHS, ad_lengths, "batch_offsets"),
        Example(LENGTHS, lambda n: ad_lengths(n, True, int64), "batch_offsets", "broadcast"),
        Example(LENGTHS, lambda n: (*ad_lengths(n), 9 * n), "batch_offsets", "padded"),
        Example(INDICES, ad_indices, AD_OFFSETS),
        Example(INDICES, lambda n: ad_indices(n, True, int64), AD_OFFSETS, "broadcast"),
        Example(SEQUENCES, sequences, "cat_sequence_embeddings_offsets batch_offsets"),
    )


def reordered_lists(lists, ads, tables, broadcast, padding=0):
    """One entry for each ad, table by table, from `lists` in request order."""
    source, by_table = iter(lists), [[] for _ in range(tables)]
    for count, table in itertools.product(ads, by_table):
        table += [next(source)] * count if broadcast else [next(source) for _ in range(count)]
    return [entry for table in by_table for entry in table + [None] * padding]


@given(st.integers(0, 3000), index_types)
def test_invert(size, dtype):
    permute = torch.randperm(size, dtype=dtype)
    assert_same(run(INVERT, permute), permute.argsort().to(dtype))


@pytest.mark.parametrize("dtype", [int32, int64])
@pytest.mark.parametrize("size", [400_003, 12_000_001])
def test_invert_larger_than_the_cache_with_scattered_and_clustered_parts(size, dtype):
    permute = torch.arange(size, dtype=dtype).roll(size // 3)
    permute[size // 2 :] = permute[size // 2 :][torch.randperm(size - size // 2)]
    assert_same(run(INVERT, permute), torch.ops.fbgemm.invert_permute(permute))
    permute[-5] = size
    with pytest.raises(RuntimeError, match=INVERT):
        run(INVERT, permute)


@pytest.mark.parametrize("name", [SEQUENCES, INDICES])
def test_lists_take_int64_batch_offsets(name):
    offsets, values, reordered, batch_offsets, ads = sequences(5)
    lists = offsets, values if name == SEQUENCES else values[:, 0].clone(), reordered
    expected = getattr(torch.ops.fbgemm, name)(*lists, batch_offsets, ads)
    assert_same(run(name, *lists, batch_offsets.long(), ads), expected)


def test_invert_flattens_and_keeps_the_shape():
    permute = moved(tensor([[1, 2, 3], [4, 5, 0]]))
    assert run(INVERT, permute).tolist() == [[5, 0, 1], [2, 3, 4]]
    assert run(INVERT, permute.t()).tolist() == [[5, 0], [2, 4], [1, 3]]
    assert run(INVERT, tensor(0)).tolist() == 0
    torch.library.opcheck(torch.ops.fbgemm.invert_permute, (permute.t(),))


@given(length_lists, index_types)
def test_expand(lengths, dtype):
    arguments = permute, offsets, _, _ = inputs.expand_arguments(tensor(lengths, dtype=dtype))
    expected = [
        value for segment in permute for value in range(offsets[segment], offsets[segment + 1])
    ]
    assert_same(run(EXPAND, *arguments), tensor(expected, dtype=dtype))


@pytest.mark.parametrize(
    ("count", "distribution", "mean"),
    [
        (3, "fixed", 300_001),
        (70_000, "skewed", 30),
        (300_000, "skewed", 0.2),
        (2000, "uniform", 700),
    ],
)
def test_expand_with_searches_of_several_rounds(count, distribution, mean):
    arguments = inputs.expand_arguments(draw_lengths(count, distribution, mean))
    assert_same(run(EXPAND, *arguments), torch.ops.fbgemm.expand_into_jagged_permute(*arguments))


def test_expand_repeats_segments_and_keeps_64_bit_values():
    big = 2**40
    result = run(EXPAND, tensor([1, 1]), tensor([0, big, big + 2]), tensor([0, 2, 4]), 4)
    assert result.tolist() == [big, big + 1, big, big + 1]


@given(length, length, length)
def test_elements_in_no_segment_are_zero(before, inside, after):
    offsets = ints(before, before + inside)
    result = run(EXPAND, ints(0), ints(7, 0), offsets, before + inside + after)
    assert result.tolist() == [0] * before + list(range(7, 7 + inside)) + [0] * after


def test_output_without_segments_is_zero():
    assert run(EXPAND, ints(), ints(0), ints(0), 2000).tolist() == [0] * 2000


def test_a_bad_segment_is_zeroed_and_its_neighbours_are_kept():
    arguments = moved((ints(2, 3, 0), ints(10, 12, 14, 16), ints(0, 2, 4, 6), 6))
    assert torch.ops.fbgemm.expand_into_jagged_permute(*arguments).tolist() == [
        14,
        15,
        0,
        0,
        10,
        11,
    ]
    with pytest.raises(RuntimeError, match=EXPAND):
        fbgemm_xpu_jit.check()


batches = {
    "ads": st.lists(st.integers(0, 5) | st.sampled_from([33, 300]), min_size=1, max_size=9),
    "tables": st.integers(1, 12),
    "layout": st.sampled_from([(False, 0), (True, 0), (False, 1), (False, 700)]),
    "dtype": st.sampled_from(VALUE_TYPES),
    "index_type": index_types,
}


@given(**batches)
def test_reorder_lengths(ads, tables, layout, dtype, index_type):
    broadcast, padding = layout[0], layout[1] * any(ads)
    lengths = inputs.random_values(tables * (len(ads) if broadcast else sum(ads)), dtype, "cpu")
    arguments = inputs.reorder_lengths_arguments(lengths, tensor(ads, dtype=index_type), broadcast)
    expected = reordered_lists(lengths.tolist(), ads, tables, broadcast, padding)
    result = run(LENGTHS, *arguments, sum(ads) + padding if padding else 0)
    assert_same(result, tensor([value or 0 for value in expected], dtype=dtype))


@given(
    **batches, distribution=st.sampled_from(["uniform", "skewed"]), mean=st.sampled_from([0, 1, 20])
)
def test_reorder_indices(ads, tables, layout, dtype, index_type, distribution, mean):
    broadcast, padding = layout
    lengths = draw_lengths(tables * (len(ads) if broadcast else sum(ads)), distribution, mean)
    indices = inputs.random_values(int(lengths.sum()), dtype, "cpu")
    lists = [part.tolist() for part in indices.split(lengths.tolist())] if len(lengths) else []
    expected = [entry or [] for entry in reordered_lists(lists, ads, tables, broadcast, padding)]
    reordered_offsets = offsets_of(tensor(list(map(len, expected)), dtype=index_type))
    result = run(
        INDICES,
        *(offsets_of(lengths.to(index_type)), indices, reordered_offsets, offsets_of(ints(*ads))),
        *(sum(ads) + padding, broadcast, int(reordered_offsets[-1])),
    )
    assert_same(result, tensor(list(itertools.chain(*expected)), dtype=dtype))


def test_reorder_broadcasts_each_list_whole():
    result = run(INDICES, ints(0, 1, 3), ints(5, 6, 7), ints(0, 1, 2, 4, 6), ints(0, 2), 2, True, 6)
    assert result.tolist() == [5, 5, 6, 7, 6, 7]


def test_reorder_copies_bits():
    bits = ints(0x7FC00123, -(2**31), 1, -1)  # a NaN with a payload, -0, a denormal, a NaN
    result = run(LENGTHS, bits.view(torch.float32), ints(0, 1, 2), 2)
    assert_same(result.view(int32), bits[[0, 2, 1, 3]])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (INVERT, (ints(0, 2),)),
        (EXPAND, (ints(0, 1), ints(0, 2, 4), ints(0, 2, 4), 3)),
        (EXPAND, (ints(0, 1), ints(0, 2, 4), ints(0, 2, 4), 0)),
        (EXPAND, (ints(0, 1), ints(0, 2, 4), ints(0, 3, 2), 4)),
        (EXPAND, (ints(0, 2), ints(0, 2, 2), ints(0, 2, 2), 2)),
        (LENGTHS, (ints(1, 2, 3, 4), ints(0, 1, 3), 2)),
        (LENGTHS, (ints(1, 2, 3, 4), ints(0, 1, 1), 2)),
        (LENGTHS, (ints(1, 2, 3, 4), ints(1, 1, 2), 2)),
        (INDICES, (ints(0, 1, 3), ints(5, 6, 7), ints(0, 1, 2, 4, 6), ints(0, 2), 2, True, 5)),
        (INDICES, (ints(0, 1, 3), ints(5, 6, 7), ints(0, 1, 2, 4, 5), ints(0, 2), 2, True, 6)),
        (INDICES, (ints(0, 1, 4), ints(5, 6, 7), ints(0, 1, 3), ints(0, 1), 1)),
    ],
)
def test_values_that_miss_by_one_are_faults(name, arguments):
    with pytest.raises(RuntimeError, match=f"fbgemm::{name}: a call was given"):
        run(name, *arguments)


@given(st.integers(1, 3000), st.integers(0, 20_000), st.booleans())
def test_offsets_in_no_order_are_faults(count, size, broadcast):
    def garbage(length):
        return torch.cat([ints(1, 0), torch.randint(-9, size + 9, (length - 2,), dtype=int32)])

    with pytest.raises(RuntimeError, match=EXPAND):
        run(EXPAND, garbage(count + 1)[1:], garbage(count + 1), garbage(count + 1), size)
    offsets, values = garbage(2 * count + 1), torch.arange(size)
    with pytest.raises(RuntimeError, match=INDICES):
        run(
            INDICES, offsets, values, offsets, torch.arange(count + 1).int(), count, broadcast, size
        )


FOUR, BATCH = ints(0, 1, 2, 3), ints(0, 1, 2)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (EXPAND, (BATCH, BATCH, FOUR, 3), "input_offset to have 4 elements, .* got 3"),
        (EXPAND, (BATCH, FOUR, FOUR.long(), 3), "output_offset to have dtype Int, got Long"),
        (EXPAND, (BATCH, FOUR, FOUR, -1), "output_size .* got -1"),
        (EXPAND, (BATCH, FOUR, FOUR, 2**31), "output_size .* got 2147483648"),
        (LENGTHS, (FOUR.view(2, 2), BATCH, 2), "cat_ad_lengths to have 1 dimension, got 2"),
        (LENGTHS, (FOUR, BATCH, 3), "cat_ad_lengths to describe a multiple of 3 .* got 4"),
        (LENGTHS, (FOUR, BATCH, 0), "cat_ad_lengths to describe a multiple of 0 .* got 4"),
        (LENGTHS, (FOUR, BATCH, -2), "num_ads_in_batch .* got -2"),
        (LENGTHS, (FOUR, ints(), 0), "batch_offsets to have at least 1 element, got 0"),
        (LENGTHS, (FOUR, ints(0), 2), "batch_offsets to have at least 2 elements .* got 1"),
        (LENGTHS, (FOUR, BATCH, 2, False, 1), "max_batch_size to be at least .* 2, got 1"),
        (LENGTHS, (FOUR, BATCH, 2, True, 4), "max_batch_size 0 with broadcast_lengths, got 4"),
        (LENGTHS, (FOUR, BATCH, 2**30, True), "the result .* got 2147483648"),
        (INDICES, (BATCH, FOUR, BATCH, BATCH, 2, True), "num_indices_after_broadcast .* got -1"),
        (INDICES, (FOUR, FOUR, BATCH, BATCH, 2), "cat_ad_offsets to have 3 elements .* got 4"),
        (INDICES, (FOUR, FOUR, FOUR, BATCH, 2), "reordered_cat_ad_offsets to describe .* got 3"),
    ],
)
def test_wrong_arguments_raise_at_once(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"fbgemm::{name}: expected {message}"):
        getattr(torch.ops.fbgemm, name)(*moved(arguments))


@pytest.mark.large
def test_the_largest_sizes():
    size, ops = 2**31 - 1, torch.ops.fbgemm
    counting = torch.arange(size, dtype=int32, device=DEVICE)
    assert torch.equal(ops.invert_permute(counting.roll(5)), counting.roll(-5))
    arguments = moved((ints(1, 0), ints(0, 5, size), ints(0, size - 5, size)))
    assert torch.equal(ops.expand_into_jagged_permute(*arguments, size), counting.roll(-5))
    offsets, reordered = moved((ints(0, 0, 5, size, size), ints(0, 0, size - 5, size, size)))
    result = ops.reorder_batched_ad_indices(offsets, counting, reordered, moved(BATCH), 2)
    assert torch.equal(result, counting.roll(-5))
