"""Gradient formulas. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.autograd import Formula

ops = torch.ops.fbgemm


def _floating(*tensors: Tensor | None) -> list[Tensor]:
    return [each for each in tensors if each is not None and each.is_floating_point()]


def _add_rows(grad: Tensor, indices: Tensor, selected: Tensor, lengths: Tensor, rows: int) -> Any:
    """`selected` and `lengths` count the rows of each segment, in `grad` and in the result."""
    ends = map(ops.asynchronous_inclusive_cumsum, (selected, lengths))
    matrix = grad.flatten(1) if grad.dim() > 1 else grad[:, None]
    return ops.jagged_index_add_2d_forward_v2(matrix, indices, *ends, rows, grad.shape[0])


def permute_2D_sparse_data(
    result: Any,
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    weights: Tensor | None = None,
    *_: Any,
) -> Formula:
    """FBGEMM's formula inverts `permute`, which is wrong if that repeats or omits a feature."""
    shapes, size = [each.shape for each in _floating(values, weights)], values.numel()

    def backward(grads: list[Tensor], permute: Tensor, *lengths: Tensor) -> list[Tensor]:
        selected, given = (each.sum(1) for each in lengths)
        return [
            _add_rows(grad, permute.flatten(), selected, given, size).view(shape)
            for grad, shape in zip(grads, shapes, strict=True)
        ]

    return backward, (permute, result[0], lengths)


def jagged_index_select(
    result: Any, values: Tensor, lengths: Tensor, indices: Tensor, *_: Any
) -> Formula:
    rows = values.shape[0]

    def backward(grads: list[Tensor], indices: Tensor, selected: Tensor, lengths: Tensor) -> Any:
        return [_add_rows(grads[0], indices, selected, lengths, rows)]

    return backward, (indices, result[1], lengths)


def jagged_index_add_2d_forward_v2(
    result: Any, values: Tensor, indices: Tensor, input_ends: Tensor, output_ends: Tensor, *_: int
) -> Formula:
    """The second derivative of the two above."""
    rows = values.shape[0]

    def backward(grads: list[Tensor], *saved: Tensor) -> list[Tensor]:
        return [ops.jagged_index_select_2d_forward(*grads, *saved, rows)]

    return backward, (indices, output_ends, input_ends)


def keyed_jagged_index_select_dim1(
    result: Any,
    values: Tensor,
    lengths: Tensor,
    offsets: Tensor,
    indices: Tensor,
    batch_size: int,
    *_: Any,
) -> Formula:
    size, keys = values.numel(), lengths.numel() // torch.sym_max(batch_size, 1)

    def backward(grads: list[Tensor], indices: Tensor, selected: Tensor, offsets: Tensor) -> Any:
        ends = ops.asynchronous_inclusive_cumsum(selected)
        sizes = torch.tensor([0, size, batch_size, keys], device="cpu")
        add = ops.keyed_jagged_index_select_dim1_backward
        sums = [add(grad, indices, ends, offsets, sizes) for grad in grads]
        for each in sums:
            torch._check(each.shape[0] == size)  # tracing cannot see into `sizes`
        return sums

    return backward, (indices, result[1], offsets)


def jagged_slice(
    result: Any, values: Tensor, lengths: Tensor, start: Tensor, length: int
) -> Formula:
    size = values.numel()

    def backward(grads: list[Tensor], sliced: Tensor, lengths: Tensor, start: Tensor) -> Any:
        zeros = torch.zeros_like(start)
        return [ops.jagged_slice_forward(*grads, sliced, zeros, lengths, start, size, length, True)]

    return backward, (result[1], lengths, start)
