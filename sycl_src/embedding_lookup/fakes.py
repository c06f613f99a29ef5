"""Result shapes for tracing. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

_OUTPUT_DTYPES = {0: torch.float32, 1: torch.float16, 5: torch.bfloat16}
_UNPOOLED = 2


def _embedding_lookup(
    tables: Tensor, tensors: list[Any], width: int, widest: int, pooling: int, result_type: int,
    variable_size: int = -1, *_: object,
) -> Tensor:  # fmt: skip
    starts, _columns, ids, offsets, _weights, first_bags, _places = tensors
    shape = (
        [(offsets.numel() - 1) // starts.numel(), width] if first_bags is None else [variable_size]
    )
    if pooling == _UNPOOLED:
        shape = [ids.numel(), widest]
    return tables.new_empty(shape, dtype=_OUTPUT_DTYPES[result_type])


def int_nbit_split_embedding_codegen_lookup_function(*arguments: Any) -> Tensor:
    tables, _, _, starts, _, columns, width, *widths, ids, offsets, pooling, _ = arguments[:16]
    (result_type,), fp8_width = arguments[16:17] or (1,), arguments[20:21]
    tensors = [starts, columns, ids, offsets, None, None, None]
    widest = max(*widths, *filter(None, fp8_width))
    return _embedding_lookup(tables, tensors, width, widest, pooling, result_type)


def bounds_check_indices(*_: object) -> None:
    pass


_embedding_lookup_into = bounds_check_indices


def pruned_array_lookup(ids: Tensor, *_: Tensor) -> Tensor:
    return ids.new_empty(ids.shape)


pruned_hashmap_lookup = pruned_array_lookup


def generate_vbe_metadata(first_bags: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    bags = arguments[7]
    return first_bags.new_empty(bags, dtype=torch.int64), first_bags.new_empty(
        bags, dtype=torch.int32
    )
