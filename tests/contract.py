"""The tests that every operator must pass. A family lists its examples in a `Contract` subclass."""

import importlib
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map, tree_map_only

import fbgemm_xpu_jit
from benchmarks.cases.case import tensors_in

from .device import DEVICE, assert_same, busy, moved, run


@dataclass
class Example:
    name: str
    # Makes valid CPU arguments of about the given size; 0 asks for empty ones.
    make: Callable[[int], tuple]
    # The arguments whose values are indices or offsets.
    positions: str
    variant: str = ""
    # Gives the result on the CPU. Without one, FBGEMM's CPU kernel does.
    reference: Callable | None = None
    # The result's size depends on data, and is not among the arguments.
    waits: bool = False
    # Whether the floating-point arguments have gradients.
    differentiable: bool = False
    # It only calls other operators, which check its arguments under their own names.
    forwards: bool = False
    # Tensor arguments that it does not look at.
    ignored: str = ""
    cpu_agrees: bool = True
    tolerance: float = 0
    too_many: int = 2**31  # elements in an argument
    unlimited: str = ""  # the argument that may have more

    def __str__(self):
        return f"{self.name}-{self.variant}".rstrip("-")

    @property
    def operator(self):
        return getattr(torch.ops.fbgemm, self.name).default

    @cached_property
    def arguments(self):
        with torch.random.fork_rng([]), torch.inference_mode(False):  # whichever test is first
            torch.manual_seed(0)
            return self.make(40)

    @cached_property
    def expected(self):
        return (self.reference or self.operator)(*self.arguments)

    def verify(self, result):
        assert_same(result, self.expected, self.tolerance)

    def verify_gradients(self, function):
        assert_same_gradients(function, self.reference, self.arguments, self.tolerance)

    def tensors(self):
        """By argument, those that go to the device. A list is represented by its last tensor."""
        names = (argument.name for argument in self.operator._schema.arguments)
        found = zip(names, map(tensors_in, self.arguments), strict=False)
        return {
            name: each[-1]
            for name, each in found
            if each and not hasattr(each[-1], "stays_on_host") and name not in self.ignored.split()
        }

    def replacing(self, name, tensor):
        """The arguments on the device, with `tensor` as it is in the place of one."""
        replaced = self.tensors()[name]
        return tree_map(lambda each: tensor if each is replaced else moved(each), self.arguments)

    def with_gradients(self, device=DEVICE):
        arguments = moved(self.arguments, device)
        return requiring_gradients(arguments) if self.differentiable else arguments


def requiring_gradients(arguments):
    def copy(tensor):
        return tensor.detach().requires_grad_() if tensor.is_floating_point() else tensor

    return tree_map_only(torch.Tensor, copy, arguments)


def gradients(function, arguments):
    """Those of the floating-point arguments, for whole numbers, whose sums are exact."""
    results = [each for each in tensors_in(function(*arguments)) if each.is_floating_point()]
    grads = [(torch.arange(each.numel()) % 7).view(each.shape).to(each) for each in results]
    return torch.autograd.grad(
        results, [each for each in tensors_in(arguments) if each.requires_grad], grads
    )


def assert_same_gradients(function, reference, arguments, tolerance=0):
    expected = gradients(reference, requiring_gradients(arguments))
    assert_same(gradients(function, requiring_gradients(moved(arguments))), expected, tolerance)


def strided(tensor):
    return torch.stack([tensor, torch.full_like(tensor, -1)], dim=-1)[..., 0]


def unaligned(tensor):
    return torch.cat([tensor.new_full((1,), -1), tensor.flatten()])[1:].view_as(tensor)


def spoiled_copies(tensor):
    """Copies with one value that no tensor of the example could hold a place for."""
    limits = torch.iinfo(tensor.dtype)
    for index in 0, 1, tensor.numel() // 2, -2, -1:
        wraps_to_good = (
            [int(tensor.flatten()[index]) + 2**32] if tensor.dtype == torch.int64 else []
        )
        for value in -1, 10**7, limits.max, limits.min, *wraps_to_good:
            copy = tensor.clone()
            copy.view(-1)[index] = value
            yield copy


def assert_reported_or_unused(name, calls, verify):
    """Each call has a bad value. At least one must be noticed."""
    reported = 0
    for call in calls:
        try:
            result = call()
            fbgemm_xpu_jit.check()
        except RuntimeError as fault:
            assert str(fault).startswith(f"fbgemm::{name}: ")
            reported += 1
        else:
            verify(result)
    assert reported


def on_fbgemm_cpu(example):
    keys = (
        "CPU",
        "AutogradCPU",
        "Autograd",
        "CompositeImplicitAutograd",
        "CompositeExplicitAutograd",
    )
    return (
        example.reference
        and example.cpu_agrees
        and any(
            torch._C._dispatch_has_kernel_for_dispatch_key(example.operator.name(), key)
            for key in keys
        )
    )


def all_examples():
    for path in Path(__file__).parent.glob("test_*.py"):
        if "(Contract):" in path.read_text():
            importlib.import_module(f"tests.{path.stem}")
    return [example for family in Contract.__subclasses__() for example in family.examples]


checks_arguments = pytest.mark.only.with_args(lambda example: not example.forwards)


class Contract:
    examples = ()

    @pytest.mark.only.with_args(on_fbgemm_cpu)
    def test_the_reference_agrees_with_fbgemm(self, example):
        example.verify(example.operator(*example.with_gradients("cpu")))

    def test_gives_the_same_result_every_time(self, example):
        for _ in range(3):
            example.verify(run(example.name, *example.arguments))

    def test_leaves_its_inputs_alone(self, example):
        arguments = moved(example.arguments)
        example.operator(*arguments)
        assert_same(tensors_in(arguments), tensors_in(example.arguments))

    def test_empty_inputs(self, example):
        arguments = example.make(0)
        expected = example.reference(*arguments) if example.reference else example.expected[:0]
        assert_same(run(example.name, *arguments), expected)

    @pytest.mark.parametrize("layout", [strided, unaligned])
    def test_any_layout(self, example, layout):
        for name, tensor in example.tensors().items():
            arguments = example.replacing(name, layout(moved(tensor)))
            example.verify(example.operator(*arguments))

    def test_inference_mode(self, example):
        with torch.inference_mode():
            example.verify(run(example.name, *example.arguments))

    @pytest.mark.streams
    def test_runs_on_the_current_stream(self, example):
        arguments, side = moved(example.arguments), torch.Stream(DEVICE)
        example.verify(run(example.name, *arguments))  # the reference takes time, once
        with side:
            moved(example.operator(*arguments), "cpu")  # allocating a stream's first block may wait
        with busy(default := torch.accelerator.current_stream()), side:
            example.verify(example.operator(*arguments))
            assert not default.query()

    @pytest.mark.streams
    @pytest.mark.only.with_args(lambda example: not example.waits)
    def test_does_not_wait_for_the_device(self, example):
        arguments = moved(example.arguments)
        run(example.name, *arguments)
        with busy(stream := torch.accelerator.current_stream()):
            result = example.operator(*arguments)
            assert not stream.query()
        example.verify(result)

    @pytest.mark.two_devices
    def test_runs_on_the_device_of_its_inputs(self, example):
        second = torch.device(DEVICE, 1)
        arguments = tree_map_only(torch.device, lambda _: second, moved(example.arguments, second))
        with busy(first := torch.accelerator.current_stream(0)):
            result = example.operator(*arguments)
            assert tensors_in(result)[0].device == second
            example.verify(result)
            assert not first.query()
        assert torch.accelerator.current_device_index() == 0

    @pytest.mark.parametrize("other", ["cpu", pytest.param("xpu:1", marks=pytest.mark.two_devices)])
    @checks_arguments
    def test_refuses_mixed_devices(self, example, other):
        tensors = example.tensors()
        for name, tensor in tensors.items() if len(tensors) > 1 else ():
            message = (
                f"{example.name}: expected {name} on .*, got cpu|must be a CPU tensor"
                if other == "cpu"
                else "on xpu:., got xpu"
            )
            with pytest.raises(RuntimeError, match=message):
                example.operator(*example.replacing(name, tensor.to(other)))

    @checks_arguments
    def test_refuses_wrong_dtypes(self, example):
        for name, tensor in example.tensors().items():
            message = f"{example.name}: expected {name} to have dtype .*, got ComplexFloat"
            with pytest.raises(RuntimeError, match=message):
                example.operator(*example.replacing(name, moved(tensor.cfloat())))

    @checks_arguments
    def test_refuses_too_many_elements(self, example):
        for name, tensor in example.tensors().items():
            if name == example.unlimited:
                continue
            huge = moved(tensor.flatten()[:1]).expand(example.too_many)
            message = f"{example.name}: expected .*{name}.* {example.too_many}"
            with pytest.raises(RuntimeError, match=message):
                example.operator(*example.replacing(name, huge))

    @pytest.mark.only.with_args(lambda example: example.positions)
    def test_bad_values_are_reported_or_unused(self, example):
        for name in example.positions.split():
            calls = (
                partial(example.operator, *example.replacing(name, moved(spoiled)))
                for spoiled in spoiled_copies(example.tensors()[name])
            )
            assert_reported_or_unused(example.name, calls, example.verify)
        example.verify(run(example.name, *example.arguments))

    @pytest.mark.only.with_args(lambda example: example.differentiable)
    def test_gradients(self, example):
        example.verify_gradients(example.operator)

    @pytest.mark.only.with_args(lambda example: example.differentiable)
    def test_second_derivatives_are_right_or_refused(self, example):
        def second(function, arguments):
            leaves = [each for each in tensors_in(arguments) if each.requires_grad]
            results = [each for each in tensors_in(function(*arguments)) if each.requires_grad]
            first = torch.autograd.grad(results, leaves, results, create_graph=True)
            return torch.autograd.grad(sum(each.sum() for each in [*first, *leaves]), leaves)

        try:
            with warnings.catch_warnings():  # FBGEMM's own formulas leave it at a warning
                warnings.filterwarnings("error", ".*an autograd kernel was not registered")
                actual = second(example.operator, example.with_gradients())
        except (NotImplementedError, UserWarning) as refusal:
            assert re.search("no second derivative|was not registered", str(refusal))
        else:
            assert_same(
                actual, second(example.reference, example.with_gradients("cpu")), example.tolerance
            )

    def test_opcheck(self, example):
        # opcheck's own loss cannot add a floating-point result to an integer one before it.
        adds_up = tensors_in(example.expected)[0].is_floating_point()
        arguments = example.with_gradients() if adds_up else moved(example.arguments)
        report = torch.library.opcheck(example.operator, arguments)
        assert set(report.values()) == {"SUCCESS"}

    @pytest.mark.parametrize("dynamic", [False, True])
    def test_compiles_whole(self, example, dynamic):
        torch.compiler.reset()
        operator = example.operator
        compiled = torch.compile(lambda *values: operator(*values), fullgraph=True, dynamic=dynamic)
        example.verify(compiled(*moved(example.arguments)))
        if example.differentiable:
            example.verify_gradients(compiled)
