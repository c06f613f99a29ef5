"""Result shapes for tracing. Each function is named after its operator."""

from typing import Any

import torch
from torch import Tensor

_OUTPUT_DTYPES = {0: torch.float32, 1: torch.float16, 5: torch.bfloat16}
_UNPOOLED = 2


def _embedding_lookup(*_: object) -> None:
    pass


bounds_check_indices = _embedding_lookup


def int_nbit_split_embedding_codegen_lookup_function(*arguments: Any) -> Tensor:
    tables, _, _, starts, _, _, width, *widest, ids, offsets, pooling, _ = arguments[:16]
    result_type, fp8_width = arguments[16:17] or (1,), arguments[20:21]
    shape = (offsets.numel() - 1) // starts.numel(), width
    if pooling == _UNPOOLED:
        shape = ids.numel(), max(*widest, *filter(None, fp8_width))
    result: Tensor = tables.new_empty(shape, dtype=_OUTPUT_DTYPES[result_type[0]])
    return result


def pruned_array_lookup(ids: Tensor, *_: Tensor) -> Tensor:
    return ids.new_empty(ids.shape)


pruned_hashmap_lookup = pruned_array_lookup


def generate_vbe_metadata(first_bags: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    bags = arguments[7]
    return first_bags.new_empty(bags, dtype=torch.int64), first_bags.new_empty(
        bags, dtype=torch.int32
    )
