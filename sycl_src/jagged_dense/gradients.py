"""Gradient formulas. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.autograd import Formula, Forward, once


def stacked_jagged_2d_to_dense(
    forward: Forward, values: Tensor, lengths: Tensor, starts: list[int], *_: Any
) -> Formula:
    results = forward()
    shape, unlisted = values.shape, (starts[0], values.shape[0] - starts[-1])

    def backward(grads: list[Tensor], lengths: Tensor) -> list[Tensor]:
        from_zero = [start - starts[0] for start in starts]
        listed = torch.ops.fbgemm._stacked_dense_to_jagged(grads, lengths, from_zero)
        return [
            listed if listed.shape == shape else torch.nn.functional.pad(listed, (0, 0, *unlisted))
        ]

    return results, once(backward), (lengths,)
