"""Quantizing and dequantizing matrices. The n-bit operators have 4 bits unless a case says so."""

from collections.abc import Iterator

import torch
from torch import bfloat16, float16, float32

from ..dense_inputs import quantize_arguments
from ..inputs import Arguments
from .case import Case, suffix
from .draw import Draw

_TO_8, _TO_N = "Fused8BitRowwiseQuantized", "FusedNBitRowwiseQuantizedSBHalf"


def matrix(
    operator: str, rows: int, width: int, dtype: torch.dtype = float32, bits: int = 4
) -> Case:
    label = f"{rows} x {width}{suffix(dtype, float32)}" + f" {bits} bits" * (bits != 4)

    def arguments(device: str) -> Arguments:
        first, *rest = quantize_arguments(operator, rows, width, dtype, device, bits)
        if operator.startswith("Bfloat16"):  # its dtype depends on FBGEMM's version
            first = first.view(torch.ops.fbgemm.FloatToBfloat16Quantized(torch.ones(1, 1)).dtype)
        return first, *rest

    pads = operator.endswith("RowwiseQuantized")
    ignored = slice(width, width + -width % 4) if pads else None
    return Case(operator, label, arguments, cpu_agrees="Rowwise" not in operator, ignored=ignored)


_OTHERS = [
    *((f"HalfTo{name}", float16) for name in (_TO_8, _TO_N)),
    *((f"FloatOrHalfTo{name}", bfloat16) for name in (_TO_8, _TO_N)),
    *((f"{name}ToHalf", float16) for name in (_TO_8, _TO_N)),
    *((f"{name}ToFloatOrHalf", bfloat16) for name in (_TO_8, _TO_N)),
    (f"{_TO_N}ToFloat", float32),
    *(
        (operator, float32)
        for name in ("HFP8Quantized", "FP8RowwiseQuantized", "Bfloat16Quantized")
        for operator in (f"FloatTo{name}", f"{name}ToFloat")
    ),
]
_BASELINE = f"FloatTo{_TO_8}", f"FloatTo{_TO_N}", f"{_TO_8}ToFloat"

SUITES = {
    "baseline": [
        matrix(operator, *size)
        for operator in _BASELINE
        for size in [(1024, 128), (1 << 20, 64), (65536, 1024)]
    ],
    "others": [
        matrix(operator, *size, dtype)
        for operator, dtype in _OTHERS
        for size in [(1024, 128), (1 << 20, 128)]
    ],
    "varied": [
        *(
            matrix(operator, *size)
            for operator in (*_BASELINE, f"{_TO_N}ToFloat")
            for size in [(3, 8), (2_000_000, 32), (500_000, 100), (24, 100_000)]
        ),
        *(
            matrix(operator, 300_000, 256, bits=2)
            for operator in (f"FloatTo{_TO_N}", f"{_TO_N}ToFloat")
        ),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    for operator, dtype in *((each, float32) for each in _BASELINE), *_OTHERS:
        bits = draw.choice([2, 4, 8]) if "NBit" in operator else 4
        padded = "RowwiseQuantizedTo" in operator  # rows of bytes that have been padded to four
        width = draw.width(16 // bits if "NBit" in operator else 4 if padded else 1, most=8192)
        yield matrix(operator, draw.count(width), width, dtype, bits)
