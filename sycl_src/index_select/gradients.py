"""Gradient formulas. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once

ops = torch.ops.fbgemm


def group_index_select_dim0(
    forward: Forward, tables: list[Tensor], indices: list[Tensor]
) -> Formula:
    rows = [table.shape[0] for table in tables]
    return (
        forward(),
        once(lambda grads, *indices: ops._group_index_add_dim0(grads, indices, rows)),
        indices,
    )


def index_select_dim0(forward: Forward, table: Tensor, indices: Tensor, *_: Any) -> Formula:
    return group_index_select_dim0(forward, [table], [indices])


def batch_index_select_dim0(
    forward: Forward, inputs: Tensor, indices: Tensor, *layout: Any
) -> Formula:
    shape = inputs.shape

    def backward(grads: list[Tensor], indices: Tensor) -> list[Tensor]:
        return [ops._batch_index_add_dim0(*grads, indices, *layout).view(shape)]

    return forward(), once(backward), (indices,)
