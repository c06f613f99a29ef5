"""Operators that only call others. torch's copies between devices order both current streams."""

import functools
from typing import Any

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch.declarations import composition

ops = torch.ops.fbgemm
Tensors = list[Tensor]
_PERMUTE = (
    "(Tensor pooled_embs, Tensor offset_dim_list, Tensor permute_list, "
    "Tensor inv_offset_dim_list, Tensor inv_permute_list) -> Tensor"
)


@composition(_PERMUTE)
def permute_pooled_embs_auto_grad(*arguments: Tensor) -> Any:
    return ops.permute_pooled_embs(*arguments)


@composition(_PERMUTE)
def permute_pooled_embs_auto_grad_split(*arguments: Tensor) -> Any:
    return ops.permute_pooled_embs_auto_grad(*arguments)


@composition(
    "(Tensor[] pooled_embs, Tensor permutes, Tensor in_shapes, Tensor out_shapes, "
    "SymInt[] out_lengths) -> Tensor[]"
)
def permute_multi_embedding(*arguments: Any) -> Any:
    return ops.permute_multi_embedding_function(*arguments)


@composition("(Tensor[] pooled_embs, str[][] keys, int[][] lengths, str[][] groups) -> Tensor[]")
def regroup_keyed_tensor(pooled: Tensors, *layout: Any) -> Any:
    return ops.permute_multi_embedding_function(
        pooled, *ops.kt_regroup_arguments(pooled[0], *layout)
    )


@composition("(Tensor[] input_tensors, Device target_device) -> Tensor[]")
def all_to_one_device(tensors: Tensors, device: torch.device) -> Tensors:
    return _moved(tensors, device)


@composition(
    "(Tensor[] pooled_embeddings, SymInt uncat_dim_size, Device target_device, SymInt cat_dim=1) "
    "-> Tensor"
)
def merge_pooled_embeddings(
    pooled: Tensors, size: int, device: torch.device, dim: int = 1
) -> Tensor:
    """As in FBGEMM, tensors that are all on `device` may have any shape that `torch.cat` takes."""
    if any(each.device != device for each in pooled):
        if dim not in (0, 1) or any(
            each.dim() != 2 or each.shape[1 - dim] != size for each in pooled
        ):
            raise RuntimeError(
                "fbgemm::merge_pooled_embeddings: expected cat_dim to be 0 or 1, and "
                f"pooled_embeddings to be matrices whose other size is uncat_dim_size {size}, "
                f"got {dim} and {[list(each.shape) for each in pooled]}"
            )
        pooled = _moved(pooled, device)
    return torch.cat(pooled, dim)


@composition("(Tensor[] input_tensors, Device target_device) -> Tensor")
def sum_reduce_to_one(tensors: Tensors, device: torch.device) -> Tensor:
    """Each device adds its own first, so that it sends one tensor."""
    kinds = [(each.shape, each.dtype) for each in tensors]
    if kinds.count(kinds[0]) < len(kinds):
        raise RuntimeError(
            "fbgemm::sum_reduce_to_one: expected input_tensors to share a shape and dtype, "
            f"got {kinds}"
        )
    by_device: dict[torch.device, Tensors] = {}
    for each in tensors:
        by_device.setdefault(each.device, []).append(each)
    return _sum(_moved(list(map(_sum, by_device.values())), device))


def _sum(tensors: Tensors) -> Tensor:
    if len(tensors) == 1:
        return tensors[0]
    return functools.reduce(Tensor.add_, tensors[2:], tensors[0] + tensors[1])


def _moved(tensors: Tensors, device: torch.device) -> Tensors:
    return [each if each.device == device else each.to(device) for each in tensors]
