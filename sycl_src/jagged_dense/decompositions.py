"""What tracing sees in the place of an operator. Each function is named after its operator."""

import torch
from torch import Tensor


def jagged_dense_elementwise_add_jagged_output(
    values: Tensor, offsets: list[Tensor], dense: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """A compiled graph takes an operator's results for new tensors."""
    return torch.ops.fbgemm._jagged_dense_add(values, offsets, dense), offsets
