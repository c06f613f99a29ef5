"""Sharded TorchRec models train on two ranks as the whole model does on the CPU, in plain torch."""

from dataclasses import dataclass

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist
from torchrec.distributed import sharding_plan as plans
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.fbgemm_qcomm_codec import (
    CommType,
    QCommsConfig,
    get_qcomm_codecs_registry,
)
from torchrec.distributed.planner import EmbeddingShardingPlanner
from torchrec.distributed.types import ShardingPlan
from torchrec.optim import CombinedOptimizer, KeyedOptimizerWrapper
from torchrec.optim.optimizers import in_backward_optimizer_filter

import fbgemm_xpu_jit

from .models import TABLES, new_batch, new_model, tables_of
from .ranks import RANKS, Ranks

pytestmark = pytest.mark.two_devices

STEPS = range(4)
SHARDINGS = {
    "table_wise": [plans.table_wise(1), plans.table_wise(0), plans.table_wise(1)],
    "row_wise": [plans.row_wise()] * 3,
    "column_wise": [plans.column_wise([0, 1]), plans.column_wise([1, 0])] * 2,
    "data_parallel": [plans.data_parallel()] * 3,
    "mixed": [plans.column_wise([0, 1]), plans.row_wise(), plans.data_parallel()],
}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    yield (both := Ranks(lambda: tmp_path_factory.mktemp("ranks")))
    both.stop()


def shards_of(state):
    """This rank's part of a state dict: each tensor's name, its slices of the whole, and itself."""
    for name, value in state.items():
        if not isinstance(value, ShardedTensor):
            yield name, (), value
            continue
        for shard in value.local_shards():
            spans = zip(shard.metadata.shard_offsets, shard.metadata.shard_sizes, strict=True)
            yield name, tuple(slice(start, start + size) for start, size in spans), shard.tensor


@dataclass
class Job:
    kind: str
    sharding: str
    dedup: bool = False
    precision: str = "FP32"  # of communication
    pipelined: bool = False
    device: str = "xpu"

    def batch(self, step, rank, compact=True):
        return new_batch(self.kind, RANKS * step + rank, compact)

    def optimizer(self):
        if self.kind == "variable":  # for which FBGEMM's module refuses Adagrad
            return torch.optim.SGD, {"lr": 0.5}
        return torch.optim.Adagrad, {"lr": 0.05, "eps": 0.01}

    def sharder(self, device):
        precision = CommType[self.precision]
        codecs = get_qcomm_codecs_registry(QCommsConfig(precision, precision), device=device)
        if self.kind == "sequences":
            return EmbeddingCollectionSharder(None, codecs, use_index_dedup=self.dedup)
        return EmbeddingBagCollectionSharder(None, codecs)

    def plan(self, model, sharder):
        if self.sharding == "default":
            return None
        if self.sharding == "planner":
            return EmbeddingShardingPlanner().collective_plan(model, [sharder], dist.group.WORLD)
        by_table = dict(zip(TABLES, SHARDINGS[self.sharding], strict=False))
        tables = model.get_submodule(path := tables_of(model))
        layout = by_table, sharder, RANKS, RANKS, self.device
        return ShardingPlan({path: plans.construct_module_sharding_plan(tables, *layout)})

    def start(self):
        """This rank's model, with the weights of the whole one, and its optimizer."""
        model, whole = new_model(self.kind), new_model(self.kind).state_dict()
        device = torch.empty(0, device=self.device).device
        tables, sharder = model.get_submodule(tables_of(model)), self.sharder(device)
        optimizer, settings = self.optimizer()
        _apply_optimizer_in_backward(optimizer, tables.parameters(), dict(settings))
        plan = self.plan(model, sharder)
        model = DistributedModelParallel(model, device=device, plan=plan, sharders=[sharder])
        for name, where, shard in shards_of(model.state_dict()):
            assert shard.device == device
            shard.copy_(whole[name][where])
        dense = KeyedOptimizerWrapper(
            dict(in_backward_optimizer_filter(model.named_parameters())),
            lambda parameters: optimizer(parameters, **settings),
        )
        return model, CombinedOptimizer([model.fused_optimizer, dense])

    def train(self, model, optimizer, steps):
        """Gives the losses."""
        batches = (self.batch(step, dist.get_rank()) for step in steps)
        if self.pipelined:
            pipeline = TrainPipelineSparseDist(model, optimizer, model.device)
            losses = [pipeline.progress(batches)[0].item() for _ in steps]
            assert pipeline._pipelined_modules and pipeline._data_dist_stream.device == model.device
            return losses
        losses = []
        for batch in batches:
            optimizer.zero_grad()
            loss, _ = model(batch.to(model.device))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    def run(self):
        model, optimizer = self.start()
        with torch.autograd.profiler.profile() as profile:
            losses = self.train(model, optimizer, STEPS)
        fbgemm_xpu_jit.check()
        shards = [(*place, shard.cpu()) for *place, shard in shards_of(model.state_dict())]
        return losses, shards, {event.name for event in profile.function_events}

    def reference(self, steps=STEPS):
        """Each rank's losses, and the weights after them."""
        model, losses = new_model(self.kind), []
        optimizer, settings = self.optimizer()
        optimizer = optimizer(model.parameters(), **settings)
        for step in steps:
            optimizer.zero_grad()
            own = [model(self.batch(step, rank, compact=False))[0] for rank in range(RANKS)]
            (sum(own) / RANKS).backward()
            optimizer.step()
            losses.append([each.item() for each in own])
        return torch.tensor(losses).T.tolist(), model.state_dict()

    def check(self, ranks, tolerance=1e-5):
        """Gives the operators that ran."""
        results, (losses, weights) = ranks(self.run), self.reference()
        gathered = {name: torch.full_like(each, torch.nan) for name, each in weights.items()}
        for (own_losses, shards, _), expected in zip(results, losses, strict=True):
            assert own_losses == pytest.approx(expected, abs=tolerance)
            for name, where, shard in shards:
                torch.testing.assert_close(shard, weights[name][where], rtol=0, atol=tolerance)
                gathered[name][where] = shard
        assert not any(each.isnan().any() for each in gathered.values())
        ran = {name.removeprefix("fbgemm::") for *_, names in results for name in names}
        # FBGEMM has no such operator, and ours has no kernel for the CPU.
        assert ("_embedding_update" in ran) == (self.device == "xpu")
        return ran


@pytest.mark.parametrize("sharding", ["default", "planner", *SHARDINGS])
@pytest.mark.parametrize("kind", ["mean", "sequences"])
def test_training(ranks, kind, sharding):
    ran = Job(kind, sharding).check(ranks)
    assert "block_bucketize_sparse_features" in ran or sharding != "row_wise"


@pytest.mark.parametrize("sharding", SHARDINGS)
@pytest.mark.parametrize("kind", ["weighted", "variable"])
def test_weighted_and_variable_batches(ranks, kind, sharding):
    assert ("generate_vbe_metadata" in Job(kind, sharding).check(ranks)) == (kind == "variable")


@pytest.mark.parametrize("sharding", ["table_wise", "row_wise", "column_wise"])
def test_index_dedup(ranks, sharding):
    assert "jagged_unique_indices" in Job("sequences", sharding, dedup=True).check(ranks)


@pytest.mark.parametrize(
    ("kind", "sharding", "precision", "operator"),
    [
        ("mean", "table_wise", "FP16", "aten::clamp"),
        ("mean", "row_wise", "FP16", "aten::clamp"),
        ("sequences", "row_wise", "FP16", "aten::clamp"),
        ("mean", "table_wise", "INT8", "FloatToFused8BitRowwiseQuantized"),
        ("sequences", "table_wise", "INT8", "FloatToFused8BitRowwiseQuantized"),
    ],
)
def test_quantized_communication(ranks, kind, sharding, precision, operator):
    assert operator in Job(kind, sharding, precision=precision).check(ranks, tolerance=5e-3)


@pytest.mark.parametrize("kind", ["mean", "sequences", "variable"])
def test_the_pipeline(ranks, kind):
    Job(kind, "mixed", pipelined=True).check(ranks)


def test_a_model_on_the_cpu_is_unharmed(ranks):
    Job("mean", "default", device="cpu").check(ranks)


def state_of(model, optimizer):
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def save_halfway(job, folder):
    job.train(*(started := job.start()), STEPS[:2])
    checkpoint.save(state_of(*started), checkpoint_id=folder)
    return job.train(*started, STEPS[2:])


def resume(job, folder):
    model, optimizer = job.start()
    checkpoint.load(state := state_of(model, optimizer), checkpoint_id=folder)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return job.train(model, optimizer, STEPS[2:])


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_checkpoint_resumes_in_any_sharding_and_loads_on_the_cpu(ranks, tmp_path):
    job = Job("mean", "row_wise")
    losses = ranks(save_halfway, job, tmp_path)
    assert ranks(resume, job, tmp_path) == losses
    for other in Job("mean", "column_wise"), Job("mean", "table_wise", device="cpu"):
        torch.testing.assert_close(ranks(resume, other, tmp_path), losses, rtol=0, atol=1e-5)

    checkpoint.load(whole := {"model": new_model("mean").state_dict()}, checkpoint_id=tmp_path)
    torch.testing.assert_close(whole["model"], job.reference(STEPS[:2])[1])
