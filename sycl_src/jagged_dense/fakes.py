"""Result shapes for tracing. Each function is named after its operator."""

import torch
from torch import Tensor

Offsets = list[Tensor]


def jagged_to_padded_dense_forward(
    values: Tensor, offsets: Offsets, lengths: list[int], *_: float
) -> Tensor:
    return values.new_empty(offsets[0].numel() - 1, *lengths, *values.shape[1:])


def dense_to_jagged_forward(dense: Tensor, offsets: Offsets, rows: int | None = None) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size() if rows is None else rows
    return dense.new_empty(size, *dense.shape[len(offsets) + 1 :])


jagged_to_padded_dense_backward = dense_to_jagged_forward


def _jagged_dense_add(values: Tensor, *_: object) -> Tensor:
    return values.new_empty(values.shape)


jagged_dense_dense_elementwise_add_jagged_output_forward = _jagged_dense_add
jagged_dense_elementwise_mul_forward = _jagged_dense_add


def jagged_dense_elementwise_add_jagged_output(
    values: Tensor, offsets: Offsets, dense: Tensor
) -> tuple[Tensor, Offsets]:
    return values.new_empty(values.shape), offsets


def jagged_dense_elementwise_mul_backward(
    grad: Tensor, offsets: Offsets, dense: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    return values.new_empty(values.shape), dense.new_empty(dense.shape)


def pack_segments(values: Tensor, lengths: Tensor, length: int) -> Tensor:
    return values.new_empty(lengths.numel(), length, *values.shape[1:])


def pack_segments_v2(
    values: Tensor, lengths: Tensor, length: int, pad_minf: bool = False, with_mask: bool = False
) -> tuple[Tensor, Tensor | None]:
    mask = values.new_empty(lengths.numel(), length, dtype=torch.bool) if with_mask else None
    return pack_segments(values, lengths, length), mask


def pack_segments_backward(grad: Tensor, lengths: Tensor, rows: int, length: int) -> Tensor:
    return grad.new_empty(rows, *grad.shape[2:])


def stacked_jagged_2d_to_dense(
    values: Tensor, lengths: Tensor, starts: list[int], max_lengths: list[int], *_: int
) -> list[Tensor]:
    return [values.new_empty(lengths.shape[1], each, *values.shape[1:]) for each in max_lengths]


stacked_jagged_1d_to_dense = stacked_jagged_2d_to_dense


def _stacked_dense_to_jagged(grads: list[Tensor], lengths: Tensor, starts: list[int]) -> Tensor:
    return grads[0].new_empty(starts[-1], grads[0].shape[2])


def jagged_dense_bmm_forward(values: Tensor, offsets: Tensor, dense: Tensor, length: int) -> Tensor:
    return values.new_empty(values.shape[0], dense.shape[2])


def jagged_jagged_bmm_forward(left: Tensor, right: Tensor, offsets: Tensor, length: int) -> Tensor:
    return left.new_empty(offsets.numel() - 1, left.shape[1], right.shape[1])
