"""Serving through FBGEMM's module for quantized tables."""

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode
from hypothesis import given
from hypothesis import strategies as st

import fbgemm_xpu_jit
from benchmarks.inputs import draw_lengths
from benchmarks.tables import inference_tables

from .device import DEVICE, assert_same, fbgemm_kernels
from .embeddings import MEAN, NONE, SUM, assert_close, decoded, look_up, make_batch

FP32, FP16, BF16, INT4 = SparseType.FP32, SparseType.FP16, SparseType.BF16, SparseType.INT4
TYPES = [FP32, FP16, SparseType.FP8, SparseType.INT8, INT4, SparseType.INT2]


def tables_of(module):
    fp8 = module.fp8_exponent_bits, module.fp8_exponent_bias
    pairs = zip(module.split_embedding_weights(), module.embedding_specs, strict=True)
    return [decoded(*stored, spec[3].name, *fp8) for stored, spec in pairs]


def check_lookup(module, batch, tolerance=None):
    tables = tables_of(module)
    expected = look_up(
        [tables[each] for each in module.feature_table_map], batch, module.pooling_mode
    )
    assert_close(module(*batch.arguments(module.current_device)), expected, tolerance)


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

    @pytest.mark.parametrize(("lengths", "mean"), [("skewed", 6), ("uniform", 0.5)])
    def test_batches_that_fill_the_device(self, lengths, mean):
        shapes = [(50, width) for width in (12, 260, 32, 100, 128, 520)]
        module = inference_tables(shapes, TYPES, DEVICE, pooling_mode=MEAN, output_dtype=FP32)
        lengths = draw_lengths(6 * 2000, lengths, mean)
        check_lookup(module, make_batch([50] * 6, 2000, weighted=True, lengths=lengths), 1e-3)

    @pytest.mark.parametrize("kind", TYPES)
    def test_the_reference_agrees_with_fbgemm(self, kind):
        with fbgemm_kernels() as device:
            # CUDA works in halves, and stores garbage if INT2 is to become FP32.
            output = FP16 if kind.name == "INT2" and device == "cuda" else FP32
            module = inference_tables([(20, 32)], [kind], device, output_dtype=output)
            check_lookup(module, make_batch([20], dtype=torch.int32), 0.02)

    @pytest.mark.parametrize("kind", TYPES)
    def test_single_rows_are_exact(self, kind):
        options = {"pooling_mode": NONE, "output_dtype": FP32}
        formats = {"fp8_exponent_bits": 5, "fp8_exponent_bias": 20}
        module = inference_tables([(300, 48)], [kind], DEVICE, **options, **formats)
        result = module(torch.arange(300, device=DEVICE), torch.tensor([0, 300], device=DEVICE))
        assert_same(result, tables_of(module)[0].float())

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
        assert_close(result, look_up(tables_of(module), batch, MEAN))

    def test_a_bad_id_reads_no_other_table(self):
        off = {"bounds_check_mode": BoundsCheckMode.NONE, "feature_table_map": [1, 0]}
        module = inference_tables([(8, 24)] * 2, [INT4], DEVICE, **off)
        result = module(torch.tensor([8, 8], device=DEVICE), torch.arange(3, device=DEVICE))
        with pytest.raises(RuntimeError, match="int_nbit_split_embedding_codegen_lookup_function"):
            fbgemm_xpu_jit.check()
        assert not result.any()

    @pytest.mark.large
    def test_the_last_row_of_a_table_of_five_gigabytes(self):
        rows = 5 * 2**30 // 1024
        module = inference_tables([(rows, 256), (4, 256)], [FP32], DEVICE, output_dtype=FP32)
        result = module(torch.tensor([rows - 1, 3], device=DEVICE), torch.arange(3, device=DEVICE))
        last = [codes[-1].view(torch.float32) for codes, _ in module.split_embedding_weights()]
        assert torch.equal(result[0], torch.cat(last))
