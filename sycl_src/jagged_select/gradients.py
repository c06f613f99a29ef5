"""Gradient formulas. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once

ops = torch.ops.fbgemm


def permute_2D_sparse_data(
    forward: Forward, permute: Tensor, lengths: Tensor, values: Tensor, *_: Any
) -> Formula:
    """FBGEMM's formula inverts `permute`, which is wrong if that repeats or omits a feature."""
    rows, shape = values.numel(), values.shape
    read_flat = values.is_floating_point() and values.dim() != 1

    def backward(grads: list[Tensor], lengths: Tensor, permute: Tensor) -> list[Tensor]:
        first, *rest = (ops._jagged_index_add(grad, lengths, permute, rows) for grad in grads)
        return [first.view(shape) if read_flat else first, *rest]

    return forward(), backward, (lengths, permute)


permute_sparse_data = permute_sparse_features = permute_sequence_embeddings = permute_2D_sparse_data


def permute_2D_sparse_data_input1D(
    forward: Forward, permute: Tensor, lengths: Tensor, values: Tensor, stride: int, *_: Any
) -> Formula:
    result, backward, _saved = permute_2D_sparse_data(forward, permute, lengths, values)
    return (
        result,
        backward,
        (lengths.reshape(lengths.numel() // torch.sym_max(stride, 1), stride), permute),
    )


def permute_1D_sparse_data(
    forward: Forward, permute: Tensor, lengths: Tensor, values: Tensor, *_: Any
) -> Formula:
    """TorchRec relies on this one where, on CUDA, it takes the keyed select's."""
    return permute_2D_sparse_data_input1D(forward, permute, lengths, values, 1)


def jagged_index_select(
    forward: Forward, values: Tensor, lengths: Tensor, indices: Tensor, *_: Any
) -> Formula:
    rows = values.shape[0]
    return (
        forward(),
        lambda grads, *saved: [ops._jagged_index_add(*grads, *saved, rows)],
        (lengths, indices),
    )


def _jagged_index_add(
    forward: Forward, grad: Tensor, lengths: Tensor, indices: Tensor, _: int
) -> Formula:
    """The second derivative of those above."""
    rows = grad.shape[0]

    def backward(grads: list[Tensor], lengths: Tensor, indices: Tensor) -> list[Tensor]:
        by_feature = lengths if lengths.dim() == 2 else lengths[:, None]
        no_values = lengths.new_empty(grads[0].shape[0])  # only weights may have columns
        return [ops.permute_2D_sparse_data(indices, by_feature, no_values, *grads, rows)[2]]

    return forward(), backward, (lengths, indices)


def keyed_jagged_index_select_dim1(
    _: Forward,
    values: Tensor,
    lengths: Tensor,
    offsets: Tensor,
    indices: Tensor,
    batch_size: int,
    weights: Tensor | None = None,
    size: int | None = None,
) -> Formula:
    *result, ends, _sizes = ops.keyed_jagged_index_select_dim1_forward(
        values, lengths, offsets, indices, batch_size, weights, size
    )
    rows = values.shape[0]

    def backward(grads: list[Tensor], *saved: Tensor) -> list[Tensor]:
        return [ops._keyed_jagged_index_add(grad, *saved, batch_size, rows) for grad in grads]

    return result, once(backward), (indices, ends, offsets)


def jagged_slice(
    forward: Forward, values: Tensor, lengths: Tensor, start: Tensor, length: int
) -> Formula:
    result, size = forward(), values.numel()

    def backward(grads: list[Tensor], sliced: Tensor, lengths: Tensor, start: Tensor) -> Any:
        zeros = torch.zeros_like(start)
        return [
            ops._jagged_slice_forward(*grads, sliced, zeros, lengths, start, size, length, True)
        ]

    return result, once(backward), (result[1], lengths, start)
