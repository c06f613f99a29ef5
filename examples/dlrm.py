"""Trains TorchRec's DLRM on `xpu` with generated clicks. Run it alone, or under torchrun."""

import argparse
import logging
import os
import time
import warnings
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.distributed.optim import _apply_optimizer_in_backward
from torchmetrics.functional.classification import binary_auroc
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.datasets.utils import Batch
from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist
from torchrec.models.dlrm import DLRM, DLRMTrain
from torchrec.optim import RowWiseAdagrad
from torchrec.optim.optimizers import in_backward_optimizer_filter
from tqdm import trange

EMULATED = not torch.version.xpu
if EMULATED:
    os.environ["FBGEMM_XPU_JIT_EMULATE"] = "1"

import fbgemm_xpu_jit  # noqa: E402

FEATURES = ["user", "item", "query", "site"]
ROWS, WIDTH, DENSE = 10_000, 16, 8


def clicks(size: int, seed: int) -> Iterator[Batch]:
    """Each id has a hidden appeal. Those of a sample's ids add up to the log-odds of its click."""
    appeals = torch.randn(len(FEATURES), ROWS, generator=torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(seed)
    while True:
        lengths = torch.randint(1, 4, (len(FEATURES) * size,), generator=random)
        bags = torch.repeat_interleave(lengths)
        ids = (ROWS ** torch.rand(len(bags), generator=random)).long() - 1  # a few are popular
        odds = torch.zeros(size).index_add(0, bags % size, appeals[bags // size, ids])
        dense = torch.randn(size, DENSE, generator=random)
        labels = torch.bernoulli((odds + dense[:, 0]).sigmoid(), generator=random)
        yield Batch(dense, KeyedJaggedTensor(FEATURES, ids, lengths=lengths), labels)


def sharded_model(device: torch.device) -> DistributedModelParallel:
    tables = [EmbeddingBagConfig(ROWS, WIDTH, name, feature_names=[name]) for name in FEATURES]
    bags = EmbeddingBagCollection(tables, device=torch.device("meta"))  # sharding allocates them
    _apply_optimizer_in_backward(RowWiseAdagrad, bags.parameters(), {"lr": 0.1})
    model = DLRM(bags, DENSE, [32, WIDTH], [32, 1], dense_device=device)
    return DistributedModelParallel(DLRMTrain(model), device=device)


def train(device: torch.device, steps: int, size: int) -> None:
    model, rank = sharded_model(device), dist.get_rank()
    dense = dict(in_backward_optimizer_filter(model.named_parameters()))
    pipeline = TrainPipelineSparseDist(model, torch.optim.Adam(dense.values(), 0.01), device)
    batches = clicks(size, seed=1 + rank)
    pipeline.progress(batches)  # the first step compiles the kernels for the device

    started, recent = time.perf_counter(), []
    for step in (bar := trange(1, steps + 1, unit="step", disable=rank > 0 or None)):
        recent.append(pipeline.progress(batches))  # each batch is new, so these test the model
        if len(recent) >= steps / 5 or step == steps:
            losses, logits, labels = map(torch.hstack, zip(*recent, strict=True))
            loss, auc = losses.mean().item(), binary_auroc(logits.sigmoid(), labels.int()).item()
            rate = step * size * dist.get_world_size() / (time.perf_counter() - started)
            if rank == 0:
                bar.write(f"step {step}: loss {loss:.4f}, AUC {auc:.3f}, {rate:,.0f} samples/s")
            recent.clear()
    fbgemm_xpu_jit.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--batch-size", type=int, default=512, help="for each rank")
    options = parser.parse_args()

    logging.disable(logging.WARNING)  # TorchRec's advice on its own defaults
    warnings.filterwarnings("ignore", category=FutureWarning, module="torchrec")
    fbgemm_xpu_jit.enable_torchrec()
    device = torch.device("xpu", int(os.environ.get("LOCAL_RANK", 0)))
    torch.xpu.set_device(device)
    backend = "cpu:gloo,xpu:gloo" if EMULATED else "cpu:gloo,xpu:xccl"
    if dist.is_torchelastic_launched():
        dist.init_process_group(backend)
    else:
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    if dist.get_rank() == 0:
        name = "the emulator, on the CPU" if EMULATED else torch.xpu.get_device_name()
        print(f"Training a DLRM with {dist.get_world_size()} rank(s) on {name}.")
    torch.manual_seed(0)
    train(device, options.steps, options.batch_size)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
