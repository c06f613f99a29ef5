"""What tracing sees in the place of an operator. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor


def _fill(out: Tensor | None, result: Tensor | None) -> Tensor | None:
    if out is None or result is None:
        return result
    return out.copy_(torch.cat([result.flatten(), out.flatten()[result.numel() :]]).view_as(out))


def permute_2D_sparse_preallocated_out(*arguments: Any) -> tuple[Tensor | None, ...]:
    """torch cannot make an operator functional whose results are its arguments."""
    results = torch.ops.fbgemm.permute_2D_sparse_data(*arguments[:5])
    return tuple(map(_fill, (*arguments[5:], None, None, None), results))
