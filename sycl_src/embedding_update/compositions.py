"""FBGEMM's training lookups. They unpack its arguments, and share one autograd function.

The forward pass of a small batch takes as long as this code does, so it leaves all it can to the
backward pass, and keeps its arguments in plain tuples.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fbgemm_xpu_jit.dispatch import unsupported
from fbgemm_xpu_jit.dispatch.autograd import once
from fbgemm_xpu_jit.dispatch.declarations import Composition, composition

ops = torch.ops.fbgemm

# weights_offsets, D_offsets, indices, offsets, indice_weights, B_offsets, and each bag's place.
Tensors = list[Any]
# The weights, those tensors, total_D, max_D and pooling_mode: what each kernel's operator takes.
Lookup = tuple[Tensor, Tensors, int, int, int]
Backward = Callable[[Tensor, Lookup], Tensor | None]

_BATCH, _SAMPLE_WEIGHTS = 2, 4  # places among those tensors
_SETTINGS = ["eps", "beta1", "beta2", "weight_decay", "max_norm", "eta", "momentum", "least_decay"]
_FIRST, _SECOND, _OF_ROWS, _LAST_STEPS = range(4)  # the kinds of state, as the kernel numbers them


class EmbeddingLookup(torch.autograd.Function):
    """Makes a result that has been looked up depend on what trains with it."""

    @staticmethod
    def forward(ctx: Any, call: Any, _trained: Tensor, _sample_weights: Any, _given: Any) -> Any:
        result, lookup, plan = call
        # Saved, so that the backward pass refuses ids that have changed, and frees them.
        ctx.save_for_backward(*lookup[1][_BATCH:])
        ctx.plan = lookup[0], lookup[1][:_BATCH], lookup[2:], *plan
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        weights, layout, sizes, backward, wanted, clip = ctx.plan
        lookup = weights, [*layout, *ctx.saved_tensors], *sizes
        _, _, has_sample_weights, has_given = ctx.needs_input_grad

        def gradients(_: object) -> Any:
            clipped = grad if clip is None else grad.clamp(-clip, clip)
            of_samples = None
            if has_sample_weights:  # first, while the tables are those that were looked up
                of_samples = ops._embedding_sample_weight_gradient.default(clipped, *lookup, wanted)
            return backward(clipped, lookup), of_samples

        depends_on = [grad, weights, lookup[1][_SAMPLE_WEIGHTS]]
        return None, *once(gradients)(depends_on), grad if has_given else None


# `Function.apply` spends a third of its time on functorch, which this function does not support.
_attach: Any = super(torch.autograd.Function, EmbeddingLookup).apply


def _look_up(lookup: Lookup, result_type: int, size: int, scales: Tensor | None = None) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return ops._embedding_lookup.default(*lookup, result_type, size, scales)


def _add_variable_batch(
    tensors: Tensors, first_bags: Tensor, blocks: Tensor, first_of_ranks: Tensor, given: Any = None
) -> None:
    _, columns, _, offsets, *_ = tensors
    # A module that was built on the CPU and then moved still makes these there.
    layout = [each.to(columns.device) for each in (first_bags, first_of_ranks, blocks)]
    bags = offsets.numel() - 1
    places, _ = ops.generate_vbe_metadata.default(*layout, columns, -1, False, -1, 32, bags, given)
    tensors[-2:] = layout[0], places


def _on_device(name: str, split: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The values and offsets of a tensor that FBGEMM divides between device and managed memory."""
    if len(split) == 3:  # as a module for the CPU lists them
        return split[0], split[2]
    if split[1].numel():
        raise NotImplementedError(f"{name}: {unsupported.MANAGED_MEMORY}")
    return split[0], split[3]


def _dense_gradient(rows: tuple[Tensor, int], grad: Tensor, lookup: Lookup) -> Tensor:
    """A step of SGD with a rate of -1, on tables of zeros."""
    sums = lookup[0].new_zeros(lookup[0].shape)
    rate = torch.full((), -1.0, dtype=torch.float32, device="cpu")
    step: Any = "sgd", [], [], [], rate, [0.0] * len(_SETTINGS), 0, 0, None
    ops._embedding_update.default(grad, sums, *lookup[1:], *rows, *step)
    return sums


def _sparse_gradient(
    rows: tuple[Tensor, int], distinct: int, grad: Tensor, lookup: Lookup
) -> Tensor:
    weights, _, _, width, _ = lookup
    used, sums = rows[0].new_zeros(1, distinct), weights.new_zeros(distinct, width)
    ops._embedding_sparse_gradient.default(grad, *lookup, *rows, used, sums)
    return torch.sparse_coo_tensor(used, sums, weights.shape, check_invariants=False)


class Optimizer(NamedTuple):
    name: str
    arguments: str  # its own, in FBGEMM's schema
    floats: str = ""  # what `optim_float` holds
    states: tuple[int, ...] = ()  # the kinds of momentum1 and momentum2

    def settings(self, named: dict[str, Any]) -> list[float]:
        given = dict(zip(self.floats.split(), named.get("optim_float", ()), strict=True))
        given["least_decay"] = named["aux_float"][0]
        return [given.get(name, 0.0) for name in _SETTINGS]

    def update(
        self, rows: tuple[Tensor, int], named: dict[str, Any], grad: Tensor, lookup: Lookup
    ) -> None:
        momenta = zip(self.states, ("momentum1", "momentum2"), strict=False)
        states = {kind: _on_device(name, named[name]) for kind, name in momenta}
        if named.get("optim_bool", [False])[0]:  # each row counts its steps
            states[_OF_ROWS] = _on_device("row_counter", named["optim_tensor"][1:])
        if "last_steps" in named:
            states[_LAST_STEPS] = named["last_steps"], rows[0]
        seed, stochastic = None, named["aux_bool"][5]
        if stochastic and lookup[0].dtype == torch.float16:
            seed = torch.randint(2**31 - 1, (1,), dtype=torch.int32, device=grad.device)
        values, starts = ([each[i] for each in states.values()] for i in range(2))
        decay_mode, iteration = named.get("optim_int", [0])[0], named["aux_int"][0]
        step = named["learning_rate_tensor"], self.settings(named), decay_mode, iteration, seed
        ops._embedding_update.default(
            grad, *lookup, *rows, self.name, values, starts, [*states], *step
        )


def _fused_lookup(optimizer: Optimizer) -> Composition:
    arguments = (
        f"int[] aux_int, float[] aux_float, bool[] aux_bool, {optimizer.arguments}, "
        "SymInt max_B=-1, SymInt max_B_feature_rank=-1, SymInt vbe_output_size=-1, "
        "Tensor? vbe_output=None"
    )
    names = [each.split()[-1].partition("=")[0] for each in arguments.split(",")]

    def look_up(
        trained: Tensor, split: list[Tensor], columns: Tensor, width: int, widest: int,
        first_rows: Tensor, row_bits: int, ids: Tensor, offsets: Tensor, pooling: int,
        sample_weights: Tensor | None, wanted: Tensor | None, result_type: int,
        aux_tensor: Tensors, *others: Any,
    ) -> Any:  # fmt: skip
        named, rows = dict(zip(names, others, strict=False)), (first_rows, row_bits)
        if row_bits > 31:
            raise NotImplementedError("On xpu, a module's tables must have under 2^31 rows in all.")
        weights, starts = _on_device("weights", split)
        tensors = [starts, columns, ids, offsets, sample_weights, None, None]
        if aux_tensor[0] is not None:
            _add_variable_batch(tensors, *aux_tensor[:3], *aux_tensor[6:7])
        lookup = weights, tensors, width, widest, pooling

        backward: Backward
        if optimizer.name == "none":
            backward = partial(_sparse_gradient, rows, named.get("total_unique_indices", 0))
            trained = weights
        else:
            backward = partial(optimizer.update, rows, named)
            # A schedule may change it before the backward pass.
            rate = named["learning_rate_tensor"] = named["learning_rate_tensor"].clone()
        scales, (global_decay, clipping) = None, named["aux_bool"][3:5]
        if global_decay:
            last_steps = named["last_steps"] = aux_tensor[5]
            step = first_rows, last_steps, rate, optimizer.settings(named), named["aux_int"][0]
            with torch.no_grad():
                scales = ops._embedding_decayed_weights(*lookup, *step)

        if (given := named.get("vbe_output")) is None:
            result = _look_up(lookup, result_type, named.get("vbe_output_size", -1), scales)
        else:
            with torch.no_grad():
                ops._embedding_lookup_into(result := given.data, *lookup, scales)
        if not torch.is_grad_enabled():
            return result
        plan = backward, wanted, named["aux_float"][1] if clipping else None
        return _attach((result, lookup, plan), trained, sample_weights, given)

    return Composition(
        look_up,
        f"split_embedding_codegen_lookup_{optimizer.name}_function_pt2("
        "Tensor placeholder_autograd_tensor, Tensor[](a!) weights, Tensor D_offsets, "
        "SymInt total_D, SymInt max_D, Tensor hash_size_cumsum, int total_hash_size_bits, "
        "Tensor indices, Tensor offsets, int pooling_mode, Tensor? indice_weights, "
        "Tensor? feature_requires_grad, int output_dtype, Tensor?[](e!) aux_tensor, "
        f"{arguments}) -> Tensor",
        own_autograd=True,
    )


_RATE = "Tensor learning_rate_tensor"
_ONE_STATE = f"Tensor[](g!) momentum1, {_RATE}"
_TWO_STATES = f"Tensor[](g!) momentum1, Tensor[](j!) momentum2, {_RATE}"
_FLOATS, _MOMENTS = "float[] optim_float", "eps beta1 beta2 weight_decay"

sgd, adagrad, rowwise_adagrad, adam, partial_adam, lamb, partial_lamb, lars, none = map(
    _fused_lookup,
    [
        Optimizer("sgd", _RATE),
        Optimizer("adagrad", f"{_ONE_STATE}, {_FLOATS}", "eps", (_FIRST,)),
        Optimizer(
            "rowwise_adagrad",
            f"{_ONE_STATE}, int[] optim_int, {_FLOATS}",
            "eps weight_decay max_norm",
            (_OF_ROWS,),
        ),
        Optimizer(
            "adam",
            f"{_TWO_STATES}, Tensor?[] optim_tensor, {_FLOATS}, bool[] optim_bool",
            _MOMENTS,
            (_FIRST, _SECOND),
        ),
        Optimizer(
            "partial_rowwise_adam", f"{_TWO_STATES}, {_FLOATS}", _MOMENTS, (_FIRST, _OF_ROWS)
        ),
        Optimizer("lamb", f"{_TWO_STATES}, {_FLOATS}", _MOMENTS, (_FIRST, _SECOND)),
        Optimizer(
            "partial_rowwise_lamb", f"{_TWO_STATES}, {_FLOATS}", _MOMENTS, (_FIRST, _OF_ROWS)
        ),
        Optimizer("lars_sgd", f"{_ONE_STATE}, {_FLOATS}", "eta momentum weight_decay", (_FIRST,)),
        Optimizer("none", "int[] optim_int, SymInt total_unique_indices=0"),
    ],
)


@composition(
    "(Tensor dev_weights, Tensor weights_offsets, Tensor D_offsets, SymInt total_D, SymInt max_D, "
    "Tensor hash_size_cumsum, int total_hash_size_bits, Tensor indices, Tensor offsets, "
    "int pooling_mode, Tensor? indice_weights, Tensor? feature_requires_grad, int output_dtype=0, "
    "Tensor? B_offsets=None, Tensor? vbe_output_offsets_feature_rank=None, "
    "Tensor? vbe_B_offsets_rank_per_feature=None, SymInt max_B=-1, SymInt max_B_feature_rank=-1, "
    "SymInt vbe_output_size=-1, bool mixed_D=True) -> Tensor",
    own_autograd=True,
)
def dense_embedding_codegen_lookup_function(
    weights: Tensor, starts: Tensor, columns: Tensor, total_width: int, max_width: int,
    first_rows: Tensor, row_bits: int, ids: Tensor, offsets: Tensor, pooling: int,
    sample_weights: Tensor | None, wanted: Tensor | None, result_dtype: int = 0,
    first_bags: Tensor | None = None, block_places: Any = None,
    first_of_ranks: Any = None, _max_batch: int = -1, _max_block: int = -1,
    variable_size: int = -1, _mixed: bool = True,
) -> Any:  # fmt: skip
    tensors = [starts, columns, ids, offsets, sample_weights, None, None]
    if first_bags is not None:
        _add_variable_batch(tensors, first_bags, block_places, first_of_ranks)
    lookup = weights, tensors, total_width, max_width, pooling
    plan = partial(_dense_gradient, (first_rows, row_bits)), wanted, None
    result = _look_up(lookup, result_dtype, variable_size)
    return _attach((result, lookup, plan), weights, sample_weights, None)
