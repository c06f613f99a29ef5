"""FBGEMM's training lookups. They unpack its arguments, and share one autograd function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fbgemm_xpu_jit import unsupported
from fbgemm_xpu_jit.declarations import Composition, composition

ops = torch.ops.fbgemm
Tensors = list[Tensor | None]

_OUTPUT_DTYPES = {0: torch.float32, 1: torch.float16, 5: torch.bfloat16}
_UNPOOLED = 2
_SAMPLE_WEIGHTS = 4  # among the tensors of a lookup
_SETTINGS = [
    "eps",
    "beta1",
    "beta2",
    "weight_decay",
    "max_norm",
    "eta",
    "momentum",
    "gwd_lower_bound",
]
_FIRST, _SECOND, _OF_ROWS, _LAST_STEPS = range(4)  # the kinds of state, as the kernel numbers them


class Lookup(NamedTuple):
    """The first arguments of the kernels' operators."""

    weights: Tensor
    tensors: Tensors
    total_width: int
    max_width: int
    pooling: int


class Plan(NamedTuple):
    """What the autograd function does, apart from the tensors that it differentiates."""

    lookup: Lookup
    result_dtype: int
    variable_size: int
    wanted: Tensor | None  # the features whose sample weights need a gradient
    backward: Callable[[Tensor, Lookup], Tensor | None]
    clip: float | None = None
    decayed: Tensor | None = None  # sample weights for the forward pass alone


def _expect(holds: object, message: str, value: object) -> None:
    if not holds:
        raise RuntimeError(f"fbgemm's embedding lookup: expected {message}, got {value}")


def _look_up(plan: Plan, given: Tensor | None) -> Tensor:
    weights, tensors, *sizes = plan.lookup
    starts, _, ids, offsets, sample_weights, first_bags, _ = tensors
    assert starts is not None and ids is not None and offsets is not None
    dtype = _OUTPUT_DTYPES.get(plan.result_dtype)
    _expect(dtype, "output_dtype to be 0 (FP32), 1 (FP16) or 5 (BF16)", plan.result_dtype)
    shape: Sequence[int]
    if plan.lookup.pooling == _UNPOOLED:
        _expect(sample_weights is None, "no indice_weights with pooling_mode NONE", "some")
        shape = ids.numel(), plan.lookup.max_width
    elif first_bags is None:
        shape = (offsets.numel() - 1) // max(starts.numel(), 1), plan.lookup.total_width
    else:
        shape = (plan.variable_size,)
    result = weights.new_empty(shape, dtype=dtype) if given is None else given.view(-1)
    if plan.decayed is not None:
        tensors = [*tensors[:_SAMPLE_WEIGHTS], plan.decayed, *tensors[_SAMPLE_WEIGHTS + 1 :]]
    ops._embedding_lookup.default(result, weights, tensors, *sizes)
    return result


class EmbeddingLookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: Plan, _trained: Tensor, _weights: Any, given: Any) -> Tensor:
        # Saved, so that the backward pass refuses ids that have changed, and frees them.
        ctx.save_for_backward(*plan.lookup.tensors)
        ctx.plan = plan._replace(lookup=plan.lookup._replace(tensors=[]), decayed=None)
        return _look_up(plan, given if given is None else given.data)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        plan = ctx.plan
        lookup = plan.lookup._replace(tensors=list(ctx.saved_tensors))
        clipped = grad if plan.clip is None else grad.clamp(-plan.clip, plan.clip)
        sample_grad = None
        if ctx.needs_input_grad[2]:  # first, while the weights are those that were looked up
            sample_grad = ops._embedding_sample_weight_gradient.default(
                clipped, *lookup, plan.wanted
            )
        return (
            None,
            plan.backward(clipped, lookup),
            sample_grad,
            grad if ctx.needs_input_grad[3] else None,
        )


def _run(plan: Plan, trained: Tensor, given: Tensor | None = None) -> Tensor:
    if not torch.is_grad_enabled():
        return _look_up(plan, given)
    result: Tensor = EmbeddingLookup.apply(
        plan, trained, plan.lookup.tensors[_SAMPLE_WEIGHTS], given
    )
    return result


def _variable_batch(
    columns: Tensor,
    offsets: Tensor,
    first_bags: Tensor | None,
    block_places: Any,
    first_of_ranks: Any,
    given_places: Tensor | None = None,
) -> Tensors:
    """The last two tensors of a lookup."""
    if first_bags is None:
        return [None, None]
    # A module that was built on the CPU and then moved still makes these there.
    first_bags, *others = (
        each.to(columns.device, non_blocking=True)
        for each in (first_bags, first_of_ranks, block_places)
    )
    places, _ = ops.generate_vbe_metadata(
        first_bags, *others, columns, -1, False, -1, 32, offsets.numel() - 1, given_places
    )
    return [first_bags, places]


def _on_device(name: str, split: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The values and offsets of a tensor that FBGEMM divides between device and managed memory."""
    if len(split) == 3:  # as a module for the CPU lists them
        return split[0], split[2]
    if split[1].numel():
        raise NotImplementedError(f"{name}: {unsupported.MANAGED_MEMORY}")
    return split[0], split[3]


def _dense_gradient(first_rows: Tensor, row_bits: int, grad: Tensor, lookup: Lookup) -> Tensor:
    """A step of SGD with a rate of -1, on tables of zeros."""
    sums = lookup.weights.new_zeros(lookup.weights.shape)
    rate = torch.full((), -1.0, dtype=torch.float32, device="cpu")
    step = "sgd", [], [], [], rate, [0.0] * len(_SETTINGS), 0, 0, None
    ops._embedding_update.default(grad, sums, *lookup[1:], first_rows, row_bits, *step)
    return sums


def _sparse_gradient(
    first_rows: Tensor, row_bits: int, distinct: int, grad: Tensor, lookup: Lookup
) -> Tensor:
    weights = lookup.weights
    rows, sums = first_rows.new_zeros(1, distinct), weights.new_zeros(distinct, lookup.max_width)
    ops._embedding_sparse_gradient.default(grad, *lookup, first_rows, row_bits, rows, sums)
    return torch.sparse_coo_tensor(rows, sums, weights.shape, check_invariants=False)


def _update(
    first_rows: Tensor,
    row_bits: int,
    step: tuple[Any, ...],
    stochastic: bool,
    grad: Tensor,
    lookup: Lookup,
) -> None:
    seed = None
    if stochastic and lookup.weights.dtype == torch.float16:
        seed = torch.randint(2**31 - 1, (1,), dtype=torch.int32, device=grad.device)
    ops._embedding_update.default(grad, *lookup, first_rows, row_bits, *step, seed)


class Optimizer(NamedTuple):
    name: str
    arguments: str  # its own, in FBGEMM's schema
    floats: str = ""  # what `optim_float` holds
    states: tuple[int, ...] = ()  # the kinds of momentum1 and momentum2


def _fused_lookup(optimizer: Optimizer) -> Composition:
    own_names = [each.split()[-1].partition("=")[0] for each in optimizer.arguments.split(",")]
    names = [*own_names, "max_B", "max_B_feature_rank", "vbe_output_size", "vbe_output"]
    floats = optimizer.floats.split()

    def look_up(
        placeholder: Tensor, split: list[Tensor], columns: Tensor, total_width: int, max_width: int,
        first_rows: Tensor, row_bits: int, ids: Tensor, offsets: Tensor, pooling: int,
        sample_weights: Tensor | None, wanted: Tensor | None, result_dtype: int,
        aux_tensor: Tensors, aux_int: list[int], aux_float: list[float], aux_bool: list[bool],
        *others: Any,
    ) -> Tensor:  # fmt: skip
        own = dict(zip(names, others, strict=False))
        first_bags, block_places, first_of_ranks, _, _, last_steps, given_places = aux_tensor[:7]
        global_decay, clipping, stochastic = aux_bool[3:6]
        _expect(row_bits < 32, "fewer than 2^31 rows in all tables", f"{row_bits} bits")
        weights, starts = _on_device("weights", split)
        batch = _variable_batch(
            columns, offsets, first_bags, block_places, first_of_ranks, given_places
        )
        tensors = [starts, columns, ids, offsets, sample_weights, *batch]
        lookup = Lookup(weights, tensors, total_width, max_width, pooling)
        common = lookup, result_dtype, own.get("vbe_output_size", -1), wanted
        clip = aux_float[1] if clipping else None
        if optimizer.name == "none":
            backward = partial(
                _sparse_gradient, first_rows, row_bits, own.get("total_unique_indices", 0)
            )
            return _run(Plan(*common, backward, clip), weights, own.get("vbe_output"))

        momenta = zip(optimizer.states, ("momentum1", "momentum2"), strict=False)
        states = {kind: _on_device(name, own[name]) for kind, name in momenta}
        if own.get("optim_bool", [False])[0]:  # each row counts its steps
            states[_OF_ROWS] = _on_device("row_counter", own["optim_tensor"][1:])
        given = dict(
            zip(floats, own.get("optim_float", ()), strict=True), gwd_lower_bound=aux_float[0]
        )
        settings = [given.get(name, 0.0) for name in _SETTINGS]
        rate = own["learning_rate_tensor"].clone()  # it may change before the backward pass
        decayed = None
        if global_decay and given.get("weight_decay", 0) > 0:
            states[_LAST_STEPS] = last_steps, first_rows
            decayed = ops._embedding_decayed_weights(
                *lookup, first_rows, last_steps, rate, settings, aux_int[0]
            )
        decay_mode = own.get("optim_int", [0])[0]
        listed = [each[0] for each in states.values()], [each[1] for each in states.values()]
        step = optimizer.name, *listed, list(states), rate, settings, decay_mode, aux_int[0]
        backward = partial(_update, first_rows, row_bits, step, stochastic)
        return _run(Plan(*common, backward, clip, decayed), placeholder, own.get("vbe_output"))

    return Composition(
        look_up,
        f"split_embedding_codegen_lookup_{optimizer.name}_function_pt2("
        "Tensor placeholder_autograd_tensor, Tensor[](a!) weights, Tensor D_offsets, "
        "SymInt total_D, SymInt max_D, Tensor hash_size_cumsum, int total_hash_size_bits, "
        "Tensor indices, Tensor offsets, int pooling_mode, Tensor? indice_weights, "
        "Tensor? feature_requires_grad, int output_dtype, Tensor?[](e!) aux_tensor, "
        f"int[] aux_int, float[] aux_float, bool[] aux_bool, {optimizer.arguments}, "
        "SymInt max_B=-1, SymInt max_B_feature_rank=-1, SymInt vbe_output_size=-1, "
        "Tensor? vbe_output=None) -> Tensor",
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
    first_bags: Tensor | None = None, block_places: Tensor | None = None,
    first_of_ranks: Tensor | None = None, _max_batch: int = -1, _max_block: int = -1,
    variable_size: int = -1, _mixed: bool = True,
) -> Tensor:  # fmt: skip
    batch = _variable_batch(columns, offsets, first_bags, block_places, first_of_ranks)
    tensors = [starts, columns, ids, offsets, sample_weights, *batch]
    lookup = Lookup(weights, tensors, total_width, max_width, pooling)
    backward = partial(_dense_gradient, first_rows, row_bits)
    return _run(Plan(lookup, result_dtype, variable_size, wanted, backward), weights)
