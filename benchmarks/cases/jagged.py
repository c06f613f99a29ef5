"""Jagged and dense tensors whose rows are D elements wide."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import bfloat16, float16, float32

from ..dense_inputs import jagged_arguments
from ..inputs import Arguments, draw_lengths
from .case import Case, suffix
from .draw import Draw

_PAD, _UNPAD = "jagged_to_padded_dense_forward", "dense_to_jagged_forward"
_ADD, _SOFTMAX = "jagged_dense_elementwise_add_jagged_output", "jagged_softmax_forward"
_ADD_TWO = "jagged_dense_dense_elementwise_add_jagged_output"
_MUL, _WEIGH = "jagged_dense_elementwise_mul", "batched_dense_vec_jagged_2d_mul"
# These need only as much of each dense argument as they write.
_PASSES = {
    "dense_to_jagged": 2,
    "jagged_to_padded_dense_backward": 2,
    "pack_segments_backward": 2,
    _ADD: 3,
    _MUL: 3,
    _ADD_TWO: 4,
}


def jagged(
    operator: str,
    batch: int,
    distribution: str,
    mean: int,
    width: int,
    dtype: torch.dtype = float32,
    dimensions: int = 1,
    backward: bool = False,
) -> Case:
    """Lengths are capped at four times their mean, and padded to the longest."""

    def arguments(device: str) -> Arguments:
        lengths: list[torch.Tensor] = []
        for _ in range(dimensions):
            count = int(lengths[-1].sum()) if lengths else batch
            lengths.append(
                draw_lengths(count, distribution, mean, device).clamp_max(4 * mean).long()
            )
            lengths[-1][:1].clamp_min_(1)
        draw = partial(torch.randn, dtype=dtype, device=device)
        return jagged_arguments(
            operator, lengths, [int(each.max()) for each in lengths], width, draw
        )

    label = f"B={batch} {distribution} {mean} D={width}{suffix(dtype, float32)}"
    return Case(
        operator,
        label + f" in {dimensions} dimensions" * (dimensions > 1),
        arguments,
        backward=backward,
        sums=any(part in operator for part in ("softmax", "bmm", _WEIGH)),
        passes=_PASSES.get(operator.removesuffix("_forward")),
    )


_OTHERS = [
    *(name + ending for name in (_MUL, _WEIGH) for ending in ("", "_forward", "_backward")),
    *(
        name + ending
        for name in (_ADD_TWO, "jagged_dense_bmm", "jagged_jagged_bmm")
        for ending in ("", "_forward")
    ),
    *(f"pack_segments{ending}" for ending in ("", "_v2", "_backward")),
    *(f"{kind}jagged_{rank}d_to_dense" for kind in ("", "stacked_") for rank in (1, 2)),
    "jagged_to_padded_dense",
    "jagged_to_padded_dense_backward",
    "dense_to_jagged",
    "jagged_dense_elementwise_add",
    "jagged_softmax",
    "jagged_softmax_backward",
]
_COMPOSED = "stacked_jagged_2d_to_dense", "jagged_dense_bmm", "jagged_jagged_bmm"
_SMALL_AND_LARGE = [(64, "uniform", 32, 64), (2048, "uniform", 128, 128)]

SUITES = {
    "baseline": [
        jagged(operator, *size, dtype)
        for operator in (_PAD, _UNPAD, _ADD, _SOFTMAX)
        for size, dtype in [
            ((64, "uniform", 32, 64), float32),
            ((1024, "uniform", 128, 256), float16),
            ((1024, "uniform", 128, 256), float32),
            ((16384, "uniform", 128, 1), float32),
            ((2048, "skewed", 64, 128), bfloat16),
        ]
    ],
    "others": [
        *(jagged(operator, *size) for operator in _OTHERS for size in _SMALL_AND_LARGE),
        *(
            jagged(operator, *size, backward=True)
            for operator in _COMPOSED
            for size in _SMALL_AND_LARGE
        ),
    ],
    "varied": [
        *(
            jagged(operator, *size, dtype)
            for operator in (
                _PAD,
                _UNPAD,
                f"{_ADD_TWO}_forward",
                f"{_MUL}_backward",
                _SOFTMAX,
                "jagged_softmax_backward",
                f"{_WEIGH}_forward",
                f"{_WEIGH}_backward",
            )
            for size, dtype in [
                ((10, "uniform", 3, 5), float32),
                ((1500, "skewed", 200, 96), float16),
                ((50_000, "uniform", 4, 33), bfloat16),
                ((4, "uniform", 5000, 16), float32),
                ((1_000_000, "skewed", 1, 1), float32),
            ]
        ),
        *(
            jagged(operator, *size, dimensions=dimensions)
            for operator in (_PAD, _UNPAD, _ADD)
            for size, dimensions in [((512, "uniform", 20, 64), 2), ((20, "uniform", 2, 8), 5)]
        ),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    def case(operator: str, dimensions: int = 1, backward: bool = False) -> Case:
        distribution, mean = draw.lengths(300 if dimensions == 1 else 10)
        width = draw.width(most=128 if "bmm" in operator else 512)
        row = 1 if "1d" in operator else width
        batch = draw.count(row * max((4 * mean) ** dimensions, width * ("bmm" in operator)))
        # FBGEMM lacks some gradients in bfloat16.
        is_gradient = backward or "backward" in operator
        dtype = draw.choice([float32, float16]) if is_gradient else draw.floats()
        return jagged(operator, batch, distribution, mean, width, dtype, dimensions, backward)

    yield from map(case, [_PAD, _UNPAD, _ADD, _SOFTMAX, *_OTHERS])
    yield from (case(operator, draw.between(2, 3)) for operator in (_PAD, _UNPAD, _ADD))
    # The gradients that are no operator's own kernel.
    gradients = "dense_to_jagged", _ADD, _ADD_TWO, "jagged_dense_elementwise_add", *_COMPOSED
    yield from (case(operator, backward=True) for operator in gradients)
