"""Gradient formulas for where FBGEMM is absent. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward

ops = torch.ops.fbgemm


def permute_pooled_embs(forward: Forward, pooled: Tensor, *lists: Tensor) -> Formula:
    inverse = *lists[2:], *lists[:2]
    return forward(), lambda grads, *inverse: [ops.permute_pooled_embs(*grads, *inverse)], inverse


def permute_multi_embedding_function(
    forward: Forward,
    pooled: list[Tensor],
    moves: Tensor,
    in_shapes: Tensor,
    out_shapes: Tensor,
    _: list[int],
    reverse: bool = False,
) -> Formula:
    result, widths = forward(), [each.shape[1] for each in pooled]

    def backward(grads: list[Tensor], *saved: Tensor) -> Any:
        return ops.permute_multi_embedding_function(grads, *saved, widths, not reverse)

    return result, backward, (moves, out_shapes, in_shapes)
