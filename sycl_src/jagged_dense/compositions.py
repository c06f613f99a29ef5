"""Operators that only call others."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.declarations import composition

ops = torch.ops.fbgemm
Offsets = list[Tensor]


@composition(
    "(Tensor values, Tensor[] offsets, SymInt[] max_lengths, float padding_value=0.) -> Tensor"
)
def jagged_to_padded_dense(*arguments: Any) -> Any:
    return ops.jagged_to_padded_dense_forward(*arguments)


@composition(
    "(Tensor values, Tensor offsets, SymInt max_sequence_length, int padding_value) -> Tensor"
)
def jagged_1d_to_dense(values: Tensor, offsets: Tensor, length: int, padding: int) -> Any:
    return ops.jagged_to_padded_dense_forward(values, [offsets], [length], padding)


@composition("(Tensor values, Tensor offsets, SymInt max_sequence_length) -> Tensor")
def jagged_2d_to_dense(values: Tensor, offsets: Tensor, length: int) -> Any:
    return ops.jagged_to_padded_dense_forward(values, [offsets], [length])


@composition("(Tensor dense, Tensor[] x_offsets, SymInt? total_L=None) -> (Tensor, Tensor[])")
def dense_to_jagged(dense: Tensor, offsets: Offsets, rows: int | None = None) -> Any:
    return ops.dense_to_jagged_forward(dense, offsets, rows), offsets


@composition("(Tensor x_values, Tensor[] x_offsets, Tensor y) -> Tensor")
def jagged_dense_elementwise_add(values: Tensor, offsets: Offsets, dense: Tensor) -> Any:
    return ops.jagged_to_padded_dense_forward(values, offsets, dense.shape[1:-1]) + dense


@composition("(Tensor x_values, Tensor[] x_offsets, Tensor y_0, Tensor y_1) -> (Tensor, Tensor[])")
def jagged_dense_dense_elementwise_add_jagged_output(
    values: Tensor, offsets: Offsets, *dense: Tensor
) -> Any:
    add = ops.jagged_dense_dense_elementwise_add_jagged_output_forward
    return add(values, offsets, *dense), offsets


@composition("(Tensor x_values, Tensor[] x_offsets, Tensor y) -> (Tensor, Tensor[])")
def jagged_dense_elementwise_mul(values: Tensor, offsets: Offsets, dense: Tensor) -> Any:
    return ops.jagged_dense_elementwise_mul_forward(values, offsets, dense), offsets


@composition("(Tensor x_values, Tensor x_offsets, Tensor y, int max_L) -> (Tensor, Tensor)")
def jagged_dense_bmm(values: Tensor, offsets: Tensor, dense: Tensor, length: int) -> Any:
    return ops.jagged_dense_bmm_forward(values, offsets, dense, length), offsets


@composition("(Tensor x_values, Tensor y_values, Tensor x_offsets, int max_L) -> Tensor")
def jagged_jagged_bmm(*arguments: Any) -> Any:
    return ops.jagged_jagged_bmm_forward(*arguments)
