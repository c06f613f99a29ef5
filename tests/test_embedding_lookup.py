"""The lookups' operators, pruning, the bounds check and the layout of variable batches."""

import itertools
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fbgemm_xpu_jit
from benchmarks.inputs import offsets_of

from .contract import Contract, Example, spoiled_copies, strided
from .device import DEVICE, assert_same, fbgemm_kernels, moved, run
from .embeddings import MEAN, NONE, SUM, Batch, decoded, look_up, make_batch

ops = torch.ops.fbgemm
FATAL, WARNING, IGNORE = 0, 1, 2
ROWS = [9, 40, 25, 3]


def starts_of(sizes):
    return offsets_of(torch.tensor(list(sizes)))


def as_batch(ids, offsets, weights):
    return Batch(ids, offsets, [[(len(offsets) - 1) // 4]] * 4, weights)


def quantized_arguments(size, pooling=SUM):
    """INT4 and FP16 tables in turn. Random halves serve as codes too."""
    widths = [24] * 4 if pooling == NONE else [8, 24, 10, 64]
    row_bytes = [16, -(-widths[1] // 8) * 16, 16, -(-widths[3] // 8) * 16]
    starts = starts_of(rows * each for rows, each in zip(ROWS, row_bytes, strict=True))
    tables = (torch.rand(int(starts[-1]) // 2) - 0.5).half().view(torch.uint8)
    ids, offsets, weights = make_batch(ROWS, size // 4, weighted=pooling != NONE).arguments("cpu")
    on_host, types = torch.full((4,), 3).int(), torch.tensor([3, 1, 3, 1], dtype=torch.uint8)
    layout = on_host, starts[:-1], types, starts_of(widths).int(), sum(widths)
    widest = 0, widths[2], 0, widths[3], 0
    return tables, tables[:0], *layout, *widest, ids, offsets, pooling, weights, 0, None, None, 16


def quantized_lookup(data, _, __, starts, types, columns, *arguments):
    ids, offsets, pooling, weights = arguments[6:10]
    tables = []
    for own, rows, kind, width in zip(
        data.tensor_split(starts[1:]), ROWS, types, columns.diff(), strict=True
    ):
        own = own.view(rows, -1)
        stored = (
            (own[:, : 2 * width], None, "FP16") if kind == 1 else (own[:, 4:], own[:, :4], "INT4")
        )
        tables.append(decoded(*stored)[:, :width])
    return look_up(tables, as_batch(ids, offsets, weights), pooling).float()


def dense_arguments(size, pooling):
    widths = [12] * 4 if pooling == NONE else [8, 24, 4, 64]
    starts = starts_of(rows * width for rows, width in zip(ROWS, widths, strict=True))
    ids, offsets, weights = make_batch(ROWS, size // 4, weighted=pooling != NONE).arguments("cpu")
    layout = starts[:-1], starts_of(widths).int(), sum(widths), max(widths), starts_of(ROWS), 7
    return torch.randn(int(starts[-1])), *layout, ids, offsets, pooling, weights, None


def dense_lookup(data, starts, *arguments):
    ids, offsets, pooling, weights = arguments[5:9]
    pairs = zip(data.tensor_split(starts[1:]), ROWS, strict=True)
    return look_up(
        [own.view(rows, -1) for own, rows in pairs], as_batch(ids, offsets, weights), pooling
    )


def scrambled(number, bits):
    """MurmurHash3's finalizer."""
    steps = {
        32: [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)],
        64: [(33, 0xFF51AFD7ED558CCD), (33, 0xC4CEB9FE1A85EC53), (33, 1)],
    }
    for shift, factor in steps[bits]:
        number = (number ^ number >> shift) * factor % 2**bits
    return number


def hash_table(new_ids, bits):
    slots = [(-1, -1)] * (2 * len(new_ids))
    for old, new in enumerate(new_ids):
        tried = ((scrambled(old, bits) + step) % len(slots) for step in range(len(slots)))
        slots[next(slot for slot in tried if slots[slot][0] < 0)] = old, new
    return slots


def pruning_arguments(size, hashed, dtype=torch.int32):
    """The third table is whole."""
    batch = make_batch(ROWS, size // 4, dtype=dtype)
    maps = [torch.randint(-1, 5, (rows * (rows != 25),)).tolist() for rows in ROWS]
    maps = [hash_table(each, 8 * dtype.itemsize) for each in maps] if hashed else maps
    entries = torch.tensor(list(itertools.chain(*maps)), dtype=dtype)
    return batch.ids, batch.offsets, entries, starts_of(map(len, maps))


def remapped(ids, offsets, maps, starts):
    bounds = offsets[:: max((len(offsets) - 1) // 4, 1)].tolist()
    result = ids.clone()
    for feature, (first, end) in enumerate(itertools.pairwise(bounds)):
        own = maps[starts[feature] : starts[feature + 1]].tolist()
        found = dict(own if maps.dim() == 2 else enumerate(own))
        for at in range(first, end) if own else ():
            result[at] = found.get(int(ids[at]), -1)
    return result


def variable_arguments(size):
    sizes, widths = torch.randint(size // 4 + 1, (3, 4)), torch.tensor([8, 4, 20])
    with_zero = partial(torch.nn.functional.pad, pad=(1, 0))
    first_bags, first_of_ranks = with_zero(sizes.sum(1).cumsum(0)), with_zero(sizes.cumsum(1))
    places = with_zero((sizes.T * widths).flatten().cumsum(0))
    layout = first_bags.int(), first_of_ranks.int(), places, with_zero(widths.cumsum(0)).int()
    return *layout, -1, False, int(sizes.max()), 20, int(sizes.sum())


def placed(first_bags, first_of_ranks, blocks, columns, width, one_width, _, bits, bags):
    places, labels = [], []
    for feature, firsts in enumerate(first_of_ranks.tolist()):
        step = width if one_width else int(columns[feature + 1] - columns[feature])
        for rank, (first, end) in enumerate(itertools.pairwise(firsts)):
            block = int(blocks[rank * len(first_of_ranks) + feature])
            places += [block + bag * step for bag in range(end - first)]
            labels += [feature << bits | sample for sample in range(first, end)]
    return torch.tensor(places, dtype=torch.int64), torch.tensor(labels, dtype=torch.int32)


class TestContract(Contract):
    examples = (
        *(
            Example(
                "int_nbit_split_embedding_codegen_lookup_function",
                partial(quantized_arguments, pooling=pooling),
                "",
                "unpooled" * (pooling == NONE),
                reference=quantized_lookup,
                ignored="uvm_weights weights_placements",
                tolerance=1e-4,
                unlimited="dev_weights",
            )
            for pooling in (SUM, NONE)
        ),
        *(
            Example(
                "dense_embedding_codegen_lookup_function",
                partial(dense_arguments, pooling=pooling),
                "",
                "unpooled" * (pooling == NONE),
                reference=dense_lookup,
                differentiable=True,
                forwards=True,
                cpu_agrees=False,
                tolerance=1e-4,
            )
            for pooling in (MEAN, NONE)
        ),
        Example(
            "pruned_array_lookup",
            partial(pruning_arguments, hashed=False),
            "",
            reference=remapped,
            unlimited="index_remappings",
        ),
        *(
            Example(
                "pruned_hashmap_lookup",
                partial(pruning_arguments, hashed=True, dtype=dtype),
                "",
                str(dtype),
                reference=remapped,
                unlimited="hash_table",
            )
            for dtype in (torch.int32, torch.int64)
        ),
        Example(
            "generate_vbe_metadata",
            variable_arguments,
            "B_offsets B_offsets_rank_per_feature",
            reference=placed,
        ),
    )

    def test_kernels_stay_within_their_tensors(self, example):
        """Many bad values cannot be told from good ones here, such as an id of -1."""
        reported = 0
        for name, tensor in example.tensors().items():
            for spoiled in (
                spoiled_copies(tensor) if tensor.dtype in (torch.int32, torch.int64) else ()
            ):
                try:
                    example.operator(*example.replacing(name, moved(spoiled)))
                    fbgemm_xpu_jit.check()
                except RuntimeError as fault:
                    culprit = "_embedding_lookup" if example.forwards else example.name
                    assert str(fault).startswith(f"fbgemm::{culprit}: a call was given")
                    reported += 1
        assert reported
        example.verify(run(example.name, *example.arguments))


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, torch.zeros(16, dtype=torch.uint8), "managed memory"),
        (17, torch.zeros(1, 16, dtype=torch.uint8), "the row cache"),
        (16, 2, "output_dtype to be"),
        (19, 1, "row_alignment to be"),
        (14, NONE, "no indice_weights"),
    ],
)
def test_unsupported_settings_are_named(position, value, message):
    arguments = list(quantized_arguments(8))
    arguments[position] = value
    with pytest.raises(RuntimeError, match=message):
        run("int_nbit_split_embedding_codegen_lookup_function", *arguments)


def test_a_full_hash_table_ends_the_search():
    ids, offsets = torch.tensor([7, 1, 0]), torch.tensor([0, 3])
    table, starts = torch.tensor([[0, 5], [1, 6]]), torch.tensor([0, 2])
    assert run("pruned_hashmap_lookup", ids, offsets, table, starts).tolist() == [-1, 6, 5]


def checked(rows, ids, offsets, mode, first_bags=None, layout=torch.clone):
    """The ids and offsets that the check leaves, and its count."""
    ids, offsets, count = *map(layout, moved((ids, offsets))), torch.full((1,), 9, device=DEVICE)
    rows, first_bags = moved((torch.tensor(rows), first_bags))
    ops.bounds_check_indices(rows, ids, offsets, mode, count, B_offsets=first_bags, max_B=1000)
    fbgemm_xpu_jit.check()
    return ids.tolist(), offsets.tolist(), int(count)


class TestBoundsCheck:
    @given(
        st.integers(1, 700) | st.just([[3, 0], [0, 0], [40, 2], [1, 1]]),
        st.sampled_from([torch.int32, torch.int64]),
        st.sampled_from([WARNING, IGNORE]),
        st.sampled_from([torch.clone, strided]),
    )
    def test_bad_ids_become_zero(self, sizes, dtype, mode, layout):
        torch.manual_seed(0)
        batch = make_batch([rows + 3 for rows in ROWS], sizes, dtype=dtype)
        ids = batch.ids - 2 * (batch.ids % 5 == 0) - (batch.ids % 7 == 0).to(dtype)
        counts = torch.stack([each[-1] - each[0] for each in batch.features()])
        bad = (ids < -1) | (ids >= torch.tensor(ROWS).repeat_interleave(counts))
        first_bags = torch.tensor([0, 3, 3, 45, 47], dtype=torch.int32) if batch.variable else None
        assert checked(ROWS, ids, batch.offsets, mode, first_bags, layout) == (
            ids.masked_fill(bad, 0).tolist(),
            batch.offsets.tolist(),
            int(bad.sum()) if mode == WARNING else 9,
        )

    @pytest.mark.parametrize("mode", [WARNING, IGNORE])
    @pytest.mark.parametrize("bags", [50, 700])  # for one work-group, and for several
    def test_offsets_are_repaired_and_kernels_stay_within_their_tensors(self, bags, mode):
        batch = make_batch(ROWS, bags)
        size = len(batch.ids)
        for spoiled in spoiled_copies(batch.offsets):
            ids, offsets, count = checked(ROWS, batch.ids, spoiled, mode)
            assert offsets == [*spoiled.clamp(0, size).cummax(0).values[:-1].tolist(), size]
            assert count > 0
            for rows, (first, end) in zip(ROWS, itertools.pairwise(offsets[::bags]), strict=True):
                assert all(0 <= each < rows for each in ids[first:end])

    def test_a_short_last_offset_gives_no_ids_to_a_feature_without_bags(self):
        ids, first_bags = torch.full((9000,), 3), torch.tensor([0, 1, 1])
        assert checked([5, 2], ids, torch.tensor([0, 1]), WARNING, first_bags) == (
            ids.tolist(),
            [0, 9000],
            1,
        )

    def test_opcheck(self):
        arguments = moved([torch.tensor(each) for each in ([5], [7, 1], [0, 2], [0])])
        report = torch.library.opcheck(
            ops.bounds_check_indices.default, (*arguments[:3], IGNORE, arguments[3])
        )
        assert set(report.values()) == {"SUCCESS"}

    def test_agrees_with_fbgemm(self):
        ids, offsets = torch.tensor([5, -1, 2**32 + 1, 2, -3]), torch.tensor([-4, 2, 3, 4, 9])
        ours = checked([5, 3], ids, offsets, IGNORE)
        with fbgemm_kernels() as device:
            rows, ids, offsets = moved((torch.tensor([5, 3]), ids, offsets), device)
            ops.bounds_check_indices(rows, ids, offsets, IGNORE, ids.new_zeros(1))
        assert ours[:2] == (ids.tolist(), offsets.tolist()) == ([0, -1, 0, 2, 0], [0, 2, 3, 4, 5])

    @pytest.mark.parametrize(
        ("ids", "offsets"), [([0, 5], [0, 1, 2]), ([0, 0], [1, 0, 2]), ([0, 0], [0, 1, 1])]
    )
    @pytest.mark.parametrize("empty_bags", [0, 3000])
    def test_fatal_raises_and_changes_nothing(self, ids, offsets, empty_bags):
        offsets = offsets + offsets[-1:] * empty_bags
        arguments = moved([torch.tensor(each) for each in ([5], ids, offsets)])
        ops.bounds_check_indices(*arguments, FATAL, torch.zeros(1, device=DEVICE).long())
        with pytest.raises(RuntimeError, match="fbgemm::bounds_check_indices: "):
            fbgemm_xpu_jit.check()
        assert [each.tolist() for each in arguments[1:]] == [ids, offsets]

    @pytest.mark.parametrize(("mode", "bad"), [(WARNING, 5), (WARNING, 0), (IGNORE, 5), (FATAL, 4)])
    def test_only_warning_mode_prints(self, mode, bad, capfd):
        checked([5], torch.tensor([bad]), torch.tensor([0, 1]), mode)
        printed = capfd.readouterr().err.count("fbgemm::bounds_check_indices: replaced")
        assert printed == (mode == WARNING and bad == 5)

    @pytest.mark.parametrize(
        ("rows", "mode", "message"), [([5], 3, "bounds_check_mode"), ([5, 5], 1, "a multiple of 2")]
    )
    def test_refuses(self, rows, mode, message):
        with pytest.raises(RuntimeError, match=f"bounds_check_indices: expected .*{message}"):
            checked(rows, torch.tensor([0]), torch.tensor([0, 1]), mode)


@given(st.integers(1, 2**20), st.integers(1, 2**11 - 1))
def test_get_infos_metadata(features, batch):
    expected = ops.get_infos_metadata(torch.empty(0), batch, features)
    assert ops.get_infos_metadata(torch.empty(0, device=DEVICE), batch, features) == expected


def test_bags_of_one_width_go_to_given_places():
    first_bags, first_of_ranks, blocks, columns, *_, bags = variable_arguments(20)
    given_places = torch.arange(12).view(4, 3) * 1000
    rest = 16, True, 5, 20, bags
    result = run(
        "generate_vbe_metadata", first_bags, first_of_ranks, blocks, columns, *rest, given_places
    )
    assert_same(result, placed(first_bags, first_of_ranks, given_places.flatten(), None, *rest))
