"""Turns a family's gradient formula into an autograd kernel.

A formula gets `forward`, a function that runs the operator, and then the operator's arguments. It
returns `result, backward, saved`. `backward(grads, *saved)` gets a gradient for each floating-point
tensor among the results, and returns one for each such tensor among the arguments.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

Forward = Callable[[], Any]
Backward = Callable[..., Sequence[Tensor]]
Formula = tuple[Any, Backward, Sequence[Tensor]]


class _WithoutDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Sequence[Tensor]], *_: Tensor) -> Any:
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise NotImplementedError("fbgemm_xpu_jit: this operator has no second derivative")


def once(backward: Backward) -> Backward:
    """For a `backward` that cannot be differentiated, which torch would only warn of."""

    def guarded(grads: list[Tensor], *saved: Tensor) -> Any:
        if not torch.is_grad_enabled():
            return backward(grads, *saved)
        apply: Any = _WithoutDerivative.apply
        return apply(lambda: backward(grads, *saved), *grads)

    return guarded


def kernel(operator: Any, formula: Callable[..., Formula]) -> Callable[..., Any]:
    """`torch.library.register_autograd` would replace the formulas of all devices."""
    below_autograd = torch._C._after_autograd_keyset

    def run(keys: Any, *arguments: Any) -> Any:
        return operator.redispatch(keys & below_autograd, *arguments)

    def forward(ctx: Any, call: tuple[Any, ...], *_: Tensor) -> Any:
        result, ctx.formula, saved = formula(lambda: run(*call), *call[1:])
        ctx.save_for_backward(*saved)
        results = (result,) if isinstance(result, Tensor) else tuple(result)
        ctx.floating = [
            (i, each.shape, each.dtype, each.device)
            for i, each in enumerate(results)
            if _is_floating(each)
        ]
        ctx.set_materialize_grads(False)  # it would also fill a tensor for each integer result
        return result if isinstance(result, Tensor) else results

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        given = [
            torch.zeros(shape, dtype=dtype, device=device) if grads[i] is None else grads[i]
            for i, shape, dtype, device in ctx.floating
        ]
        return None, *ctx.formula(given, *ctx.saved_tensors)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(operator.__name__.partition(".")[0], (torch.autograd.Function,), methods)

    def differentiate(keys: Any, *arguments: Any) -> Any:
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            return function.apply((keys, *arguments), *filter(_is_floating, _flat(arguments)))
        return run(keys, *arguments)

    return differentiate


def _is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _flat(arguments: Iterable[Any]) -> list[Any]:
    return [each for value in arguments for each in (value if type(value) is list else (value,))]
