"""Registers operators as `torch.ops.fbgemm.*`, and replaces them while they are in use."""

import ctypes
import importlib
import importlib.util
from collections.abc import Mapping

import torch

from ..errors import SetupError, SourceError
from . import scripts
from .declarations import Operator, signature

# The first build of each operator. The dispatcher calls it, and it forwards to the newest.
_registered: dict[str, Operator] = {}
# The schemas that FBGEMM lacks, each in a library of its own so that it can be defined again.
_definitions: dict[str, tuple[str, torch.library.Library]] = {}


def operators() -> list[str]:
    """The names of the registered operators, as in `torch.ops.fbgemm.<name>`."""
    return sorted(name for name in _registered if not name.startswith("_"))


def import_fbgemm() -> None:
    """FBGEMM has to go first, because defining a schema twice aborts the process."""
    if not importlib.util.find_spec("fbgemm_gpu"):
        return
    try:
        importlib.import_module("fbgemm_gpu")
    except Exception as error:
        raise SetupError(
            f"fbgemm_gpu is installed but cannot be imported: {error}",
            fix=f"Uninstall it, and install the fbgemm-gpu-cpu for torch {torch.__version__}.",
        ) from error


def require_compatible(name: str, operator: Operator) -> None:
    theirs = _foreign_schema(name, operator)
    if theirs and signature(theirs) != signature(operator.schema):
        raise SourceError(
            f"{name} is declared as {operator.text}, but is already defined as {theirs}.",
            fix="Give it those types, or another name.",
        )


def install(wanted: Mapping[str, Operator], dispatch_key: str) -> None:
    """Make these the registered operators. Each has passed `require_compatible`."""
    for name, first in list(_registered.items()):
        if name not in wanted or bool(first.composition) != bool(wanted[name].composition):
            del _registered[name]
            scripts.withdraw(name)
            if not first.composition:
                first.handle.unregister_operator(first.index)
    for name, operator in wanted.items():
        if not operator.composition:
            _redirect(name, operator, dispatch_key)
        _registered.setdefault(name, operator)
        # Last: while it has a kernel, an operator outlives its schema, and so do handles to it.
        _define(name, operator)
        scripts.supply(name, operator, dispatch_key, standalone=name in _definitions)


def _redirect(name: str, operator: Operator, dispatch_key: str) -> None:
    first = _registered.get(name, operator)
    kernel = ctypes.c_void_p(operator.handle.operator_kernel(operator.index))
    first.handle.redirect_operator(first.index, kernel)
    if name not in _registered:
        first.handle.register_operator(first.index, name.encode(), dispatch_key.encode())


def _foreign_schema(name: str, operator: Operator) -> torch.FunctionSchema | None:
    schemas = torch._C._jit_get_schemas_for_operator(f"fbgemm::{operator.schema.name}")
    same = [each for each in schemas if each.overload_name == operator.schema.overload_name]
    return same[0] if same and name not in _definitions else None


def _define(name: str, operator: Operator) -> None:
    text, library = _definitions.get(name, (None, None))
    if text == operator.text or _foreign_schema(name, operator):
        return
    if library:
        scripts.withdraw(name)  # they hold the old schema
        library._destroy()
    library = torch.library.Library("fbgemm", "FRAGMENT")
    library.define(operator.text)
    _definitions[name] = operator.text, library
