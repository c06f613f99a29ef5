"""Pooled embeddings: B rows of T features, each D elements wide."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import float16, float32

from ..dense_inputs import permute_pooled_arguments, regroup_arguments
from ..inputs import Arguments
from .case import Case, suffix
from .draw import Draw

_PERMUTE, _MULTI = "permute_pooled_embs", "permute_multi_embedding"


def pooled(
    operator: str,
    batch: int,
    features: int,
    width: int,
    dtype: torch.dtype = float32,
    backward: bool = False,
    repeats: bool = False,
) -> Case:
    """With `repeats`, a quarter of the features go to a second place."""

    def arguments(device: str) -> Arguments:
        draw = partial(torch.randn, dtype=dtype, device=device)
        widths, order = [width] * features, torch.randperm(features).tolist()
        order += order[: features // 4 * repeats]
        if "pooled_embs" in operator:
            # FBGEMM's CUDA kernel reads an offset for each repeat too, or else past their end.
            widths += [0] * (len(order) - features)
            return permute_pooled_arguments(draw(batch, features * width), widths, order)
        tensors, *layout = regroup_arguments(widths, order, batch, draw)
        if operator.startswith(_MULTI):
            return tensors, *torch.ops.fbgemm.kt_regroup_arguments(tensors[0], *layout)
        return tensors[0] if operator.startswith("kt_") else tensors, *layout

    label = f"B={batch} T={features} D={width}{suffix(dtype, float32)}" + " repeats" * repeats
    return Case(operator, label, arguments, backward=backward)


def gathered(operator: str, batch: int, tensors: int, width: int) -> Case:
    """All on one device, because there may be no second."""

    def arguments(device: str) -> Arguments:
        parts = [torch.randn(batch, width, device=device) for _ in range(tensors)]
        return parts, *(batch,) * operator.startswith("merge"), parts[0].device

    return Case(operator, f"B={batch} T={tensors} D={width}", arguments, sums=True)


_SMALL_AND_LARGE = [(512, 26, 128), (8192, 200, 32)]
_OTHERS = [
    *(f"{_PERMUTE}{ending}" for ending in ("_auto_grad", "_split", "_auto_grad_split")),
    *(f"permute_duplicate_pooled_embs{ending}" for ending in ("", "_auto_grad")),
    _MULTI,
    f"{_MULTI}_function",
    "regroup_keyed_tensor",
    "kt_regroup_arguments",
]

SUITES = {
    "baseline": [pooled(_PERMUTE, *size) for size in [*_SMALL_AND_LARGE, (8192, 26, 128)]],
    "others": [
        *(pooled(operator, *size) for operator in _OTHERS for size in _SMALL_AND_LARGE),
        *(pooled(_MULTI, *size, backward=True, repeats=True) for size in _SMALL_AND_LARGE),
        *(
            gathered(operator, batch, 8, 512)
            for operator in ("merge_pooled_embeddings", "all_to_one_device", "sum_reduce_to_one")
            for batch in (512, 16384)
        ),
    ],
    "varied": [
        pooled(operator, *size, dtype)
        for operator in (_PERMUTE, f"{_MULTI}_function")
        for size, dtype in [
            ((3, 5, 8), float32),
            ((16384, 100, 64), float16),
            ((4096, 1500, 4), float32),
            ((20_000, 61, 13), float32),
            ((300, 4, 4096), float16),
        ]
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    for operator, backward in *((each, False) for each in (_PERMUTE, *_OTHERS)), (_MULTI, True):
        features, width = draw.between(4, 500), draw.width(most=512)
        size = draw.count(features * width), features, width
        repeats = (backward or "duplicate" in operator) and draw.flag()
        yield pooled(operator, *size, draw.floats(), backward, repeats)
