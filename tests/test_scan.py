"""The scan family, against plain torch and FBGEMM's CPU kernels."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import int32, int64, tensor

from benchmarks import inputs
from benchmarks.inputs import offsets_of

from .contract import Contract, Example, unaligned
from .device import DEVICE, assert_same, moved, run
from .samples import (
    batch,
    batches,
    index_types,
    ints,
    joined,
    length_lists,
    skewed,
    whole,
)

COMPLETE, BATCHED = "asynchronous_complete_cumsum", "asynchronous_batched_complete_cumsum"
INCLUSIVE, EXCLUSIVE = "asynchronous_inclusive_cumsum", "asynchronous_exclusive_cumsum"
SUMS, UNIQUE, HASH_SIZES = "segment_sum_csr", "jagged_unique_indices", "jagged_hash_size_cumsum"


def inclusive(terms):
    return terms.flatten().cumsum(0, dtype=terms.dtype).view(terms.shape)


def exclusive(terms):
    return inclusive(terms) - terms


def complete(terms):
    return torch.nn.functional.pad(terms.cumsum(-1, dtype=terms.dtype), (1, 0))


def lengths_range(lengths, shape=None):
    return joined([torch.arange(n, dtype=lengths.dtype) for n in lengths.tolist()], lengths)


def offsets_range(offsets, size):
    return lengths_range(offsets.diff(append=offsets.new_tensor([size])))


def segment_sums(batch_size, bounds, values):
    wide = values.double() if values.is_floating_point() else values
    sums = [wide[a:b].sum() for a, b in itertools.pairwise((bounds.long() * batch_size).tolist())]
    return joined([each[None] for each in sums], wide).to(values.dtype)


def hash_sizes(offsets, ids, batch_size):
    bounds = offsets[:: max(batch_size, 1)].tolist()
    sizes = [max(ids[a:b].tolist(), default=-1) + 1 for a, b in itertools.pairwise(bounds)]
    return offsets_of(ids.new_tensor(sizes)), torch.arange(len(bounds), dtype=ids.dtype)


def unique(size_cumsum, table_offsets, offsets, ids):
    batch_size = (len(offsets) - 1) // (len(size_cumsum) - 1)
    lengths, distinct, reverse = [], [], []
    for first, end in itertools.pairwise(table_offsets.tolist()):
        own = ids[offsets[first * batch_size] : offsets[end * batch_size]].tolist()
        places = {value: len(distinct) + place for place, value in enumerate(sorted(set(own)))}
        lists = (end - first) * batch_size
        lengths += [len(range(each, len(places), lists)) for each in range(lists)]
        distinct += places
        reverse += map(places.get, own)
    new_lengths = ids.new_tensor(lengths)
    return (
        new_lengths,
        offsets_of(new_lengths),
        ids.new_tensor(distinct),
        tensor(reverse, dtype=int64),
    )


def ranges_of(lengths):
    return offsets_of(lengths)[:-1], int(lengths.sum())


def csr(lengths, batch_size=2, dtype=torch.float32):
    return batch_size, offsets_of(lengths), whole(batch_size * int(lengths.sum()), dtype=dtype)


class TestContract(Contract):
    examples = (
        Example(COMPLETE, lambda n: (skewed(9 * n),), "", reference=complete),
        Example(INCLUSIVE, lambda n: (batch(n),), "", reference=inclusive),
        Example(EXCLUSIVE, lambda n: (skewed(n, int64),), "", reference=exclusive),
        Example(BATCHED, lambda n: (batch(n),), "", reference=complete),
        Example(
            "offsets_range", lambda n: ranges_of(skewed(n)), "offsets", reference=offsets_range
        ),
        Example(
            "lengths_range",
            lambda n: (each := skewed(n), [int(each.sum())]),
            "t_in",
            reference=lengths_range,
        ),
        Example(
            "lengths_range", lambda n: (skewed(n, int64),), "", "unsized", lengths_range, waits=True
        ),
        Example(SUMS, lambda n: csr(skewed(n)), "csr_seg", reference=segment_sums),
        Example(
            HASH_SIZES,
            lambda n: (*inputs.unique_arguments(batch(n), 50)[2:], n),
            "offsets",
            reference=hash_sizes,
        ),
        Example(
            UNIQUE,
            lambda n: inputs.unique_arguments(batch(n), 50),
            "hash_size_offsets offsets",
            reference=unique,
            waits=True,
        ),
    )


# Around one tile, the longest row for one launch, and several tiles in each chunk.
sizes = st.integers(0, 40) | st.sampled_from([255, 256, 1023, 1025, 4096, 4099, 5121, 20481, 70001])


@given(sizes, index_types, st.booleans())
def test_cumsums_wrap_like_torchs(size, dtype, aligned):
    limits = torch.iinfo(dtype)
    terms = torch.randint(limits.min, limits.max, (size,), dtype=dtype)
    placed = moved(terms) if aligned else unaligned(moved(terms))
    for name, reference in (COMPLETE, complete), (INCLUSIVE, inclusive), (EXCLUSIVE, exclusive):
        assert_same(run(name, placed), reference(terms))


@given(
    st.integers(0, 11), sizes, st.sampled_from([torch.uint8, torch.int8, torch.int16, int32, int64])
)
def test_cumsum_of_rows(rows, size, dtype):
    terms = torch.randint(100, (rows, size), dtype=dtype)
    assert_same(run(BATCHED, terms), complete(terms))
    if dtype in (int32, int64):
        assert_same(run(COMPLETE, terms), complete(terms))


@pytest.mark.parametrize("size", [0, 1, 2, 10, 31])
def test_cumsum_of_many_tiny_rows(size):
    terms = torch.randint(-(2**62), 2**62, (1001, size))
    assert_same(run(BATCHED, terms), complete(terms))


def test_complete_cumsum_of_nothing():
    assert run(COMPLETE, ints()).tolist() == [0]


@pytest.mark.parametrize("dtype", [int32, int64])
def test_cumsums_too_long_for_the_cache_wrap_too(dtype):
    limits = torch.iinfo(dtype)
    terms = torch.randint(limits.min, limits.max, (9_000_003,), dtype=dtype)
    for name, reference in (COMPLETE, complete), (INCLUSIVE, inclusive):
        assert torch.equal(run(name, terms), reference(terms))


def test_cumsum_of_2_to_the_24_ones_is_right_every_time():
    ones, expected = moved(torch.ones(2**24, dtype=int32)), torch.arange(2**24 + 1, dtype=int32)
    for _ in range(5):
        assert torch.equal(run(COMPLETE, ones), expected)


@given(length_lists, index_types)
def test_ranges(lengths, dtype):
    lengths = tensor(lengths, dtype=dtype)
    expected = lengths_range(lengths)
    assert_same(run("offsets_range", *ranges_of(lengths)), expected)
    assert_same(run("lengths_range", lengths), expected)
    assert_same(run("lengths_range", lengths, [1, len(expected)]), expected)


def test_the_last_range_runs_to_the_end():
    assert run("offsets_range", ints(2, 4), 7).tolist() == [0, 0, 0, 1, 0, 1, 2]
    assert run("lengths_range", ints(2, 1), [2, 2]).tolist() == [0, 1, 0, 1]


@given(
    length_lists,
    st.integers(0, 3),
    index_types,
    st.sampled_from([int32, int64, torch.float16, torch.bfloat16, torch.float32]),
)
def test_segment_sums(lengths, batch_size, index_type, dtype):
    arguments = csr(tensor(lengths, dtype=index_type), batch_size, dtype)
    assert_same(run(SUMS, *arguments), segment_sums(*arguments))


@pytest.mark.parametrize("dtype", [int32, int64])
def test_very_long_segments(dtype):
    offsets = tensor([5, 5, 4096, 9000, 20_480, 20_481, 150_000], dtype=dtype)
    values = torch.randint(-5, 10**8, (150_003,), dtype=dtype)
    assert_same(run(SUMS, 1, offsets, values), segment_sums(1, offsets, values))
    assert_same(run(HASH_SIZES, offsets, values, 1), hash_sizes(offsets, values, 1))


def test_sums_of_floats_are_accurate_and_repeatable():
    arguments = 1, ints(3, 10, 500, 300_001), torch.rand(300_010)
    first = run(SUMS, *arguments)
    torch.testing.assert_close(first, segment_sums(*arguments))
    assert_same(run(SUMS, *arguments), first)
    assert run(SUMS, 1, ints(0, 5000), torch.ones(5000).half()).item() == 5000
    assert math.isnan(run(SUMS, 1, ints(0, 2), tensor([1, math.nan]).bfloat16()).item())


@given(batches(st.integers(1, 5)), st.sampled_from([1, 30, 10**8]), index_types, st.data())
def test_unique_with_shared_tables(lengths, rows, dtype, data):
    _, _, offsets, ids = inputs.unique_arguments(lengths, rows, dtype)
    if lengths.numel():
        assert_same(
            run(HASH_SIZES, offsets, ids, lengths.shape[1]),
            hash_sizes(offsets, ids, lengths.shape[1]),
        )

    # As TorchRec lays them out: a table's last feature has its size, and its first has its count.
    ends_table = [*(data.draw(st.booleans()) for _ in lengths[1:]), True]
    counts = [0] * len(lengths)
    for feature, end in itertools.pairwise(
        [0, *(i + 1 for i, ends in enumerate(ends_table) if ends)]
    ):
        counts[feature] = end - feature
    arguments = (
        offsets_of(ids.new_tensor(ends_table) * rows),
        offsets_of(ids.new_tensor(counts)),
        offsets,
        ids,
    )
    assert_same(run(UNIQUE, *arguments), unique(*arguments))


def test_only_the_last_table_may_have_ids_past_its_size():
    space = tensor([0, 5, 10]), tensor([0, 1, 2]), tensor([0, 2, 4])
    assert run(UNIQUE, *space, tensor([4, 4, 99, 7]))[2].tolist() == [4, 7, 99]
    for ids in [5, 4, 1, 1], [-1, 4, 1, 1], [1, 1, 1, 2**63 - 1]:
        with pytest.raises(RuntimeError, match=UNIQUE):
            run(UNIQUE, *space, tensor(ids))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (COMPLETE, (torch.ones(1, 1, 1).int(),), "t_in to have 1 or 2 dimensions, got 3"),
        (BATCHED, (ints(1),), "values to have 2 dimensions, got 1"),
        ("offsets_range", (ints(), 3), "offsets to have an element for a range of 3"),
        ("offsets_range", (ints(0), -1), "range_size to be of size 0 to"),
        ("lengths_range", (ints(1), [2**40, 2**40]), "shape to be of size 0 to"),
        ("lengths_range", (ints(2, 3), [4]), "a call was given"),
        ("lengths_range", (ints(5, -2, 3),), "a call was given"),
        ("lengths_range", (tensor([2**31]),), "the result to be of size 0 to"),
        (SUMS, (1, ints(), ints()), "csr_seg to have at least 1 element"),
        (SUMS, (2**30, ints(0, 4), ints(1)), "a call was given"),
        (HASH_SIZES, (ints(0, 1, 2, 3), ints(1, 1, 1), 2), "offsets to describe a multiple of 2"),
        (UNIQUE, (ints(0), ints(0), ints(0), ints()), "hash_size_cumsum to have at least 2"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}: .*{message}"):
        run(name, *arguments)


@pytest.mark.large
def test_cumsum_of_the_most_elements():
    sums = torch.ops.fbgemm.asynchronous_complete_cumsum(
        torch.ones(2**31 - 2, dtype=int32, device=DEVICE)
    )
    assert sums[-1] == 2**31 - 2 and (sums.diff() == 1).all()
