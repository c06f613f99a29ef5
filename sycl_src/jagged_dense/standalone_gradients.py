"""Gradient formulas for where FBGEMM is absent. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once

ops = torch.ops.fbgemm
Tensors = list[Tensor]


def jagged_to_padded_dense_forward(
    forward: Forward, values: Tensor, offsets: Tensors, *_: Any
) -> Formula:
    rows = values.shape[0]

    def backward(grads: Tensors, *offsets: Tensor) -> Tensors:
        return [ops.jagged_to_padded_dense_backward(*grads, offsets, rows)]

    return forward(), once(backward), offsets


def dense_to_jagged_forward(forward: Forward, dense: Tensor, offsets: Tensors, *_: Any) -> Formula:
    lengths = dense.shape[1:-1]

    def backward(grads: Tensors, *offsets: Tensor) -> Tensors:
        return [ops.jagged_to_padded_dense_forward(*grads, offsets, lengths)]

    return forward(), backward, offsets


def jagged_dense_elementwise_add_jagged_output(
    forward: Forward, values: Tensor, offsets: Tensors, *dense: Tensor
) -> Formula:
    result, pad, saved = dense_to_jagged_forward(forward, dense[0], offsets)
    count = len(dense)
    return result, lambda grads, *offsets: [*grads, *[*pad(grads, *offsets)] * count], saved


jagged_dense_dense_elementwise_add_jagged_output_forward = (
    jagged_dense_elementwise_add_jagged_output
)


def jagged_dense_elementwise_mul_forward(
    forward: Forward, values: Tensor, offsets: Tensors, dense: Tensor
) -> Formula:
    def backward(grads: Tensors, values: Tensor, dense: Tensor, *offsets: Tensor) -> Any:
        return ops.jagged_dense_elementwise_mul_backward(*grads, offsets, dense, values)

    return forward(), once(backward), (values, dense, *offsets)


def pack_segments(
    forward: Forward, values: Tensor, lengths: Tensor, length: int, *_: bool
) -> Formula:
    result, rows = forward(), values.shape[0]

    def backward(grads: Tensors, lengths: Tensor) -> Tensors:
        return [ops.pack_segments_backward(*grads, lengths, rows, length)]

    return result, once(backward), (lengths,)


pack_segments_v2 = pack_segments


def jagged_dense_bmm_forward(
    forward: Forward, values: Tensor, offsets: Tensor, dense: Tensor, length: int
) -> Formula:
    def backward(grads: Tensors, values: Tensor, offsets: Tensor, dense: Tensor) -> Tensors:
        return [
            ops.jagged_dense_bmm_forward(*grads, offsets, dense.mT, length),
            ops.jagged_jagged_bmm_forward(values, *grads, offsets, length),
        ]

    return forward(), backward, (values, offsets, dense)


def jagged_jagged_bmm_forward(
    forward: Forward, left: Tensor, right: Tensor, offsets: Tensor, length: int
) -> Formula:
    def backward(grads: Tensors, left: Tensor, right: Tensor, offsets: Tensor) -> Tensors:
        return [
            ops.jagged_dense_bmm_forward(right, offsets, grads[0].mT, length),
            ops.jagged_dense_bmm_forward(left, offsets, *grads, length),
        ]

    return forward(), backward, (left, right, offsets)
