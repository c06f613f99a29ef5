"""Valid arguments for each operator, on the device of the lengths that they are made from."""

from typing import Any

import torch
from torch import Tensor

Arguments = tuple[Any, ...]


def draw_lengths(count: int, distribution: str, mean: float, device: str = "cpu") -> Tensor:
    """`fixed`; `uniform` from 0 to twice the mean; or `skewed`, log-normal with sigma 2."""
    if distribution == "fixed":
        return torch.full((count,), int(mean), dtype=torch.int32, device=device)
    if distribution == "uniform":
        return torch.randint(int(2 * mean) + 1, (count,), dtype=torch.int32, device=device)
    drawn = torch.empty(count, device=device).log_normal_(0, 2)
    return (drawn * (mean / drawn.mean())).round().int()


def offsets_of(lengths: Tensor) -> Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0, dtype=lengths.dtype)])


def random_values(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    if dtype.is_floating_point:
        return torch.randn(count, dtype=dtype, device=device)
    return torch.randint(1, torch.iinfo(dtype).max, (count,), dtype=dtype, device=device)


def expand_arguments(lengths: Tensor) -> Arguments:
    permute = torch.randperm(len(lengths), dtype=lengths.dtype, device=lengths.device)
    return permute, offsets_of(lengths), offsets_of(lengths[permute]), int(lengths.sum())


def reorder_lengths_arguments(lengths: Tensor, ads: Tensor, broadcast: bool) -> Arguments:
    """`ads` has the number of ads of each request."""
    return lengths, offsets_of(ads), int(ads.sum()), broadcast


def reorder_indices_arguments(
    lengths: Tensor, ads: Tensor, tables: int, broadcast: bool, dtype: torch.dtype = torch.int64
) -> Arguments:
    batch_offsets, total_ads = offsets_of(ads), int(ads.sum())
    request = torch.repeat_interleave(ads.long())
    table = torch.arange(tables, device=ads.device)[:, None]
    first_ad = batch_offsets[request]
    ad = torch.arange(total_ads, device=ads.device) - first_ad
    entry = request * tables + table if broadcast else first_ad * tables + table * ads[request] + ad
    reordered_offsets = offsets_of(lengths[entry.flatten()])
    indices = random_values(int(lengths.sum()), dtype, lengths.device)
    size = int(reordered_offsets[-1]) if broadcast else -1
    return (
        offsets_of(lengths),
        indices,
        reordered_offsets,
        batch_offsets,
        total_ads,
        broadcast,
        size,
    )
