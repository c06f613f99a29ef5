"""Gradient formulas for where FBGEMM is absent. Each function is named after its operator."""

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once

ops = torch.ops.fbgemm


def jagged_softmax_forward(
    forward: Forward, values: Tensor, offsets: Tensor, length: int
) -> Formula:
    result = forward()
    backward = once(lambda grads, *saved: [ops.jagged_softmax_backward(*grads, *saved, length)])
    return result, backward, (result, offsets)


def batched_dense_vec_jagged_2d_mul_forward(forward: Forward, *arguments: Tensor) -> Formula:
    backward = ops.batched_dense_vec_jagged_2d_mul_backward
    return forward(), once(lambda grads, *saved: backward(*grads, *saved)), arguments
