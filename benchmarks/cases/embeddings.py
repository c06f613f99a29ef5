"""Embedding tables, through FBGEMM's modules. Each call includes their bounds check."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode
from torch import Tensor

from .. import tables
from ..inputs import Arguments, draw_ids, draw_lengths, offsets_of
from .case import Case, seeded_like, tensors_in
from .draw import Draw

_RATE = 0.1


@dataclass(frozen=True)
class Lookup:
    features: int
    batch: int
    length: int | tuple[int, ...]  # several take turns, as widths do
    width: int | tuple[int, ...]
    ids: str = "uniform"
    pooling: str = "SUM"
    rows: int = 1_000_000
    precision: str = "FP32"
    lengths: str = "fixed"
    weighted: bool = False
    variable: bool = False  # each feature has its own batch, on each of two ranks

    def __str__(self) -> str:
        length = f"{self.lengths} {self.length}".removeprefix("fixed ")
        extras = [f"{self.rows} rows"] * (self.rows != 1_000_000)
        extras += ["weighted"] * self.weighted + ["variable"] * self.variable
        sizes = f"T={self.features} B={self.batch} L={length} D={self.width}"
        return " ".join([sizes, self.ids, self.pooling, self.precision, *extras])

    @property
    def shapes(self) -> tables.Shapes:
        return [(self.rows, width) for width in self._of_features(self.width)]

    def _of_features(self, given: int | tuple[int, ...]) -> list[int]:
        values = given if isinstance(given, tuple) else (given,)
        return [values[each % len(values)] for each in range(self.features)]

    def _lengths(self, bags: list[int], device: str) -> Tensor:
        if isinstance(self.length, int):
            return draw_lengths(sum(bags), self.lengths, self.length, device)
        pairs = zip(bags, self._of_features(self.length), strict=True)
        return torch.cat([draw_lengths(count, self.lengths, mean, device) for count, mean in pairs])

    def inputs(self, device: str, dtype: torch.dtype = torch.int64) -> dict[str, Any]:
        sizes = torch.randint(1, self.batch, (self.features, 2))
        bags = sizes.sum(1).tolist() if self.variable else [self.batch] * self.features
        lengths = self._lengths(bags, device)
        counts = (int(each.sum()) for each in lengths.split(bags))
        zipf = self.ids == "zipf"
        ids = torch.cat([draw_ids(self.rows, count, device, zipf) for count in counts])
        inputs = {"indices": ids.to(dtype), "offsets": offsets_of(lengths).to(dtype)}
        if self.weighted:
            inputs["per_sample_weights"] = torch.rand(ids.shape, device=device, requires_grad=True)
        return inputs | (
            {"batch_size_per_feature_per_rank": sizes.tolist()} if self.variable else {}
        )


@dataclass(frozen=True)
class ModuleCase(Case):
    """Its first arguments are a module and that module's inputs."""

    kind: str = ""
    step: bool = False  # time the backward pass too

    @property
    def title(self) -> str:
        return self.kind

    def forward(self, arguments: Arguments) -> Callable[[], Any]:
        return functools.partial(arguments[0], **arguments[1])

    def prepared(self, arguments: Arguments) -> Callable[[], Any]:
        (module, inputs, *_), forward = arguments, self.forward(arguments)
        if not self.step:
            return forward
        grad = seeded_like(forward().detach())
        leaves = [*module.parameters(), *tensors_in(inputs)]

        def step() -> None:
            forward().backward(grad)
            for leaf in leaves:
                leaf.grad = None

        return step

    def result(self, arguments: Arguments, call: Callable[[], Any]) -> Any:
        """For a step, what the module gives after one from a fixed state."""
        (module, inputs, *_), forward = arguments, self.forward(arguments)
        if not self.step:
            return call()
        for name, tensor in module.state_dict(keep_vars=True).items():
            if name in ("weights", "weights_dev"):
                tensor.detach().fill_(0.01)
            elif name in ("momentum1_dev", "momentum2_dev"):
                tensor.fill_(1)  # from zero, Adagrad would make a full step of a rounding error
            elif name == "iter":
                tensor.zero_()
        getattr(module, "iter_cpu", torch.empty(0)).zero_()
        result = forward()
        result.backward(seeded_like(result.detach()))
        leaves = [*module.parameters(), *tensors_in(inputs)]
        grads = [each.grad.to_dense() for each in leaves if each.grad is not None]
        for leaf in leaves:
            leaf.grad = None
        return [forward().detach(), *grads]

    def least_bytes(self, arguments: Arguments, result: Any) -> int:
        """Ids, the result, and each row that is used. A step also reads and writes those."""
        module, inputs, *_ = arguments
        ids, offsets = inputs["indices"], inputs["offsets"]
        stored = module.split_embedding_weights()
        rows = [each[0] if isinstance(each, tuple) else each for each in stored]
        by_rank = inputs.get("batch_size_per_feature_per_rank", [[(len(offsets) - 1) // len(rows)]])
        bags = torch.tensor(by_rank).sum(1).expand(len(rows)).cumsum(0)
        own_ids = ids.tensor_split(offsets.cpu()[bags[:-1]].tolist())
        used = sum(len(a.unique()) * b[0].nbytes for a, b in zip(own_ids, rows, strict=True))
        once = ids.nbytes + offsets.nbytes + tensors_in(result)[0].nbytes + used
        return int(2 * once + used if self.step else once)


def training(lookup: Lookup, optimizer: str = "rowwise_adagrad", step: bool = True) -> Case:
    def arguments(device: str) -> Arguments:
        options = {
            "pooling_mode": PoolingMode[lookup.pooling],
            "weights_precision": SparseType[lookup.precision],
        }
        inputs = lookup.inputs(device)
        if optimizer == "dense":
            return tables.dense_tables(lookup.shapes, device, **options), inputs
        if optimizer == "none":
            own_ids = inputs["indices"].view(lookup.features, -1)
            inputs["total_unique_indices"] = sum(len(each.unique()) for each in own_ids)
        name = f"exact_{optimizer}" if optimizer.endswith(("adagrad", "sgd")) else optimizer
        options["optimizer"] = EmbOptimType[name.upper().replace("EXACT_LARS", "LARS")]
        return tables.training_tables(lookup.shapes, device, learning_rate=_RATE, **options), inputs

    operator = f"split_embedding_codegen_lookup_{optimizer}_function_pt2"
    if optimizer == "dense":
        operator = "dense_embedding_codegen_lookup_function"
    kind = f"TBE step {optimizer}" if step else "TBE forward"
    return ModuleCase(
        operator, str(lookup), arguments, sums=True, cpu_agrees=False, kind=kind, step=step
    )


def forward(lookup: Lookup) -> Case:
    return training(lookup, "sgd", step=False)


def inference(lookup: Lookup, precision: str = "INT4") -> Case:
    lookup = replace(lookup, precision=precision)

    def arguments(device: str) -> Arguments:
        types, pooling = [SparseType[precision]], PoolingMode[lookup.pooling]
        module = tables.inference_tables(lookup.shapes, types, device, pooling_mode=pooling)
        return module, lookup.inputs(device, torch.int32)

    operator = "int_nbit_split_embedding_codegen_lookup_function"
    return ModuleCase(
        operator, str(lookup), arguments, sums=True, cpu_agrees=False, kind="TBE inference"
    )


def _bounds_check(lookup: Lookup) -> Case:
    def arguments(device: str) -> Arguments:
        rows = torch.full((lookup.features,), lookup.rows, device=device)
        return rows, *lookup.inputs(device).values(), 1, rows.new_zeros(1)

    return Case("bounds_check_indices", str(lookup), arguments)


def _pruning(lookup: Lookup, kind: str) -> Case:
    def arguments(device: str) -> Arguments:
        kept = torch.randint(-lookup.rows, lookup.rows, (lookup.features * lookup.rows,))
        maps, starts = kept.clamp(min=-1).int(), torch.arange(lookup.features + 1) * lookup.rows
        if kind == "hashmap":
            old = torch.arange(lookup.rows, dtype=torch.int32).repeat(lookup.features)
            table = torch.full((len(old), 2), -1, dtype=torch.int32)
            torch.ops.fbgemm.pruned_hashmap_insert(old, maps, starts.int(), table, starts)
            maps = table
        return *lookup.inputs(device, torch.int32).values(), maps.to(device), starts.to(device)

    return Case(f"pruned_{kind}_lookup", str(lookup), arguments)


def _variable_batch(features: int, batch: int) -> Case:
    def arguments(device: str) -> Arguments:
        sizes = torch.randint(1, batch // 4, (features, 8))
        first_of_ranks = torch.nn.functional.pad(sizes.cumsum(1), (1, 0)).int()
        blocks, columns = offsets_of(sizes.T.flatten() * 64).long(), torch.arange(features + 1) * 64
        layout = offsets_of(sizes.sum(1)).int(), first_of_ranks, blocks, columns.int()
        limits = batch // 4, 32 - features.bit_length(), int(sizes.sum())
        return *(each.to(device) for each in layout), -1, False, *limits

    return Case("generate_vbe_metadata", f"T={features} B={batch} on 8 ranks", arguments)


_POOLED = [
    Lookup(26, 512, 1, 128),
    Lookup(26, 16384, 1, 128),
    Lookup(32, 4096, 20, 128),
    Lookup(32, 4096, 20, 128, "zipf"),
    Lookup(64, 4096, 20, 32, "zipf"),
]
_UNPOOLED = Lookup(4, 1024, 200, 256, "zipf", "NONE")
_SMALL, _LARGE = Lookup(4, 256, 5, 64, rows=10_000), Lookup(16, 8192, 20, 128, "zipf", rows=200_000)
_BOTH = _SMALL, _LARGE
_OTHER_OPTIMIZERS = "sgd adagrad adam partial_rowwise_adam lamb partial_rowwise_lamb lars_sgd"
_KINDS: list[dict[str, Any]] = [{"precision": "FP16"}, {"weighted": True}, {"variable": True}]
_VARIED = [
    Lookup(26, 8192, 10, 128, "zipf", lengths="skewed", rows=200_000),
    Lookup(100, 2048, 8, (16, 64, 100, 256), "zipf", "MEAN", 50_000, lengths="uniform"),
    Lookup(200, 4096, 3, 16, lengths="uniform", rows=100_000),
    Lookup(4, 2048, 10, 1024, "zipf", rows=100_000),
    Lookup(8, 16384, 10, 64, rows=3),
    Lookup(2, 64, 5000, 128, rows=200_000),
    Lookup(28, 8192, (1, 3, 1, 8, 1, 2, 100), 128, "zipf", rows=200_000),
]

SUITES = {
    "baseline": [
        *(make(lookup) for make in (forward, training) for lookup in [*_POOLED, _UNPOOLED]),
        *map(inference, _POOLED),
    ],
    "others": [
        training(_SMALL),
        *(
            training(lookup, optimizer)
            for optimizer in [*_OTHER_OPTIMIZERS.split(), "none", "dense"]
            for lookup in _BOTH
        ),
        *(
            make(replace(lookup, **kind))
            for make in (forward, training)
            for kind in _KINDS
            for lookup in _BOTH
        ),
        *(inference(lookup, "INT8") for lookup in _BOTH),
        *map(_bounds_check, _BOTH),
        *(_pruning(lookup, kind) for kind in ("array", "hashmap") for lookup in _BOTH),
        _variable_batch(26, 512),
        _variable_batch(200, 8192),
        Case(
            "get_infos_metadata",
            "T=26 B=512",
            lambda device: (torch.ones(1, device=device), 512, 26),
        ),
    ],
    "varied": [
        *(make(lookup) for make in (forward, training, inference) for lookup in _VARIED),
        *(inference(_LARGE, precision) for precision in ("FP32", "FP16", "FP8", "INT2")),
        inference(replace(_LARGE, weighted=True)),
        inference(replace(_UNPOOLED, rows=200_000)),
    ],
}


def drawn(draw: Draw) -> Iterator[Case]:
    def lookup(multiple: int = 4, **options: Any) -> Lookup:
        features, (lengths, mean) = draw.between(1, 100), draw.lengths(100)
        width, ids = draw.width(multiple), draw.choice(["uniform", "zipf"])
        rows = draw.between(10, min((1 << 28) // (features * width), 10_000_000))
        options = {"pooling": draw.choice(["SUM", "MEAN"]), "lengths": lengths} | options
        # Ten times these ids, and their result, must still fit.
        in_bag = 1 if options["pooling"] == "NONE" else mean
        most = min(1 << 29, width << 24, in_bag << 26)
        batch = max(draw.count(features * mean * width, most), 2)
        return Lookup(features, batch, mean, width, ids, rows=rows, **options)

    for options in {}, {"pooling": "NONE"}, *_KINDS:
        options = options | {"pooling": "SUM"} if "weighted" in options else options
        yield from (forward(lookup(**options)), training(lookup(**options)))
    yield from (training(lookup(), name) for name in [*_OTHER_OPTIMIZERS.split(), "dense"])
    yield training(lookup(lengths="fixed"), "none")
    for name in "FP32", "FP16", "FP8", "INT8", "INT4", "INT2":
        yield inference(lookup(max(SparseType[name].align_size(), 4)), name)
    yield from (_pruning(lookup(), kind) for kind in ("array", "hashmap"))
    yield _bounds_check(lookup())
    features = draw.between(1, 300)
    yield _variable_batch(features, max(draw.count(features, most=1 << 22), 8))
