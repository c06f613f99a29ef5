"""Embedding lookups and fused optimizers in plain torch, in float64, and batches for them."""

import contextlib
import itertools
from dataclasses import dataclass

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode
from fbgemm_gpu.split_table_batched_embeddings_ops_training import WeightDecayMode

from benchmarks.tables import draw_ids

from .device import DEVICE, assert_same

SUM, MEAN, NONE = PoolingMode.SUM, PoolingMode.MEAN, PoolingMode.NONE


def assert_close(actual, expected, least_tolerance=None):
    tolerance = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}[actual.dtype]
    assert_same(actual.detach().double(), expected.detach(), max(tolerance, least_tolerance or 0))


@contextlib.contextmanager
def fbgemm_kernels():
    """Gives the device on which FBGEMM's own kernels then run."""
    if DEVICE != "cuda":
        yield "cpu"
        return
    from benchmarks import nvidia

    with nvidia.fbgemm_kernels():
        yield "cuda"


@dataclass
class Batch:
    ids: torch.Tensor
    offsets: torch.Tensor
    sizes: list  # each feature's batch on each rank
    weights: torch.Tensor | None = None
    variable: bool = False

    def arguments(self, device):
        weights = None if self.weights is None else self.weights.detach().float().to(device)
        return self.ids.to(device), self.offsets.to(device), weights

    @property
    def options(self):
        return {"batch_size_per_feature_per_rank": self.sizes} if self.variable else {}

    def features(self):
        """Each feature's offsets."""
        bounds = [0, *itertools.accumulate(map(sum, self.sizes))]
        return [self.offsets[a : b + 1].long() for a, b in itertools.pairwise(bounds)]


def make_batch(rows, sizes=5, longest=6, weighted=False, dtype=torch.int64, lengths=None):
    """`rows` has each feature's, and `sizes` is one batch size or each feature's by rank."""
    variable = not isinstance(sizes, int)
    sizes = sizes if variable else [[sizes]] * len(rows)
    bags = list(map(sum, sizes))
    lengths = torch.randint(longest + 1, (sum(bags),)) if lengths is None else lengths
    counts = [int(each.sum()) for each in lengths.split(bags)]
    ids = torch.cat([draw_ids(*each, "cpu", zipf=True) for each in zip(rows, counts, strict=True)])
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    weights = torch.randn(ids.shape).double().requires_grad_() if weighted else None
    return Batch(ids.to(dtype), offsets.to(dtype), sizes, weights, variable)


def look_up(tables, batch, pooling):
    """`tables` has each feature's. An id of -1 gives zeros."""
    results = []
    for table, offsets in zip(tables, batch.features(), strict=True):
        own = slice(int(offsets[0]), int(offsets[-1]))
        ids, lengths = batch.ids[own].long(), offsets.diff()
        rows = torch.where(ids[:, None] < 0, 0, table[ids.clamp(min=0)])
        if batch.weights is not None:
            rows = rows * batch.weights[own, None]
        if pooling != NONE:
            sums = rows.new_zeros(len(lengths), table.shape[1])
            rows = sums.index_add(0, torch.repeat_interleave(lengths), rows)
        results.append(rows / lengths.clamp(min=1)[:, None] if pooling == MEAN else rows)
    if not batch.variable:
        return torch.cat(results, dim=0 if pooling == NONE else 1)
    blocks = [rows.split(sizes) for rows, sizes in zip(results, batch.sizes, strict=True)]
    return torch.cat([block.flatten() for rank in zip(*blocks, strict=True) for block in rank])


def norm(rows):
    return rows.norm(dim=1, keepdim=True)


def mean_square(rows):
    return rows.square().mean(dim=1, keepdim=True)


@dataclass
class Optimizer:
    """The names are those of the module's options."""

    optimizer: EmbOptimType = EmbOptimType.EXACT_SGD
    learning_rate: float = 0.125
    eps: float = 0.01
    beta1: float = 0.75
    beta2: float = 0.875
    eta: float = 0.25
    momentum: float = 0.5
    weight_decay: float = 0.0625
    weight_decay_mode: WeightDecayMode = WeightDecayMode.NONE
    max_norm: float = 0.0
    gradient_clipping: bool = False
    max_gradient: float = 0.5

    def step(self, weight, grad, first, second, steps):
        """For the rows that were used. Gives the new weights and the two new states."""
        kind, rate, decay = self.optimizer.name, self.learning_rate, self.weight_decay
        if kind == "EXACT_SGD":
            return weight - rate * grad, first, second
        if kind == "EXACT_ADAGRAD":
            first = first + grad.square()
            return weight - rate * grad / (first.sqrt() + self.eps), first, second
        if kind == "EXACT_ROWWISE_ADAGRAD":
            return *self.rowwise_adagrad(weight, grad, first), second
        if kind == "LARS_SGD":
            ratio = norm(weight) / (norm(grad) + decay * norm(weight))
            first = self.momentum * first + rate * self.eta * ratio * (grad + decay * weight)
            return weight - first, first, second
        first = first.lerp(grad, 1 - self.beta1)
        second = second.lerp(mean_square(grad) if "PARTIAL" in kind else grad**2, 1 - self.beta2)
        spread = (second / (1 - self.beta2**steps)).sqrt() + self.eps
        direction = first / (1 - self.beta1**steps) / spread + decay * weight
        ratio = norm(weight) / norm(direction) if "LAMB" in kind else 1
        return weight - rate * ratio * direction, first, second

    def rowwise_adagrad(self, weight, grad, squares):
        mode = self.weight_decay_mode.name
        grad = grad + self.weight_decay * weight * (mode == "L2")
        squares = squares + mean_square(grad)
        weight = weight * (1 - self.learning_rate * self.weight_decay * ("DECOUPLE" in mode))
        weight = weight - self.learning_rate * grad / (squares.sqrt() + self.eps)
        return weight.renorm(2, 0, self.max_norm) if self.max_norm else weight, squares


def stored(module):
    """For each table, views of its weights and of the optimizer's state, as matrices."""
    weights = module.split_embedding_weights()
    stateful = getattr(module, "optimizer", EmbOptimType.NONE) != EmbOptimType.NONE
    states = module.split_optimizer_states() if stateful else []
    tables = itertools.zip_longest(weights, states, fillvalue=[])
    return [[each.detach().view(len(each), -1) for each in (a, *b)] for a, b in tables]
