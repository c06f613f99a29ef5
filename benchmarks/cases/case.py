"""One thing to time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ..inputs import Arguments


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def seeded_like(tensor: torch.Tensor) -> torch.Tensor:
    """A gradient that both sides can be given."""
    generator = torch.Generator().manual_seed(0)
    pattern = torch.randint(-6, 7, (100_003,), generator=generator).to(tensor)
    return pattern.repeat(tensor.numel() // len(pattern) + 1)[: tensor.numel()].view_as(tensor)


def suffix(dtype: torch.dtype, usual: torch.dtype) -> str:
    return "" if dtype == usual else f" {str(dtype).removeprefix('torch.')}"


@dataclass(frozen=True)
class Case:
    operator: str
    label: str
    arguments: Callable[[str], Arguments]  # takes the device
    backward: bool = False  # time the gradient instead
    sums: bool = False  # of floating-point numbers, which FBGEMM adds in another order
    unordered: bool = False  # FBGEMM's CUDA kernel shuffles all results but the first
    cpu_agrees: bool = True  # FBGEMM's CPU kernel gives the bits of its CUDA kernel
    ignored: slice | None = None  # columns that FBGEMM's CUDA kernel leaves uninitialised
    passes: int | None = None  # the least traffic, in sizes of the first result

    @property
    def title(self) -> str:
        return self.operator + " backward" * self.backward

    def prepared(self, arguments: Arguments) -> Callable[[], Any]:
        """The call to time. A gradient's graph holds the kernels that are registered now."""
        operator = getattr(torch.ops.fbgemm, self.operator)
        if not self.backward:
            return lambda: operator(*arguments)
        leaves = [
            each.requires_grad_() for each in tensors_in(arguments) if each.is_floating_point()
        ]
        results = [each for each in tensors_in(operator(*arguments)) if each.is_floating_point()]
        grads = list(map(seeded_like, results))
        return lambda: torch.autograd.grad(results, leaves, grads, retain_graph=True)

    def result(self, arguments: Arguments, call: Callable[[], Any]) -> Any:
        """What to compare with FBGEMM's."""
        return call()

    def agrees(self, result: Any, expected: Any) -> bool:
        for number, (ours, theirs) in enumerate(
            zip(tensors_in(result), tensors_in(expected), strict=True)
        ):
            theirs = theirs.to(ours.device)
            if self.operator == "FloatToBfloat16Quantized":
                theirs = theirs.view(ours.dtype)  # FBGEMM 1.6 calls its result float16
            if self.unordered and number > 0:
                ours, theirs = ours.flatten().sort().values, theirs.flatten().sort().values
            if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
                return False
            if self.ignored:
                theirs[..., self.ignored] = ours[..., self.ignored]
            if (self.sums or self.backward) and ours.is_floating_point():
                tolerance = 1e-3 if ours.element_size() >= 4 else 0.05
                if (ours - theirs).float().norm() > tolerance * theirs.float().norm():
                    return False
            elif not torch.equal(ours, theirs):
                return False
        return True

    def least_bytes(self, arguments: Arguments, result: Any) -> int:
        """Each input that is needed read once, and the result written once."""
        if self.passes:
            return self.passes * tensors_in(result)[0].nbytes
        tensors = tensors_in(arguments)
        if self.operator == "reorder_batched_ad_indices":
            tensors = tensors[1:2]  # the offsets are read once for each request, not for each ad
        return sum(tensor.nbytes for tensor in tensors + tensors_in(result))
