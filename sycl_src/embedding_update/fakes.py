"""Result shapes for tracing. Each function is named after its operator."""

import torch
from torch import Tensor

_IDS = 2  # among the tensors of a lookup


def _embedding_update(*_: object) -> None:
    pass


_embedding_sparse_gradient = _embedding_update


def _embedding_decayed_weights(weights: Tensor, tensors: list[Tensor], *_: object) -> Tensor:
    return weights.new_empty(tensors[_IDS].shape, dtype=torch.float32)


def _embedding_sample_weight_gradient(
    grad: Tensor, weights: Tensor, tensors: list[Tensor], *_: object
) -> Tensor:
    return _embedding_decayed_weights(weights, tensors)
