"""Result shapes for tracing. Each function is named after its operator."""

import torch
from torch import Tensor


def jagged_softmax_forward(values: Tensor, *_: object) -> Tensor:
    return values.new_empty(values.shape)


jagged_softmax_backward = jagged_softmax_forward


def batched_dense_vec_jagged_2d_mul_forward(
    weights: Tensor, values: Tensor, offsets: Tensor
) -> Tensor:
    heads = torch.sym_max(weights.shape[0] // torch.sym_max(offsets.numel() - 1, 1), 1)
    return weights.new_empty(weights.shape[0], values.shape[1] // heads)


def batched_dense_vec_jagged_2d_mul_backward(
    grad: Tensor, weights: Tensor, values: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    return weights.new_empty(weights.shape), values.new_empty(values.shape)
