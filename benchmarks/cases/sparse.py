"""Operators on a batch of sparse features: T features, each with B lists of ids."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import inputs
from ..inputs import Arguments, offsets_of
from .case import Case, suffix

Batch = tuple[int, int, str, float]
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


def _headline_operators(batches: list[Batch]) -> list[Case]:
    return [
        *cases("permute_2D_sparse_data", inputs.permute_arguments, batches),
        *cases(
            "permute_1D_sparse_data", lambda each: inputs.permute_arguments(each.flatten()), batches
        ),
        *cases(_BUCKETIZE, inputs.bucketize_arguments, batches, unordered=True),
        *cases(_KEYED, inputs.keyed_arguments, batches),
        *cases("offsets_range", _range, batches),
    ]


_BUCKETIZE, _KEYED = "block_bucketize_sparse_features", "keyed_jagged_index_select_dim1"
both = partial(cases, batches=_SMALL_AND_LARGE)

SUITES = {
    "baseline": [
        *(cumsum("complete", size) for size in (4096, 1 << 20, 1 << 25)),
        *_headline_operators(_HEADLINE),
    ],
    "others": [
        *(cumsum(kind, size) for kind in ("inclusive", "exclusive") for size in (4096, 1 << 24)),
        cumsum("batched_complete", 26, 512),
        cumsum("batched_complete", 200, 65536),
        *both("lengths_range", lambda each: (each.flatten(), [int(each.sum())])),
        *both("segment_sum_csr", _csr, sums=True),
        *both("segment_sum_csr", _sum_features, note="by feature"),
        *both(
            "permute_2D_sparse_data",
            partial(inputs.permute_arguments, weighted=True),
            backward=True,
        ),
        *both("permute_2D_sparse_data_input1D", _permute_flat),
        *both("permute_2D_sparse_preallocated_out", _permute_into),
        *both("permute_sparse_data", partial(inputs.permute_arguments, weighted=True)),
        *both("permute_sparse_features", partial(_permute_unsized, dtype=torch.int32)),
        *both("permute_sequence_embeddings", partial(_permute_unsized, dtype=torch.float32)),
        *both(f"{_BUCKETIZE}_inference", _bucketize_unevenly),
        *both(f"{_BUCKETIZE}_2d_weights", _bucketize_rows),
        *both("bucketize_sparse_features", _bucketize_in_turn),
        *both("populate_bucketized_permute", inputs.populate_arguments),
        *both(f"{_KEYED}_forward", inputs.keyed_arguments),
        *both(
            f"{_KEYED}_backward",
            lambda each: inputs.keyed_backward_arguments(each, _repeats(each)),
            sums=True,
        ),
        *both(
            _KEYED,
            lambda each: inputs.keyed_arguments(each, _repeats(each), torch.float32),
            backward=True,
        ),
        *both("jagged_unique_indices", partial(inputs.unique_arguments, rows=1_000_000)),
        *both(
            "jagged_hash_size_cumsum",
            lambda each: (*inputs.unique_arguments(each, 1_000_000)[2:], each.shape[1]),
        ),
        *both("jagged_slice", lambda each: inputs.slice_arguments(each.flatten(), 20)),
        *both(
            "jagged_slice_forward", lambda each: inputs.slice_forward_arguments(each.flatten(), 20)
        ),
    ],
    "varied": [
        *(cumsum("complete", size) for size in (100, 16000, 70001, 5_000_000)),
        cumsum("complete", 20_000_000, dtype=torch.int64),
        cumsum("complete", 30, 2000),
        cumsum("batched_complete", 50_000, 20),
        cumsum("batched_complete", 3000, 1500, dtype=torch.int64),
        *_headline_operators(_VARIED),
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
