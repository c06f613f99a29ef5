"""Result shapes for tracing. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

Permuted = tuple[Tensor, Tensor, Tensor | None]


def _given_or_unknown(size: int | None) -> Any:
    return torch.library.get_ctx().new_dynamic_size() if size is None else size


def _with_rows(tensor: Tensor, rows: int) -> Tensor:
    return tensor.new_empty(rows, *tensor.shape[1:])


def permute_2D_sparse_data_input1D(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    stride: int,
    weights: Tensor | None = None,
    size: int | None = None,
) -> Permuted:
    rows = _given_or_unknown(size)
    new_weights = None if weights is None else _with_rows(weights, rows)
    return lengths.new_empty(permute.numel() * stride), values.new_empty(rows), new_weights


def permute_1D_sparse_data(
    permute: Tensor, lengths: Tensor, values: Tensor, *rest: Any
) -> Permuted:
    return permute_2D_sparse_data_input1D(permute, lengths, values, 1, *rest)


def permute_2D_sparse_data(
    permute: Tensor, lengths: Tensor, values: Tensor, *rest: Any
) -> Permuted:
    _, new_values, new_weights = permute_1D_sparse_data(permute, lengths, values, *rest)
    return _with_rows(lengths, permute.numel()), new_values, new_weights


permute_sparse_data = permute_sparse_features = permute_2D_sparse_data


def permute_2D_sparse_preallocated_out(*arguments: Any) -> tuple[Tensor | None, ...]:
    given = (*arguments[5:], None, None, None)
    made = permute_2D_sparse_data(*arguments[:5])
    return tuple(
        new if new is None or out is None else out for new, out in zip(made, given, strict=False)
    )


def permute_sequence_embeddings(
    permute: Tensor, lengths: Tensor, embeddings: Tensor
) -> tuple[Tensor, Tensor]:
    return permute_2D_sparse_data(permute, lengths, embeddings)[:2]


def jagged_index_select(
    values: Tensor, lengths: Tensor, indices: Tensor, rows: int | None = None
) -> list[Tensor]:
    return [_with_rows(values, _given_or_unknown(rows)), lengths.new_empty(indices.shape)]


def jagged_index_select_2d_forward(
    values: Tensor,
    indices: Tensor,
    input_ends: Tensor,
    output_ends: Tensor,
    rows: int | None = None,
) -> Tensor:
    return _with_rows(values, _given_or_unknown(rows))


jagged_index_select_2d_forward_v2 = jagged_index_select_2d_forward


def jagged_index_add_2d_forward(values: Tensor, *rest: Any) -> Tensor:
    return _with_rows(values, rest[-1])


_jagged_index_add = _keyed_jagged_index_add = jagged_index_add_2d_forward


def jagged_index_add_2d_forward_v2(values: Tensor, *rest: Any) -> Tensor:
    return _with_rows(values, rest[-2])


def keyed_jagged_index_select_dim1(
    values: Tensor,
    lengths: Tensor,
    offsets: Tensor,
    indices: Tensor,
    batch_size: int,
    weights: Tensor | None = None,
    size: int | None = None,
) -> list[Tensor]:
    rows = _given_or_unknown(size)
    lists = lengths.numel() // torch.sym_max(batch_size, 1) * indices.numel()
    new_weights = [] if weights is None else [_with_rows(weights, rows)]
    return [values.new_empty(rows), lengths.new_empty(lists), *new_weights]


def keyed_jagged_index_select_dim1_forward(
    values: Tensor, lengths: Tensor, offsets: Tensor, *rest: Any
) -> list[Tensor]:
    results = keyed_jagged_index_select_dim1(values, lengths, offsets, *rest)
    saved = torch.empty(4, dtype=torch.int64, device="cpu")
    return [*results, offsets.new_empty(results[1].shape), saved]


def keyed_jagged_index_select_dim1_backward(grad: Tensor, *_: Tensor) -> Tensor:
    return _with_rows(grad, _given_or_unknown(None))


def jagged_slice(
    values: Tensor, lengths: Tensor, start: Tensor, slice_length: int
) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(lengths.dtype, start.dtype)
    return values.new_empty(_given_or_unknown(None)), lengths.new_empty(lengths.shape, dtype=dtype)


def jagged_slice_forward(values: Tensor, *rest: Any) -> Tensor:
    return values.new_empty(rest[-3])


_jagged_slice_forward = jagged_slice_forward
