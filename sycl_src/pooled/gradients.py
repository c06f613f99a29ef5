"""Gradient formulas. Each function is named after its operator."""

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once

ops = torch.ops.fbgemm


def permute_duplicate_pooled_embs_auto_grad(
    forward: Forward, pooled: Tensor, *lists: Tensor
) -> Formula:
    result, width = forward(), pooled.shape[-1]

    def backward(grads: list[Tensor], *lists: Tensor) -> list[Tensor]:
        columns = torch.arange(width, device=grads[0].device)[None]
        sources = ops.permute_duplicate_pooled_embs(columns, *lists)[0]
        return [ops._group_index_add_dim0([grads[0].T], [sources], [width])[0].T]

    return result, once(backward), lists
