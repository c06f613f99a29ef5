"""Registers what a family's Python scripts give an operator: fake, gradient and decomposition."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from . import autograd
from .declarations import Operator

Function = Callable[..., Any]

# By operator: the functions, and how to take them back.
_supplied: dict[str, tuple[dict[str, Function], ExitStack]] = {}


def supply(name: str, operator: Operator, dispatch_key: str) -> None:
    scripts = operator.scripts
    if name in _supplied and _supplied[name][0] == scripts:
        return
    withdraw(name)
    if not scripts:
        return
    packet = getattr(torch.ops.fbgemm, operator.schema.name)
    overload = getattr(packet, operator.schema.overload_name or "default")
    library, undo = torch.library.Library("fbgemm", "FRAGMENT"), ExitStack()
    undo.callback(library._destroy)
    _supplied[name] = scripts, undo

    if fake := scripts.get("fakes"):
        _add_fake(library, overload, fake, dispatch_key.lower())
    if formula := scripts.get("gradients"):
        kernel = autograd.kernel(overload, formula)
        library.impl(name, kernel, f"Autograd{dispatch_key}", with_keyset=True)
    if decomposition := scripts.get("decompositions"):
        key = torch.DispatchKey.CompositeImplicitAutograd  # in Python, only tracing looks here
        overload.py_impl(key)(decomposition)
        undo.callback(overload._dispatch_cache.clear)
        undo.callback(overload.py_kernels.pop, key)


def withdraw(name: str) -> None:
    if name in _supplied:
        _supplied.pop(name)[1].close()


def _add_fake(library: torch.library.Library, overload: Any, ours: Function, device: str) -> None:
    """Ours replaces FBGEMM's Python fake on `device`: some of those are wrong for valid input.

    Its C++ fakes stay, and so do composites, which tracing follows. Other devices gain no fake:
    tracing would lose a gradient that FBGEMM sets up inside its kernel.
    """
    holder = torch._library.simple_registry.singleton.find(overload.name()).fake_impl
    theirs = holder.kernel
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    if not theirs and any(map(has_kernel, ["Meta", "CompositeImplicitAutograd"])):
        return

    def by_device(*arguments: Any, **keywords: Any) -> Any:
        found = {each.device.type for each in tree_leaves(arguments) if torch.is_tensor(each)}
        if device in found or ("meta" in found and not theirs):
            return ours(*arguments, **keywords)
        if theirs:
            return theirs(*arguments, **keywords)
        raise torch._subclasses.fake_tensor.UnsupportedOperatorException(overload)

    # What `register_fake` does, but for refusing operators for which FBGEMM names a module.
    handle = holder.register(by_device, __name__, library, allow_override=True)
    library._registration_handles.append(handle)
