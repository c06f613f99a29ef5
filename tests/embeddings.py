"""Embedding lookups in plain torch, in float64, and batches for them."""

import itertools
import re
from dataclasses import dataclass

import torch

from benchmarks.inputs import draw_ids

from .device import assert_same

SUM, MEAN, NONE = range(3)


def assert_close(actual, expected, least_tolerance=None):
    tolerance = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}[actual.dtype]
    assert_same(actual.detach().double(), expected.detach(), max(tolerance, least_tolerance or 0))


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


def decoded(codes, header, kind, exponent_bits=4, exponent_bias=7):
    """A quantized table's values. `kind` is the name of its SparseType."""
    bits, codes = int(re.search(r"\d+", kind)[0]), codes.cpu().contiguous()
    if bits > 8:
        return codes.view(torch.float32 if bits == 32 else torch.float16).double()
    if kind == "FP8":
        places = 7 - exponent_bits
        exponent, fraction = ((codes & 127) >> places).double(), codes % 2**places / 2**places
        power = 2 ** (exponent.clamp(min=1) - exponent_bias)
        return (fraction + (exponent > 0)) * power * (1 - 2 * (codes >> 7).double())
    numbers = (codes[..., None] >> torch.arange(0, 8, bits)) % 2**bits
    scale, bias = header.cpu().contiguous().view(torch.float16).double().T[..., None]
    return numbers.flatten(1) * scale + bias
