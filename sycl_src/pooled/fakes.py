"""Result shapes for tracing. Each function is named after its operator."""

from itertools import chain

import torch
from torch import Tensor


def permute_pooled_embs(pooled: Tensor, *_: Tensor) -> Tensor:
    return pooled.new_empty(pooled.shape)


permute_pooled_embs_split = permute_pooled_embs


def permute_duplicate_pooled_embs(pooled: Tensor, *_: Tensor) -> Tensor:
    return pooled.new_empty(pooled.shape[0], torch.library.get_ctx().new_dynamic_size())


permute_duplicate_pooled_embs_auto_grad = permute_duplicate_pooled_embs


def permute_multi_embedding_function(
    pooled: list[Tensor],
    moves: Tensor,
    in_shapes: Tensor,
    out_shapes: Tensor,
    widths: list[int],
    *_: bool,
) -> list[Tensor]:
    return [pooled[0].new_empty(pooled[0].shape[0], width) for width in widths]


def kt_regroup_arguments(
    on_device: Tensor, keys: list[list[str]], lengths: list[list[int]], groups: list[list[str]]
) -> tuple[object, ...]:
    first_length = dict(reversed([*zip(chain(*keys), chain(*lengths), strict=True)]))
    if unknown := {*chain(*groups)} - first_length.keys():
        raise RuntimeError(f"fbgemm::kt_regroup_arguments: groups name unknown keys {unknown}")
    shapes = (sum(map(len, groups)), 6), (len(keys),), (len(groups),)
    widths = [sum(first_length[key] for key in group) for group in groups]
    return *(on_device.new_empty(shape, dtype=torch.int32) for shape in shapes), widths
