"""Quantizing, against the formats in plain torch, and on an NVIDIA GPU against FBGEMM's kernels."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import bfloat16, float16, float32, tensor, uint8

from benchmarks.dense_inputs import quantize_arguments, quantized_rows

from . import quantized
from .contract import Contract, Example, unaligned
from .device import DEVICE, assert_same, fbgemm_kernels, moved, run

ops = torch.ops.fbgemm
EIGHT, N_BIT = "Fused8BitRowwiseQuantized", "FusedNBitRowwiseQuantizedSBHalf"
FP8_ROWS, FP8, BFLOAT = "FP8RowwiseQuantized", "HFP8Quantized", "Bfloat16Quantized"
REFERENCES = {
    **{f"{kind}To{EIGHT}": quantized.to_8_bit for kind in ("Float", "Half", "FloatOrHalf")},
    **{f"{kind}To{N_BIT}": quantized.to_n_bit for kind in ("Float", "Half", "FloatOrHalf")},
    **{f"{EIGHT}To{kind}": quantized.from_8_bit for kind in ("Float", "FloatOrHalf")},
    **{f"{N_BIT}To{kind}": quantized.from_n_bit for kind in ("Float", "FloatOrHalf")},
    f"{EIGHT}ToHalf": partial(quantized.from_8_bit, output_type=1),
    f"{N_BIT}ToHalf": partial(quantized.from_n_bit, output_type=1),
    f"FloatTo{FP8_ROWS}": quantized.to_fp8_rows,
    f"{FP8_ROWS}ToFloat": quantized.from_fp8_rows,
    f"FloatTo{FP8}": quantized.to_fp8,
    f"{FP8}ToFloat": quantized.from_fp8,
    f"FloatTo{BFLOAT}": quantized.to_bfloat16,
    f"{BFLOAT}ToFloat": torch.Tensor.float,
}


def example(name):
    dtype = float16 if "Half" in name.replace("SBHalf", "") else float32
    make = partial(quantize_arguments, name, width=16, dtype=dtype, device="cpu")
    return Example(
        name,
        make,
        "",
        reference=REFERENCES[name],
        cpu_agrees=FP8_ROWS not in name and (BFLOAT not in name or DEVICE != "cuda"),
    )


class TestContract(Contract):
    examples = tuple(map(example, REFERENCES))


def fbgemm_cuda(name, *arguments):
    with fbgemm_kernels():
        return run(name, *arguments)


def check(name, first, *rest, cuda_can=True):
    """`cuda_can` is false where FBGEMM's kernel leaves bytes unset, or cannot read these."""
    expected = REFERENCES[name](first, *rest)
    results = [run(name, each, *rest) for each in (first, unaligned(moved(first)))]
    if DEVICE == "cuda" and cuda_can:
        results.append(fbgemm_cuda(name, first, *rest).view(expected.dtype))
    for result in results:
        assert_same(result, expected)


dtypes = st.sampled_from([float16, bfloat16, float32])
sparse_types = st.sampled_from(list(quantized.SPARSE_TYPES))
heights = st.sampled_from([1, 7, 20, 21, 70])
widths = st.sampled_from([1, 2, 3, 4, 8, 14, 16, 64, 100, 136, 1030, 1031, 2056])


@st.composite
def matrices(draw):
    """Rows of very different sizes and offsets. Some are constant, zero, or full of ties."""
    rows, width = draw(heights), draw(widths)
    scales = tensor([0, 1e-22, 1e-7, 1e-3, 1, 1, 1, 2000])[torch.randint(8, (rows, 1))]
    shifts = tensor([0, 0, 0, 1.0001, -300])[torch.randint(5, (rows, 1))]
    noise = (
        torch.randn(rows, width) if draw(st.booleans()) else torch.randint(31, (rows, width)) / 2
    )
    return (noise * scales + shifts).to(draw(dtypes)) + 0.0  # no zero is negative


@given(matrices(), st.booleans())
def test_quantizing_rows_to_bytes(values, forward):
    whole_words = values.shape[1] % 4 == 0
    check(f"FloatOrHalfTo{EIGHT}", values, cuda_can=whole_words)
    check(f"FloatTo{FP8_ROWS}", values, forward, cuda_can=whole_words)


@given(matrices(), st.sampled_from([2, 4, 8]))
def test_quantizing_rows_to_n_bits(values, bits):
    multiple = 16 // bits
    values = values.repeat(1, multiple)[:, : -(-values.shape[1] // multiple) * multiple]
    check(f"FloatOrHalfTo{N_BIT}", values.contiguous(), bits)


@given(heights, widths, sparse_types, st.booleans(), st.booleans(), st.sampled_from([2, 4, 8]))
def test_dequantizing_rows(rows, width, output_type, last, forward, bits):
    for size, dtype in (4, float32), (2, float16):
        table = quantized_rows(rows, width, dtype, "cpu").roll(0 if last else 2 * size, 1)
        words = width % 4 == 0
        check(
            f"{EIGHT}ToFloatOrHalf",
            table,
            output_type,
            last,
            size == 4,
            cuda_can=words and (size == 4 or not last),
        )
        if size == 2:
            check(f"{N_BIT}ToFloatOrHalf", table, bits, output_type, last, cuda_can=width % 2 == 0)
        elif last:
            check(f"{FP8_ROWS}ToFloat", table, forward, output_type, cuda_can=words)


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32])
@pytest.mark.parametrize(("bits", "bias"), [(4, 7), (4, 15), (5, 31), (1, 1), (6, 32), (2, 120)])
def test_every_fp8_code_and_every_tie(bits, bias, dtype):
    codes = torch.arange(256).to(uint8)
    check(f"{FP8}ToFloat", codes, bits, bias)
    exact = quantized.from_fp8(codes, bits, bias)
    ties = (exact[1:] + exact[:-1]) / 2
    values = torch.cat([exact, ties, ties * 1.01, ties * 0.99, 3 * exact, tensor([torch.inf])])
    check(f"FloatTo{FP8}", values.to(dtype), bits, bias, float(exact.max()))


def test_bfloat16_rounds_ties_away_from_zero():
    ties = tensor([1 + 2**-8, -1 - 2**-8, 1 + 3 * 2**-8])
    assert run(f"FloatTo{BFLOAT}", ties).tolist() == [1 + 2**-7, -1 - 2**-7, 1 + 2**-6]


@given(matrices())
def test_bfloat16(values):
    check(f"FloatTo{BFLOAT}", values)
    rounded = values.bfloat16()
    check(f"{BFLOAT}ToFloat", rounded, cuda_can=False)
    assert_same(run(f"{BFLOAT}ToFloat", rounded.view(float16)), rounded.float())  # from FBGEMM 1.6


def test_rows_beyond_the_range_of_half_parameters():
    check(f"FloatTo{N_BIT}", tensor([[0, 1e7, 5, 1], [-1e6, 0, 1, 2], [1e5, 2e5, 1e5, 3e5]]), 4)


def test_many_rows_and_leading_dimensions():
    values = torch.randn(3, 20_000, 24)
    check(f"FloatTo{EIGHT}", values)
    check(f"{EIGHT}ToFloat", quantized.to_8_bit(values))


def test_rows_without_columns():
    assert_same(run(f"FloatTo{EIGHT}", torch.empty(3, 0)), torch.zeros(3, 8, dtype=uint8))
    assert run(f"{EIGHT}ToFloat", torch.zeros(3, 8, dtype=uint8)).shape == (3, 0)


def test_reads_a_table_from_fbgemms_cpu_kernel_which_does_not_pad():
    table = getattr(ops, f"FloatTo{EIGHT}")(torch.randn(5, 7))
    torch.testing.assert_close(
        run(f"{EIGHT}ToFloat", table), getattr(ops, f"{EIGHT}ToFloat")(table)
    )


def test_ragged_rows_stay_within_their_tensors():
    values = torch.randn(3, 6)
    check(f"FloatTo{N_BIT}", values, 8)
    check(
        f"{N_BIT}ToFloatOrHalf",
        quantized_rows(3, 3, float16, "cpu").roll(4, 1),
        4,
        0,
        False,
        cuda_can=False,
    )


@pytest.mark.parametrize("backward", [False, True])
def test_fbgemms_int8_communication_codec(backward):
    from fbgemm_gpu.quantize_comm import QuantizedCommCodec
    from fbgemm_gpu.split_embedding_configs import SparseType

    codec = QuantizedCommCodec(SparseType.INT8, 128.0 if backward else None, is_fwd=not backward)
    context, values = codec.create_context(), torch.randn(40 * 32)
    sent = codec.encode(moved(values), context)
    assert_same(sent, codec.encode(values, context))
    assert len(sent) == codec.calc_quantized_size(len(values), context)
    torch.testing.assert_close(codec.decode(sent, context).cpu(), codec.decode(sent.cpu(), context))


BYTES, FLOATS = torch.zeros(2, 12, dtype=uint8), torch.zeros(2, 6)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (f"FloatTo{N_BIT}", (FLOATS, 0), "bit_rate to be 2, 4 or 8, got 0"),
        (f"FloatTo{N_BIT}", (FLOATS, 4), "input to have a multiple of 4 columns, got 6"),
        (f"FloatTo{EIGHT}", (tensor(1.0),), "t to have at least 1 dimension"),
        (f"{EIGHT}ToFloat", (BYTES[:, :7],), "input to have at least 8 columns, got 7"),
        (f"{EIGHT}ToFloatOrHalf", (BYTES, 2), "output_dtype to be 0"),
        (f"FloatTo{FP8}", (FLOATS, 8, 7, 1.0), "ebits to be 1 to 7, got 8"),
        (f"FloatTo{FP8}", (FLOATS, 4, 7, -1.0), "max_pos to be at least 0"),
        (f"{FP8}ToFloat", (BYTES, 4, 0), "exponent_bias to be 1 to 127, got 0"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(RuntimeError, match=f"{name}: expected {message}"):
        run(name, *arguments)
