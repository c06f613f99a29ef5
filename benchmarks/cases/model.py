"""A model's sparse part, through TorchRec on one rank: it permutes the input, looks it up, regroups
the result, and goes backward with a fused optimizer."""

from typing import Any

import torch
import torch.distributed as dist
from fbgemm_gpu.split_embedding_configs import EmbOptimType

import fbgemm_xpu_jit

from ..inputs import Arguments
from .case import Case
from .embeddings import Lookup, ModuleCase


class ModelCase(ModuleCase):
    """Its third argument is the forward pass."""

    def forward(self, arguments: Arguments) -> Any:
        return arguments[2]


def _sharded(lookup: Lookup, keys: list[str], device: torch.device) -> Any:
    from torchrec import EmbeddingBagCollection, EmbeddingBagConfig
    from torchrec.distributed import sharding_plan
    from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
    from torchrec.distributed.shard import shard

    if device.type == "xpu":
        fbgemm_xpu_jit.enable_torchrec()
    if not dist.is_initialized():  # one rank sends nothing, so any backend will do
        dist.init_process_group(f"{device.type}:gloo", store=dist.HashStore(), rank=0, world_size=1)
    tables = [
        EmbeddingBagConfig(*shape, key, feature_names=[key])
        for shape, key in zip(lookup.shapes, keys, strict=True)
    ]
    bags = EmbeddingBagCollection(tables, device=torch.device("meta"))
    fused = {"optimizer": EmbOptimType.EXACT_ROWWISE_ADAGRAD, "learning_rate": 0.1}
    plan = sharding_plan.table_wise(0, compute_kernel="fused")
    return shard(bags, plan, device=device, sharder=EmbeddingBagCollectionSharder(fused))


def sparse_part(lookup: Lookup) -> Case:
    def arguments(device: str) -> Arguments:
        from torchrec import KeyedJaggedTensor
        from torchrec.modules.regroup import KTRegroupAsDict

        keys, inputs = [f"f{each}" for each in range(lookup.features)], lookup.inputs(device)
        bags = _sharded(lookup, keys, inputs["indices"].device)
        given, wanted = ([keys[i] for i in torch.randperm(len(keys))] for _ in range(2))
        lengths = inputs["offsets"].diff().int()
        features = KeyedJaggedTensor(given, inputs["indices"], lengths=lengths).sync()
        regroup = KTRegroupAsDict([wanted], ["all"])
        tables = bags._lookups[0]._emb_modules[0].emb_module
        return tables, inputs, lambda: regroup([bags(features).wait()])["all"]

    operator = "split_embedding_codegen_lookup_rowwise_adagrad_function_pt2"
    return ModelCase(
        operator, str(lookup), arguments, sums=True, cpu_agrees=False, kind="Sparse part", step=True
    )


CASES = [
    sparse_part(Lookup(26, batch, length, 128, "zipf", lengths=lengths))
    for batch in (512, 16384)
    for length, lengths in ((1, "fixed"), (10, "skewed"))
]
