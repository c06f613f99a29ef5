"""FBGEMM's embedding modules on a given device, and batches of ids for them."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
    IntNBitTableBatchedEmbeddingBagsCodegen,
)
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    DenseTableBatchedEmbeddingBagsCodegen,
    SplitTableBatchedEmbeddingBagsCodegen,
)

Shapes = Sequence[tuple[int, int]]  # each table's rows and width


def _location(device: str) -> Any:
    return EmbeddingLocation.HOST if device == "cpu" else EmbeddingLocation.DEVICE


def training_tables(shapes: Shapes, device: str, **options: Any) -> Any:
    compute = ComputeDevice.CPU if device == "cpu" else ComputeDevice.CUDA
    specs = [(*shape, _location(device), compute) for shape in shapes]
    return SplitTableBatchedEmbeddingBagsCodegen(specs, device=device, **options)


def dense_tables(shapes: Shapes, device: str, **options: Any) -> Any:
    on_cuda = device == "cuda"  # the only device that it can be built on
    return DenseTableBatchedEmbeddingBagsCodegen(shapes, use_cpu=not on_cuda, **options).to(device)


def inference_tables(
    shapes: Shapes, types: Sequence[SparseType], device: str, **options: Any
) -> Any:
    """Filled with random rows."""
    pairs = zip(shapes, itertools.cycle(types), strict=False)
    specs = [("", *shape, kind, _location(device)) for shape, kind in pairs]
    module = IntNBitTableBatchedEmbeddingBagsCodegen(specs, device=device, **options)
    module.initialize_weights()
    for (codes, header), spec in zip(module.split_embedding_weights(), specs, strict=True):
        if spec[3] in (SparseType.FP32, SparseType.FP16):
            values = torch.randn(spec[1:3], dtype=spec[3].as_dtype(), device=device)
            codes.copy_(values.view(torch.uint8))
        else:
            codes.random_()
        if header is not None:
            halves = torch.empty(len(header), 2, dtype=torch.float16, device=device)
            header.copy_(halves.uniform_(-0.1, 0.1).view(torch.uint8))
    return module
