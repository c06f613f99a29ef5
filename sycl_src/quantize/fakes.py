"""Result shapes for tracing. Each function is named after its operator."""

import torch
from torch import Tensor


def _sparse_type(number: int) -> torch.dtype:
    torch._check(number in (0, 1, 5), lambda: f"expected output_dtype 0, 1 or 5, got {number}")
    return {0: torch.float32, 1: torch.float16, 5: torch.bfloat16}[number]


def _with_width(rows: Tensor, width: int, dtype: torch.dtype = torch.uint8) -> Tensor:
    return rows.new_empty(*rows.shape[:-1], width, dtype=dtype)


def FloatToFused8BitRowwiseQuantized(values: Tensor, *_: bool) -> Tensor:
    return _with_width(values, (values.shape[-1] + 3) // 4 * 4 + 8)


HalfToFused8BitRowwiseQuantized = FloatToFused8BitRowwiseQuantized
FloatOrHalfToFused8BitRowwiseQuantized = FloatToFP8RowwiseQuantized = (
    FloatToFused8BitRowwiseQuantized
)


def Fused8BitRowwiseQuantizedToFloatOrHalf(
    rows: Tensor, dtype: int = 0, parameters_last: bool = True, floats: bool = True
) -> Tensor:
    return _with_width(rows, rows.shape[-1] - (8 if floats else 4), _sparse_type(dtype))


Fused8BitRowwiseQuantizedToFloat = Fused8BitRowwiseQuantizedToFloatOrHalf


def Fused8BitRowwiseQuantizedToHalf(rows: Tensor) -> Tensor:
    return Fused8BitRowwiseQuantizedToFloatOrHalf(rows, 1)


def FP8RowwiseQuantizedToFloat(rows: Tensor, forward: bool, dtype: int = 0) -> Tensor:
    return Fused8BitRowwiseQuantizedToFloatOrHalf(rows, dtype)


def FloatToFusedNBitRowwiseQuantizedSBHalf(values: Tensor, bits: int) -> Tensor:
    return _with_width(values, values.shape[-1] // (8 // bits) + 4)


HalfToFusedNBitRowwiseQuantizedSBHalf = FloatToFusedNBitRowwiseQuantizedSBHalf
FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf = FloatToFusedNBitRowwiseQuantizedSBHalf


def FusedNBitRowwiseQuantizedSBHalfToFloatOrHalf(
    rows: Tensor, bits: int, dtype: int = 0, *_: bool
) -> Tensor:
    return _with_width(rows, (rows.shape[-1] - 4) * (8 // bits), _sparse_type(dtype))


FusedNBitRowwiseQuantizedSBHalfToFloat = FusedNBitRowwiseQuantizedSBHalfToFloatOrHalf


def FusedNBitRowwiseQuantizedSBHalfToHalf(rows: Tensor, bits: int) -> Tensor:
    return FusedNBitRowwiseQuantizedSBHalfToFloatOrHalf(rows, bits, 1)


def FloatToHFP8Quantized(values: Tensor, *_: float) -> Tensor:
    return values.new_empty(values.shape, dtype=torch.uint8)


def HFP8QuantizedToFloat(codes: Tensor, *_: int) -> Tensor:
    return codes.new_empty(codes.shape, dtype=torch.float32)


Bfloat16QuantizedToFloat = HFP8QuantizedToFloat


def FloatToBfloat16Quantized(values: Tensor) -> Tensor:
    return values.new_empty(values.shape, dtype=torch.bfloat16)
