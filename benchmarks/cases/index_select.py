"""Selects of jagged and dense rows, D elements wide, and their gradients."""

from collections.abc import Iterator
from functools import partial

import torch

from .. import inputs
from ..inputs import Arguments
from .case import Case, suffix
from .draw import Draw

_SELECT, _ADD = "jagged_index_select_2d_forward", "jagged_index_add_2d_forward"
_OTHERS = "jagged_index_select", f"{_SELECT}_v2", _ADD, f"{_ADD}_v2"


def jagged(
    operator: str,
    batch: int,
    distribution: str,
    mean: int,
    width: int,
    dtype: torch.dtype = torch.float32,
) -> Case:
    """A select permutes the batch. An add gets indices with repeats."""

    def arguments(device: str) -> Arguments:
        lengths = inputs.draw_lengths(batch, distribution, mean, device).clamp_max(4 * mean).long()
        if operator.startswith(_ADD):
            indices = inputs.random_indices(batch, batch, device)
            *tensors, rows, sum_rows = inputs.jagged_add_arguments(lengths, indices, width, dtype)
            return *tensors, *((rows, sum_rows) if operator == _ADD else (sum_rows, rows))
        indices = torch.randperm(batch, device=device)
        values, *rest = inputs.jagged_select_arguments(lengths, indices, width, dtype)
        return (values, *rest) if operator.startswith(_SELECT) else (values, lengths, indices)

    label = f"B={batch} {distribution} {mean} D={width}{suffix(dtype, torch.float32)}"
    return Case(operator, label, arguments, sums=operator.startswith(_ADD))


def dense(
    tables: int,
    rows: int,
    count: int,
    width: int,
    dtype: torch.dtype = torch.float32,
    zipf: bool = False,
) -> Iterator[Case]:
    """Each table has `rows` rows, of which `count` are drawn with repeats."""

    def arguments(operator: str, device: str) -> Arguments:
        group = inputs.group_select_arguments([width] * tables, rows, count, device, dtype, zipf)
        if operator.startswith("batch"):
            return inputs.flattened(group[0], group[1], side_by_side=True)
        return group if tables > 1 else (group[0][0], group[1][0])

    label = f"T={tables} {count} of {rows} D={width}{suffix(dtype, torch.float32)}" + " zipf" * zipf
    for kind in ["group_", "batch_"] if tables > 1 else [""]:
        operator = f"{kind}index_select_dim0"
        for backward in False, True:
            yield Case(operator, label, partial(arguments, operator), backward=backward)


SUITES = {
    "baseline": [
        jagged(_SELECT, 64, "uniform", 32, 64),
        jagged(_SELECT, 1024, "uniform", 128, 256, torch.float16),
        jagged(_SELECT, 1024, "uniform", 128, 256),
        jagged(_SELECT, 16384, "uniform", 128, 1),
        jagged(_SELECT, 2048, "skewed", 64, 128, torch.bfloat16),
    ],
    "others": [
        *(
            jagged(operator, *size)
            for operator in _OTHERS
            for size in [(64, "uniform", 32, 64), (1024, "uniform", 128, 256)]
        ),
        *dense(1, 1000, 512, 64),
        *dense(1, 200_000, 500_000, 128),
        *dense(26, 256, 512, 64),
        *dense(26, 8192, 16384, 128),
    ],
    "varied": [
        *(
            jagged(operator, *size, dtype)
            for operator in (_SELECT, _ADD)
            for size, dtype in [
                ((10, "uniform", 3, 5), torch.float32),
                ((300, "skewed", 200, 96), torch.float16),
                ((50_000, "uniform", 4, 33), torch.bfloat16),
            ]
        ),
        *dense(1, 2_000_000, 3000, 32, torch.float16),
        *dense(1, 50_000, 100_000, 100, zipf=True),
        *dense(3, 100, 40, 16),
        *dense(8, 20, 4096, 128),
        *dense(200, 1000, 2048, 32, zipf=True),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    for operator in _SELECT, *_OTHERS:
        lengths, width = draw.lengths(), draw.width()
        yield jagged(operator, draw.count(lengths[1] * width), *lengths, width, draw.floats())
    for tables in 1, draw.between(2, 50):
        width = draw.width(4 if tables > 1 else 1, 512)  # FBGEMM's batch needs multiples of 4
        dtype = draw.choice([torch.float32, torch.float16])
        rows, count = draw.count(tables * width), draw.count(tables * width)
        yield from dense(tables, rows, count, width, dtype, draw.flag())
