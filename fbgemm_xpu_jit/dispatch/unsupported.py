"""Says which setting is at fault when FBGEMM's modules reach an operator that `xpu` lacks."""

import functools
from typing import NoReturn

import torch

MANAGED_MEMORY = (
    "managed memory and the row cache (EmbeddingLocation.MANAGED, MANAGED_CACHING and "
    "uvm_non_rowwise_momentum) are not supported on xpu. Use EmbeddingLocation.DEVICE."
)
REASONS = {
    "new_unified_tensor": MANAGED_MEMORY,
    "new_managed_tensor": MANAGED_MEMORY,
    "linearize_cache_indices": MANAGED_MEMORY,
    "split_embedding_codegen_lookup_rowwise_adagrad_with_counter_function_pt2": (
        "WeightDecayMode.COUNTER and COWCLIP are not supported on xpu. Use L2 or DECOUPLE."
    ),
    **{
        f"ssd_embedding_codegen_lookup_{optimizer}_function_pt2": (
            "SSD tables are not supported on xpu. Use SplitTableBatchedEmbeddingBagsCodegen."
        )
        for optimizer in ("rowwise_adagrad", "partial_rowwise_adam", "adam")
    },
}


def _refuse(name: str, *_: object, **__: object) -> NoReturn:
    raise NotImplementedError(f"fbgemm::{name}: {REASONS[name]}")


@functools.cache  # a registration lasts as long as its library
def register() -> torch.library.Library:
    library = torch.library.Library("fbgemm", "IMPL")
    for name in REASONS:
        for key in "XPU", "AutogradXPU":
            library.impl(name, functools.partial(_refuse, name), key)
    return library
