"""Quantized tables, pruning, the bounds check and the layout of variable batches."""

import itertools
from functools import partial

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode
from hypothesis import given
from hypothesis import strategies as st

import fbgemm_xpu_jit
from benchmarks.tables import inference_tables

from .contract import Contract, Example, spoiled_copies, strided
from .device import DEVICE, assert_same, moved, run
from .embeddings import MEAN, NONE, SUM, assert_close, fbgemm_kernels, look_up, make_batch

ops = torch.ops.fbgemm
FP32, FP16, BF16, FP8 = SparseType.FP32, SparseType.FP16, SparseType.BF16, SparseType.FP8
INT8, INT4, INT2 = SparseType.INT8, SparseType.INT4, SparseType.INT2
TYPES = [FP32, FP16, FP8, INT8, INT4, INT2]
FATAL, WARNING, IGNORE = 0, 1, 2
ROWS = [9, 40, 25, 3]


def decoded(module):
    """Each table's values, in float64."""
    tables = []
    for (codes, header), spec in zip(
        moved(module.split_embedding_weights(), "cpu"), module.embedding_specs, strict=True
    ):
        kind, codes = spec[3], codes.contiguous()
        if kind in (FP32, FP16):
            tables.append(codes.view(kind.as_dtype()).double())
        elif kind == FP8:
            places = 7 - module.fp8_exponent_bits
            exponent, fraction = ((codes & 127) >> places).double(), codes % 2**places / 2**places
            power = 2 ** (exponent.clamp(min=1) - module.fp8_exponent_bias)
            tables.append((fraction + (exponent > 0)) * power * (1 - 2 * (codes >> 7).double()))
        else:
            bits = kind.bit_rate()
            numbers = (codes[..., None] >> torch.arange(0, 8, bits)) % 2**bits
            scale, bias = header.contiguous().view(torch.float16).double().T[..., None]
            tables.append(numbers.flatten(1) * scale + bias)
    return tables


def check_lookup(module, batch, tolerance=None):
    tables = decoded(module)
    expected = look_up(
        [tables[each] for each in module.feature_table_map], batch, module.pooling_mode
    )
    assert_close(module(*batch.arguments(module.current_device)), expected, tolerance)


def quantized_arguments(size, pooling=SUM):
    shapes = list(zip(ROWS, [24] * 4 if pooling == NONE else [8, 24, 10, 64], strict=True))
    module = inference_tables(shapes, [INT4, FP16], "cpu", row_alignment=16)
    batch = make_batch(ROWS, size // 4, weighted=pooling != NONE)
    ids, offsets, weights = batch.arguments("cpu")
    tables = module.weights_host, module.weights_uvm, module.weights_placements
    layout = module.weights_offsets, module.weights_tys, module.D_offsets, module.total_D
    widest = 0, module.max_int4_D, 0, module.max_float16_D, 0
    lookup = ids, offsets, int(pooling), weights, FP32.as_int(), None, None, 16
    return *tables, *layout, *widest, *lookup


def pruning_arguments(size, hashed, dtype=torch.int32):
    """The third table is whole."""
    batch = make_batch(ROWS, size // 4, dtype=dtype)
    maps = [torch.randint(-1, 5, (rows * (rows != 25),), dtype=dtype) for rows in ROWS]
    starts = torch.tensor([0, *itertools.accumulate(map(len, maps))])
    if not hashed:
        return batch.ids, batch.offsets, torch.cat(maps), starts
    table = torch.full((2 * int(starts[-1]), 2), -1, dtype=dtype)
    old = torch.cat([torch.arange(len(each), dtype=dtype) for each in maps])
    ops.pruned_hashmap_insert(old, torch.cat(maps), starts.to(dtype), table, 2 * starts)
    return batch.ids, batch.offsets, table, 2 * starts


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


def on_cpu(*arguments):
    return ops.int_nbit_split_embedding_codegen_lookup_function(*arguments)


class TestContract(Contract):
    examples = (
        *(
            Example(
                "int_nbit_split_embedding_codegen_lookup_function",
                partial(quantized_arguments, pooling=pooling),
                "",
                pooling.name,
                reference=on_cpu,
                ignored="uvm_weights weights_placements",
                tolerance=1e-4,
                unlimited="dev_weights",
            )
            for pooling in (SUM, NONE)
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
                    assert str(fault).startswith(f"fbgemm::{example.name}: a call was given")
                    reported += 1
        assert reported
        example.verify(run(example.name, *example.arguments))


@st.composite
def quantized_lookups(draw):
    pooling = draw(st.sampled_from([SUM, MEAN, NONE]))
    types = draw(st.lists(st.sampled_from(TYPES), min_size=1, max_size=4))
    widths = st.integers(1, 70) | st.sampled_from([64, 128, 260, 1024])
    widths = st.just(4 * draw(widths)) if pooling == NONE else widths
    for_byte = [max(8 // kind.bit_rate(), 1) for kind in types]
    shapes = [(draw(st.integers(1, 50)), -(-draw(widths) // each) * each) for each in for_byte]
    tables = range(len(types))
    features = draw(
        st.permutations([*tables, *draw(st.lists(st.sampled_from(tables), max_size=2))])
    )
    module = {
        "feature_table_map": features,
        "pooling_mode": pooling,
        "output_dtype": draw(st.sampled_from([FP32, FP16, BF16])),
        "row_alignment": draw(st.sampled_from([16, 128])),
    }
    batch = {
        "sizes": draw(st.integers(0, 70)),
        "longest": draw(st.sampled_from([0, 1, 3, 20, 300])),
        "weighted": pooling != NONE and draw(st.booleans()),
        "dtype": draw(st.sampled_from([torch.int32, torch.int64])),
    }
    batch["sizes"] %= 6 if batch["longest"] > 100 else 100
    return shapes, types, module, batch


class TestQuantizedTables:
    @given(quantized_lookups())
    def test_any_lookup(self, lookup):
        shapes, types, options, batch = lookup
        torch.manual_seed(0)
        module = inference_tables(shapes, types, DEVICE, **options)
        rows = [shapes[table][0] for table in module.feature_table_map]
        check_lookup(module, make_batch(rows, **batch), 1e-3)

    @pytest.mark.parametrize("kind", TYPES)
    def test_the_reference_agrees_with_fbgemm(self, kind):
        with fbgemm_kernels() as device:
            module = inference_tables([(20, 32)], [kind], device, output_dtype=FP32)
            check_lookup(module, make_batch([20], dtype=torch.int32), 0.02)  # CUDA works in halves

    @pytest.mark.parametrize("kind", TYPES)
    def test_single_rows_are_exact(self, kind):
        options = {"pooling_mode": NONE, "output_dtype": FP32}
        formats = {"fp8_exponent_bits": 5, "fp8_exponent_bias": 20}
        module = inference_tables([(300, 48)], [kind], DEVICE, **options, **formats)
        result = module(torch.arange(300, device=DEVICE), torch.tensor([0, 300], device=DEVICE))
        assert_same(result, decoded(module)[0].float())

    def test_tables_move_from_the_cpu(self):
        shapes = [(20, 36)] * len(TYPES)
        source = inference_tables(shapes, TYPES, "cpu", output_dtype=FP32)
        target = inference_tables(shapes, TYPES, DEVICE, output_dtype=FP32)
        target.assign_embedding_weights(source.split_embedding_weights())
        batch = make_batch([20] * len(TYPES), dtype=torch.int32)
        assert_same(target(*batch.arguments(DEVICE)), source(*batch.arguments("cpu")), 1e-4)

    @pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
    @pytest.mark.parametrize("as_array", [False, True])
    def test_pruned_tables(self, as_array, dtype):
        maps = [torch.full((60,), -1, dtype=torch.int32) for _ in range(2)]
        for each in maps:
            each[torch.randperm(60)[:20]] = torch.arange(20, dtype=torch.int32)
        options = {"index_remapping": maps, "use_array_for_index_remapping": as_array}
        module = inference_tables([(20, 16)] * 2, [INT4], DEVICE, pooling_mode=MEAN, **options)
        batch = make_batch([60, 60], 30, dtype=dtype)
        result = module(*batch.arguments(DEVICE))
        first, second = batch.ids.long().tensor_split([int(batch.offsets[30])])
        batch.ids = torch.cat([maps[0][first], maps[1][second]])
        assert_close(result, look_up(decoded(module), batch, MEAN))

    def test_a_full_hash_table_ends_the_search(self):
        ids, offsets = torch.tensor([7, 1, 0]), torch.tensor([0, 3])
        table, starts = torch.tensor([[0, 5], [1, 6]]), torch.tensor([0, 2])
        assert run("pruned_hashmap_lookup", ids, offsets, table, starts).tolist() == [-1, 6, 5]

    def test_a_bad_id_reads_no_other_table(self):
        off = {"bounds_check_mode": BoundsCheckMode.NONE, "feature_table_map": [1, 0]}
        module = inference_tables([(8, 24)] * 2, [INT4], DEVICE, **off)
        result = module(torch.tensor([8, 8], device=DEVICE), torch.arange(3, device=DEVICE))
        with pytest.raises(RuntimeError, match="int_nbit_split_embedding_codegen_lookup_function"):
            fbgemm_xpu_jit.check()
        assert not result.any()

    @pytest.mark.parametrize(
        ("position", "value", "message"),
        [
            (1, torch.zeros(16, dtype=torch.uint8), "managed memory"),
            (17, torch.zeros(1, 16, dtype=torch.uint8), "the row cache"),
            (16, INT8.as_int(), "output_dtype to be"),
            (19, 1, "row_alignment to be"),
            (14, int(NONE), "no indice_weights"),
        ],
    )
    def test_unsupported_settings_are_named(self, position, value, message):
        arguments = list(quantized_arguments(8))
        arguments[position] = value
        with pytest.raises(RuntimeError, match=message):
            run("int_nbit_split_embedding_codegen_lookup_function", *arguments)

    @pytest.mark.large
    def test_the_last_row_of_a_table_of_five_gigabytes(self):
        rows = 5 * 2**30 // 1024
        module = inference_tables([(rows, 256), (4, 256)], [FP32], DEVICE, output_dtype=FP32)
        result = module(torch.tensor([rows - 1, 3], device=DEVICE), torch.arange(3, device=DEVICE))
        last = [codes[-1].view(torch.float32) for codes, _ in module.split_embedding_weights()]
        assert torch.equal(result[0], torch.cat(last))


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
    def test_offsets_are_repaired_and_kernels_stay_within_their_tensors(self, mode):
        batch = make_batch(ROWS, 50)
        size = len(batch.ids)
        for spoiled in spoiled_copies(batch.offsets):
            ids, offsets, count = checked(ROWS, batch.ids, spoiled, mode)
            assert offsets == [*spoiled.clamp(0, size).cummax(0).values[:-1].tolist(), size]
            assert count > 0
            for rows, (first, end) in zip(ROWS, itertools.pairwise(offsets[::50]), strict=True):
                assert all(0 <= each < rows for each in ids[first:end])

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
    def test_fatal_raises_and_changes_nothing(self, ids, offsets):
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
