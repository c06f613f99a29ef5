"""The bucketize family, against plain Python and FBGEMM's CPU kernels."""

import bisect

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import int32, int64, tensor

from benchmarks import inputs

from .contract import Contract, Example
from .device import DEVICE, assert_same, run
from .samples import batch, batches, index_types, ints, number_types, whole

BLOCK = "block_bucketize_sparse_features"
INFERENCE, ROWS = f"{BLOCK}_inference", f"{BLOCK}_2d_weights"
CYCLIC, POPULATE = "bucketize_sparse_features", "populate_bucketized_permute"


def place(value, ranks, block_size, blocks, boundaries):
    """The rank of an unsigned id, and its number there."""
    if boundaries is None:
        shard_size = block_size * (blocks // ranks)
        if value < block_size * blocks:
            return divmod(value, shard_size)
        return value % blocks // (blocks // ranks), value // blocks
    sought = value if block_size else value % blocks * (boundaries[-1] // blocks)
    shard = bisect.bisect_right(boundaries, sought) - 1
    rank, number = (
        (shard, value - boundaries[shard])
        if 0 <= shard < ranks
        else (value % ranks, value // ranks)
    )
    return rank, number if block_size else value // blocks


def bucketized(
    lengths, ids, with_positions, sequence, block_sizes, ranks, weights=None, batch_sizes=None,
    max_B=-1, boundaries=None, with_ranks=False, keep=False, total_blocks=None,
    keep_by_feature=None,
):  # fmt: skip
    features, bags, bits = len(block_sizes), lengths.numel(), 8 * ids.element_size()
    sizes = [bags // features] * features if batch_sizes is None else batch_sizes.tolist()
    owners = [feature for feature, size in enumerate(sizes) for _ in range(size)]
    keeps = [keep] * features if keep_by_feature is None else keep_by_feature.tolist()
    blocks = [ranks] * features if total_blocks is None else total_blocks.tolist()
    bounds = [each.tolist() for each in boundaries] if boundaries else [None] * features
    rules = list(zip(block_sizes.tolist(), blocks, bounds, strict=True))

    values, entries = iter(ids.tolist()), []
    for bag, (feature, length) in enumerate(zip(owners, lengths.flatten().tolist(), strict=True)):
        for position in range(length):
            value = next(values)
            rank, number = place(value % 2**bits, ranks, *rules[feature])
            signed = (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
            entries.append((rank, bag, position, value if keeps[feature] else signed))
    rank, bag, position, number = tensor(entries, dtype=int64).view(-1, 4).T
    order = tensor(sorted(range(len(entries)), key=entries.__getitem__), dtype=int64)
    return (
        torch.bincount(rank * bags + bag, minlength=ranks * bags).to(lengths.dtype),
        number[order].to(ids.dtype),
        None if weights is None else weights[order],
        position[order].to(ids.dtype) if with_positions else None,
        order.argsort().to(ids.dtype) if sequence else None,
        rank.to(ids.dtype) if with_ranks else None,
    )


def block(*arguments):
    return bucketized(*arguments[:10], *([False, *arguments[10:]] if arguments[10:] else []))[:5]


def with_rows(*arguments):
    return block(*arguments[:7], *arguments[8:])


def cyclic(lengths, ids, with_positions, ranks, weights=None):
    return bucketized(lengths, ids, with_positions, False, ints(0), ranks, weights)[:4]


def populated(lengths, rank_lengths, id_ranks):
    return id_ranks.argsort(stable=True).argsort().to(id_ranks.dtype)


def block_arguments(size, dtype=int64, columns=()):
    arguments = inputs.bucketize_arguments(batch(size, dtype), 4, True, dtype)
    return *arguments, torch.randn(len(arguments[1]), *columns)


def every_argument(size):
    boundaries = [tensor([0, 1, 5, 9, 12]) * scale for scale in (100_000, 50_000, 4000)]
    arguments = block_arguments(size)
    arguments[4][1] = 0
    sizes = tensor([size // 2, 2 * size, size - size // 2])
    return (
        *arguments,
        sizes,
        2 * size + 1,
        boundaries,
        True,
        False,
        tensor([4, 8, 12]),
        tensor([False, False, True]),
    )


def cyclic_arguments(size):
    lengths, ids, *_, weights = block_arguments(size, int32)
    return lengths, ids, True, 3, weights


class TestContract(Contract):
    examples = (
        Example(BLOCK, lambda n: block_arguments(n, int32), "lengths", reference=block),
        Example(INFERENCE, every_argument, "lengths batch_size_per_feature", reference=bucketized),
        Example(ROWS, lambda n: (*block_arguments(n, columns=[3]), 3), "", reference=with_rows),
        Example(CYCLIC, cyclic_arguments, "", reference=cyclic),
        Example(
            POPULATE,
            lambda n: inputs.populate_arguments(batch(n)),
            "bucket_mapping",
            reference=populated,
        ),
    )


@st.composite
def requests(draw):
    """Arguments of the inference variant, which has them all."""
    lengths, dtype = draw(batches(st.integers(1, 5))), draw(index_types)
    features, size, limits = len(lengths), int(lengths.sum()), torch.iinfo(dtype)
    ranks = draw(st.sampled_from([1, 2, 3, 8, 33, 600]))

    def for_features(values, dtype=dtype):
        return tensor([draw(st.sampled_from(values)) for _ in range(features)], dtype=dtype)

    def maybe(value):
        return value if draw(st.booleans()) else None

    huge = limits.max // 4000
    low, high = draw(
        st.sampled_from(
            [(0, 5 * ranks), (-50, 200 * ranks), (0, huge * ranks), (limits.min, limits.max)]
        )
    )
    cuts = torch.randint(lengths.numel() + 1, (features - 1,)).sort().values
    steps = torch.randint(draw(st.sampled_from([2, 20, huge])), (features, ranks + 1), dtype=dtype)
    return (
        lengths.flatten(),
        torch.randint(low, high, (size,), dtype=dtype),
        draw(st.booleans()),
        draw(st.booleans()),
        for_features([0, 1, 5, 64, huge]),
        ranks,
        maybe(torch.arange(size).to(draw(number_types))),
        maybe(cuts.diff(prepend=tensor([0]), append=tensor([lengths.numel()])).to(lengths.dtype)),
        lengths.numel() + 1,
        maybe(list(steps.cumsum(1, dtype=dtype))),
        draw(st.booleans()),
        draw(st.booleans()),
        maybe(for_features([ranks, 2 * ranks, 5 * ranks])),
        maybe(for_features([False, True], torch.bool)),
    )


@given(requests(), st.integers(0, 9), number_types)
def test_every_variant(arguments, width, weight_type):
    lengths, ids, with_positions, _, _, ranks, weights = arguments[:7]
    expected = bucketized(*arguments)
    assert_same(run(INFERENCE, *arguments), expected)
    assert_same(run(BLOCK, *arguments[:10], *arguments[11:]), expected[:5])
    rows = (
        *arguments[:6],
        whole(len(ids), width, dtype=weight_type),
        width,
        *arguments[7:10],
        *arguments[11:],
    )
    assert_same(run(ROWS, *rows), with_rows(*rows))
    in_turn = lengths, ids, with_positions, ranks, weights
    assert_same(run(CYCLIC, *in_turn), cyclic(*in_turn))
    if expected[4] is not None and expected[5] is not None:
        assert_same(run(POPULATE, lengths, expected[0], expected[5]), expected[4])


@pytest.mark.parametrize("ranks", [5, 700])
@pytest.mark.parametrize("dtype", [int32, int64])
def test_many_ids_keep_the_cpu_kernels_order(ranks, dtype):
    lengths = inputs.draw_lengths(3000, "skewed", 100).view(6, -1)
    lengths[2:4] = 0
    lengths, ids, *rest = inputs.bucketize_arguments(lengths, ranks, True, dtype)
    arguments = lengths, ids * 2 - 100_000, *rest, torch.randn(len(ids))
    assert_same(
        run(BLOCK, *arguments), torch.ops.fbgemm.block_bucketize_sparse_features(*arguments)
    )


def test_an_id_outside_the_table_is_dealt_in_turn():
    lengths, ids, _, _, unbucketize = run(BLOCK, ints(3), ints(1, 7, 12), False, True, ints(5), 2)
    assert [each.tolist() for each in (lengths, ids, unbucketize)] == [[2, 1], [1, 6, 2], [0, 2, 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"my_size": 0}, "expected my_size to be at least 1, got 0"),
        ({"my_size": 2**31 - 1, "lengths": ints(1, 2)}, "expected the result to be of size"),
        ({"total_num_blocks": ints(7)}, "a call was given"),
        ({"total_num_blocks": ints(0)}, "a call was given"),
        ({"block_sizes": ints(-5)}, "a call was given"),
        ({"lengths": ints(2)}, "a call was given"),
        ({"lengths": ints()}, "expected lengths to have an element for 3 indices"),
        ({"batch_size_per_feature": ints(0)}, "a call was given"),
        ({"block_sizes": ints(5, 5)}, "expected lengths to describe a multiple of 2"),
        ({"block_sizes": ints()}, "expected lengths to describe a multiple of 0"),
        ({"block_sizes": tensor([5])}, "expected block_sizes to have dtype Int, got Long"),
        ({"weights": torch.ones(2)}, "expected weights to have 3 elements"),
        ({"block_bucketize_pos": [ints(0), ints(0)]}, "expected block_bucketize_pos to have 1"),
        ({"block_bucketize_pos": [ints()]}, "expected block_bucketize_pos to have at least 1"),
    ],
)
def test_refusals(changes, message):
    good = {"lengths": ints(3), "indices": ints(1, 7, 12), "block_sizes": ints(5), "my_size": 2}
    with pytest.raises(RuntimeError, match=f"{BLOCK}: {message}"):
        run(BLOCK, bucketize_pos=True, sequence=True, **good | changes)


@pytest.mark.large
def test_the_most_ids():
    size = 2**31 - 1
    ids = torch.arange(size, dtype=int32, device=DEVICE)
    lengths, new_ids, *_ = torch.ops.fbgemm.bucketize_sparse_features(
        ids.new_tensor([size - 2, 2]), ids, False, 2
    )
    assert lengths.tolist() == [2**30 - 1, 1, 2**30 - 2, 1]
    assert torch.equal(new_ids[: 2**30], ids[: 2**30]) and torch.equal(
        new_ids[2**30 :], ids[: 2**30 - 1]
    )
