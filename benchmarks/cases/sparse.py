"""Operators on a batch of sparse features: T features, each with B lists of ids."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import inputs
from ..inputs import Arguments, offsets_of
from .case import Case, suffix
from .draw import Draw

Batch = tuple[int, int, str, float]
Batches = Callable[[], list[Batch]]  # asked once for each operator
_HEADLINE: list[Batch] = [
    (26, 512, "uniform", 2),
    (26, 65536, "fixed", 1),
    (200, 8192, "uniform", 10),
    (200, 8192, "skewed", 10),
    (16, 1024, "skewed", 1024),
]
_SMALL_AND_LARGE = [_HEADLINE[0], _HEADLINE[3]]
_VARIED: list[Batch] = [
    (3, 50, "uniform", 5),
    (70, 1000, "skewed", 0.3),
    (900, 300, "uniform", 30),
    (5, 2000, "uniform", 400),
]


def cases(
    operator: str,
    make: Callable[[Tensor], Arguments],
    batches: list[Batch],
    note: str = "",
    **options: Any,
) -> list[Case]:
    def arguments(
        features: int, size: int, distribution: str, mean: float, device: str
    ) -> Arguments:
        return make(inputs.draw_lengths(features * size, distribution, mean, device).view(-1, size))

    return [
        Case(
            operator,
            "T={} B={} {} {} {}".format(*batch, note).strip(),
            partial(arguments, *batch),
            **options,
        )
        for batch in batches
    ]


def cumsum(kind: str, *shape: int, dtype: torch.dtype = torch.int32) -> Case:
    label = f"n={' x '.join(map(str, shape))}{suffix(dtype, torch.int32)}"
    return Case(
        f"asynchronous_{kind}_cumsum",
        label,
        lambda device: (torch.randint(20, shape, dtype=dtype, device=device),),
    )


def _range(lengths: Tensor) -> Arguments:
    return offsets_of(lengths.flatten())[:-1], int(lengths.sum())


def _permute_flat(lengths: Tensor) -> Arguments:
    permute, _, values, *rest = inputs.permute_arguments(lengths)
    return permute, lengths.flatten(), values, lengths.shape[1], *rest


def _permute_into(lengths: Tensor) -> Arguments:
    arguments = inputs.permute_arguments(lengths)
    return *arguments, torch.empty_like(lengths), torch.empty_like(arguments[2])


def _permute_unsized(lengths: Tensor, dtype: torch.dtype) -> Arguments:
    return inputs.permute_arguments(lengths, dtype=dtype)[:3]


def _csr(lengths: Tensor) -> Arguments:
    return 1, offsets_of(lengths.flatten()), torch.rand(int(lengths.sum()), device=lengths.device)


def _sum_features(lengths: Tensor) -> Arguments:
    return lengths.shape[1], torch.arange(len(lengths) + 1).to(lengths), lengths.flatten()


def _bucketize_rows(lengths: Tensor) -> Arguments:
    arguments = inputs.bucketize_arguments(lengths, sequence=True)
    return *arguments, torch.randn(len(arguments[1]), 8, device=lengths.device), 8


def _bucketize_unevenly(lengths: Tensor) -> Arguments:
    arguments = inputs.bucketize_arguments(lengths, sequence=True)
    boundaries = torch.arange(9, device=lengths.device) ** 2 * 15625
    sizes = torch.full_like(lengths[:, 0], lengths.shape[1])
    return *arguments, None, sizes, lengths.shape[1], [boundaries] * len(lengths)


def _bucketize_in_turn(lengths: Tensor) -> Arguments:
    return *inputs.bucketize_arguments(lengths, dtype=torch.int32)[:3], 8


def _repeats(lengths: Tensor) -> Tensor:
    return inputs.random_indices(lengths.shape[1], lengths.shape[1], lengths.device)


def _headline_operators(batches: Batches) -> list[Case]:
    return [
        *cases("permute_2D_sparse_data", inputs.permute_arguments, batches()),
        *cases(
            "permute_1D_sparse_data",
            lambda each: inputs.permute_arguments(each.flatten()),
            batches(),
        ),
        *cases(_BUCKETIZE, inputs.bucketize_arguments, batches(), unordered=True),
        *cases(_KEYED, inputs.keyed_arguments, batches()),
        *cases("offsets_range", _range, batches()),
    ]


def _other_operators(batches: Batches) -> list[Case]:
    def sized(operator: str, make: Callable[[Tensor], Arguments], **options: Any) -> list[Case]:
        return cases(operator, make, batches(), **options)

    return [
        *sized("lengths_range", lambda each: (each.flatten(), [int(each.sum())])),
        *sized("segment_sum_csr", _csr, sums=True),
        *sized("segment_sum_csr", _sum_features, note="by feature"),
        *sized(
            "permute_2D_sparse_data",
            partial(inputs.permute_arguments, weighted=True),
            backward=True,
        ),
        *sized("permute_2D_sparse_data_input1D", _permute_flat),
        *sized("permute_2D_sparse_preallocated_out", _permute_into),
        *sized("permute_sparse_data", partial(inputs.permute_arguments, weighted=True)),
        *sized("permute_sparse_features", partial(_permute_unsized, dtype=torch.int32)),
        *sized("permute_sequence_embeddings", partial(_permute_unsized, dtype=torch.float32)),
        *sized(f"{_BUCKETIZE}_inference", _bucketize_unevenly),
        *sized(f"{_BUCKETIZE}_2d_weights", _bucketize_rows),
        *sized("bucketize_sparse_features", _bucketize_in_turn),
        *sized("populate_bucketized_permute", inputs.populate_arguments),
        *sized(f"{_KEYED}_forward", inputs.keyed_arguments),
        *sized(
            f"{_KEYED}_backward",
            lambda each: inputs.keyed_backward_arguments(each, _repeats(each)),
            sums=True,
        ),
        *sized(
            _KEYED,
            lambda each: inputs.keyed_arguments(each, _repeats(each), torch.float32),
            backward=True,
        ),
        *sized("jagged_unique_indices", partial(inputs.unique_arguments, rows=1_000_000)),
        *sized(
            "jagged_hash_size_cumsum",
            lambda each: (*inputs.unique_arguments(each, 1_000_000)[2:], each.shape[1]),
        ),
        *sized("jagged_slice", lambda each: inputs.slice_arguments(each.flatten(), 20)),
        *sized(
            "jagged_slice_forward", lambda each: inputs.slice_forward_arguments(each.flatten(), 20)
        ),
    ]


_BUCKETIZE, _KEYED = "block_bucketize_sparse_features", "keyed_jagged_index_select_dim1"

SUITES = {
    "baseline": [
        *(cumsum("complete", size) for size in (4096, 1 << 20, 1 << 25)),
        *_headline_operators(lambda: _HEADLINE),
    ],
    "others": [
        *(cumsum(kind, size) for kind in ("inclusive", "exclusive") for size in (4096, 1 << 24)),
        cumsum("batched_complete", 26, 512),
        cumsum("batched_complete", 200, 65536),
        *_other_operators(lambda: _SMALL_AND_LARGE),
    ],
    "varied": [
        *(cumsum("complete", size) for size in (100, 16000, 70001, 5_000_000)),
        cumsum("complete", 20_000_000, dtype=torch.int64),
        cumsum("complete", 30, 2000),
        cumsum("batched_complete", 50_000, 20),
        cumsum("batched_complete", 3000, 1500, dtype=torch.int64),
        *_headline_operators(lambda: _VARIED),
        *cases(
            _BUCKETIZE,
            partial(inputs.bucketize_arguments, ranks=512),
            _VARIED,
            "512 ranks",
            unordered=True,
        ),
        *cases(
            _BUCKETIZE,
            partial(inputs.bucketize_arguments, ranks=2, sequence=True),
            _VARIED,
            "2 ranks, sequence",
        ),
        *cases("segment_sum_csr", _csr, _VARIED, sums=True),
        *cases("populate_bucketized_permute", inputs.populate_arguments, _VARIED),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    def batches() -> list[Batch]:
        features, lengths = draw.between(1, 300), draw.lengths()
        return [(features, draw.count(features * lengths[1], most=1 << 24), *lengths)]

    for kind in "complete", "inclusive", "exclusive":
        yield cumsum(kind, draw.count(1), dtype=draw.integers())
    columns = draw.between(1, 100_000)
    yield cumsum("batched_complete", draw.count(columns), columns, dtype=draw.integers())
    yield from _headline_operators(batches) + _other_operators(batches)
