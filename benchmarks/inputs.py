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


def draw_ids(rows: int, count: int, device: str, zipf: bool = False) -> Tensor:
    """Zipf ids are `rows ** uniform(0, 1)`, scattered over the table."""
    if not zipf:
        return torch.randint(rows, (count,), device=device)
    ranks = (rows ** torch.rand(count, device=device)).long().clamp(max=rows) - 1
    return torch.randperm(rows, device=device)[ranks]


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


def _permutation(size: int, like: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.randperm(size, dtype=dtype, device=like.device)


def random_indices(count: int, rows: int, device: Any, zipf: bool = False) -> Tensor:
    """With repeats. Under `zipf`, a few rows take most of them."""
    if zipf:
        return (rows ** torch.rand(count, device=device)).long().clamp(1, rows) - 1
    return torch.randint(max(rows, 1), (count,), device=device)


def sequence_arguments(lengths: Tensor, ads: Tensor, tables: int, width: int) -> Arguments:
    offsets, ids, *rest = reorder_indices_arguments(lengths, ads, tables, False)
    return offsets, torch.randn(len(ids), width, device=ids.device), *rest[:3]


def permute_arguments(
    lengths: Tensor, weighted: bool = False, dtype: torch.dtype = torch.int64
) -> Arguments:
    """Permutes the first dimension of `lengths`."""
    size = int(lengths.sum())
    weights = random_values(size, torch.float32, lengths.device) if weighted else None
    values = random_values(size, dtype, lengths.device)
    return _permutation(len(lengths), lengths), lengths, values, weights, size


def bucketize_arguments(
    lengths: Tensor, ranks: int = 8, sequence: bool = False, dtype: torch.dtype = torch.int64
) -> Arguments:
    """`lengths` is [feature][batch]. Each table has a million rows."""
    block = -(-1_000_000 // ranks)
    ids = random_indices(int(lengths.sum()), 1_000_000, lengths.device).to(dtype)
    return lengths.flatten(), ids, sequence, sequence, ids.new_full((len(lengths),), block), ranks


def populate_arguments(lengths: Tensor, ranks: int = 8) -> Arguments:
    bags = torch.repeat_interleave(lengths.flatten().long())
    mapping = random_indices(len(bags), ranks, lengths.device)
    counts = torch.bincount(mapping * lengths.numel() + bags, minlength=ranks * lengths.numel())
    return lengths.flatten(), counts.to(lengths.dtype), mapping


def keyed_arguments(
    lengths: Tensor, indices: Tensor | None = None, dtype: torch.dtype = torch.int64
) -> Arguments:
    """`lengths` is [key][batch]. By default, the batch is permuted."""
    batch_size, flat = lengths.shape[1], lengths.flatten()
    indices = _permutation(batch_size, lengths) if indices is None else indices
    values, size = random_values(int(flat.sum()), dtype, flat.device), lengths[:, indices].sum()
    return values, flat, offsets_of(flat), indices, batch_size, None, int(size)


def keyed_backward_arguments(
    lengths: Tensor, indices: Tensor, dtype: torch.dtype = torch.float32
) -> Arguments:
    (keys, batch_size), selected = lengths.shape, lengths[:, indices].flatten()
    grad = random_values(int(selected.sum()), dtype, lengths.device)
    sizes = torch.tensor([len(grad), int(lengths.sum()), batch_size, keys])
    return grad, indices, offsets_of(selected)[1:], offsets_of(lengths.flatten()), sizes


def _random_rows(lengths: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    rows = int(lengths.sum())
    return random_values(rows * width, dtype, lengths.device).view(rows, width)


def jagged_select_arguments(
    lengths: Tensor, indices: Tensor, width: int, dtype: torch.dtype = torch.float32
) -> Arguments:
    ends, selected = lengths.cumsum(0), lengths[indices]
    values = _random_rows(lengths, width, dtype)
    return values, indices, ends, selected.cumsum(0), int(selected.sum())


def jagged_add_arguments(
    lengths: Tensor, indices: Tensor, width: int, dtype: torch.dtype = torch.float32
) -> Arguments:
    selected = lengths[indices]
    values = _random_rows(selected, width, dtype)
    return values, indices, selected.cumsum(0), lengths.cumsum(0), len(values), int(lengths.sum())


def slice_arguments(lengths: Tensor, longest: int, dtype: torch.dtype = torch.float32) -> Arguments:
    starts = (torch.rand_like(lengths, dtype=torch.float32) * (lengths + 1)).long()
    values = random_values(int(lengths.sum()), dtype, lengths.device)
    return values, lengths.long(), starts.minimum(lengths), longest


def slice_forward_arguments(lengths: Tensor, longest: int) -> Arguments:
    values, lengths, starts, _ = slice_arguments(lengths, longest)
    sliced = (lengths - starts).clamp_max(longest)
    return values, lengths, starts, sliced, 0 * starts, int(sliced.sum()), longest, False


def unique_arguments(lengths: Tensor, rows: int, dtype: torch.dtype = torch.int64) -> Arguments:
    """`lengths` is [feature][batch], and each feature has a table of its own."""
    tables = torch.arange(len(lengths) + 1, dtype=dtype, device=lengths.device)
    ids = random_indices(int(lengths.sum()), rows, lengths.device, zipf=True)
    return tables * rows, tables, offsets_of(lengths.flatten().to(dtype)), ids.to(dtype)


def group_select_arguments(
    widths: list[int], rows: int, count: int, device: str, dtype: torch.dtype, zipf: bool = False
) -> Arguments:
    tables = [torch.randn(rows, width, dtype=dtype, device=device) for width in widths]
    return tables, [random_indices(count, rows, device, zipf) for _ in widths]


def flattened(tables: list[Tensor], indices: list[Tensor], side_by_side: bool) -> Arguments:
    """From the arguments of `group_index_select_dim0` to those of `batch_index_select_dim0`."""
    values = torch.cat([table.flatten() for table in tables])
    rows, widths = (list(sizes) for sizes in zip(*(table.shape for table in tables), strict=True))
    return values, torch.cat(indices), list(map(len, indices)), rows, widths, side_by_side
