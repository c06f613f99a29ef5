"""Result shapes for tracing. Each function is named after its operator."""

import math

import torch
from torch import Tensor


def asynchronous_inclusive_cumsum(t_in: Tensor) -> Tensor:
    return t_in.new_empty(t_in.shape)


def asynchronous_complete_cumsum(t_in: Tensor) -> Tensor:
    return t_in.new_empty(*t_in.shape[:-1], t_in.shape[-1] + 1)


asynchronous_exclusive_cumsum = asynchronous_inclusive_cumsum
asynchronous_batched_complete_cumsum = asynchronous_complete_cumsum


def offsets_range(offsets: Tensor, range_size: int) -> Tensor:
    return offsets.new_empty(range_size)


def lengths_range(t_in: Tensor, shape: list[int] | None = None) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size() if shape is None else math.prod(shape)
    return t_in.new_empty(size)


def segment_sum_csr(batch_size: int, csr_seg: Tensor, values: Tensor) -> Tensor:
    return values.new_empty(csr_seg.numel() - 1)


def jagged_hash_size_cumsum(
    offsets: Tensor, indices: Tensor, batch_size: int
) -> tuple[Tensor, Tensor]:
    size = (offsets.numel() - 1) // max(batch_size, 1) + 1
    return offsets.new_empty(size), offsets.new_empty(size)


def jagged_unique_indices(
    hash_size_cumsum: Tensor, hash_size_offsets: Tensor, offsets: Tensor, indices: Tensor
) -> tuple[Tensor, ...]:
    return (
        offsets.new_empty(offsets.numel() - 1),
        offsets.new_empty(offsets.numel()),
        indices.new_empty(torch.library.get_ctx().new_dynamic_size()),
        indices.new_empty(indices.numel(), dtype=torch.int64),
    )
