"""Operators that only call others."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.declarations import composition

ops = torch.ops.fbgemm


@composition("(Tensor values, Tensor x_offsets, int max_L) -> (Tensor, Tensor)")
def jagged_softmax(values: Tensor, offsets: Tensor, length: int) -> Any:
    return ops.jagged_softmax_forward(values, offsets, length), offsets


@composition("(Tensor v, Tensor a_values, Tensor a_offsets) -> Tensor")
def batched_dense_vec_jagged_2d_mul(*arguments: Tensor) -> Any:
    return ops.batched_dense_vec_jagged_2d_mul_forward(*arguments)
