"""The operators that a built library declares, checked before any of them is registered."""

import ctypes
import inspect
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..building.libraries import SCRIPTS, Library
from ..errors import SourceError


@dataclass(frozen=True)
class Operator:
    handle: ctypes.CDLL
    index: int | None  # among the library's kernels; None for a composition
    schema: torch.FunctionSchema
    text: str
    scripts: dict[str, Callable[..., Any]]  # its function in each script that has one
    composition: "Composition | None" = None


@dataclass(frozen=True)
class Composition:
    function: Callable[..., Any]
    text: str
    own_autograd: bool = False  # FBGEMM's autograd kernel does not work on this device


def composition(
    signature: str, own_autograd: bool = False
) -> Callable[[Callable[..., Any]], Composition]:
    """Makes a function in `compositions.py` an operator of that name, which calls others."""
    return lambda function: Composition(function, function.__name__ + signature, own_autograd)


def declared(library: Library, handle: ctypes.CDLL) -> dict[str, Operator]:
    """By name, with `.overload` where there is one."""
    if not hasattr(handle, "attach_runtime"):
        raise SourceError(
            f"{library.folder} lacks the entry points of a family.",
            fix='Include "runtime/operator.hpp" in operators.cpp. If the tree was copied from '
            "another version of the package, move your edits to a new copy.",
        )
    handle.operator_schema.restype = handle.operator_signature.restype = ctypes.c_char_p
    handle.operator_kernel.restype = ctypes.c_void_p
    scripts = {script: _run_script(library, script) for script in SCRIPTS}
    entries: list[tuple[str, int | None, Composition | None]] = [
        (handle.operator_schema(index).decode(), index, None)
        for index in range(handle.operator_count())
    ]
    composed = (each for each in scripts.pop("compositions").values() if type(each) is Composition)
    operators = {}
    for text, index, composite in entries + [(each.text, None, each) for each in composed]:
        try:
            schema = torch._C.parse_schema(text)
        except RuntimeError as error:
            raise SourceError(f"The schema {text!r} is malformed:{error}") from None
        name = f"{schema.name}.{schema.overload_name}".rstrip(".")
        _require_callable(schema, None if composite else handle.operator_signature(index).decode())
        if name in operators:
            raise SourceError(f"{name} is declared twice in {library.name}.")
        own = {script: each[schema.name] for script, each in scripts.items() if schema.name in each}
        operators[name] = Operator(handle, index, schema, text, own, composite)
    return operators


def signature(schema: torch.FunctionSchema) -> str:
    """The types alone, as `runtime/signature.hpp` spells them."""
    sides = (schema.arguments, schema.returns)
    return "({}) -> ({})".format(*(", ".join(str(each.type) for each in side) for side in sides))


def _require_callable(schema: torch.FunctionSchema, function: str | None) -> None:
    if function and function != signature(schema):
        raise SourceError(
            f"The schema of {schema.name} is {signature(schema)}, but its function is {function}.",
            fix="Make them agree. In C++, a schema's int is int64_t and its float is double.",
        )
    if not any("Tensor" in str(argument.type) for argument in schema.arguments):
        raise SourceError(
            f"{schema.name} has no tensor argument to give it a device.", fix="Add one."
        )
    taken = inspect.getattr_static(torch.ops.fbgemm, schema.name, None)
    if "::" in schema.name or not isinstance(taken, torch._ops.OpOverloadPacket | None):
        raise SourceError(
            f"An operator cannot be called torch.ops.fbgemm.{schema.name}.",
            fix="Give the schema another name, without a namespace.",
        )


def _run_script(library: Library, stem: str) -> dict[str, Any]:
    """Not imported: bytecode is keyed by size and second, so a quick edit could run stale."""
    file = f"{library.name}/{stem}.py"
    path = library.root / file
    module = types.ModuleType(f"fbgemm_xpu_jit.{stem}.{library.name}")
    sys.modules[module.__name__] = module  # dataclasses look for it
    try:
        exec(compile(library.scripts.get(file, b""), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join(f":{frame.lineno}" for frame in frames[1:2])  # a SyntaxError names its own
        raise SourceError(f"{path}{line} raised {type(error).__name__}: {error}") from error
    return vars(module)
