"""Registers what a family's Python scripts give an operator, for one kind of device alone."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch._subclasses.fake_impls import op_implementations_dict
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves

from . import autograd
from .declarations import Operator

Function = Callable[..., Any]

# By operator: what it has, and how to take that back.
_supplied: dict[str, tuple[object, ExitStack]] = {}


def supply(name: str, operator: Operator, dispatch_key: str, standalone: bool) -> None:
    """`standalone` says that FBGEMM does not define the operator."""
    scripts, composition = operator.scripts, operator.composition
    if name in _supplied and _supplied[name][0] == (scripts, composition):
        return
    withdraw(name)
    if not scripts and not composition:
        return
    packet = getattr(torch.ops.fbgemm, operator.schema.name)
    overload = getattr(packet, operator.schema.overload_name or "default")
    if composition and _has_kernel(overload, "CompositeImplicitAutograd"):
        return  # FBGEMM's own serves every device
    library, undo = torch.library.Library("fbgemm", "FRAGMENT"), ExitStack()
    undo.callback(library._destroy)
    _supplied[name] = (scripts, composition), undo
    device, autograd_key = dispatch_key.lower(), f"Autograd{dispatch_key}"

    if composition:
        library.impl(name, composition.function, dispatch_key)
        # FBGEMM's is C++, and so faster.
        if composition.own_autograd or not _has_kernel(overload, "Autograd"):
            library.impl(name, composition.function, autograd_key)
    if fake := scripts.get("fakes", composition and composition.function):
        _add_fake(library, undo, overload, fake, device)
    if formula := scripts.get("gradients") or (standalone and scripts.get("standalone_gradients")):
        library.impl(name, autograd.kernel(overload, formula), autograd_key, with_keyset=True)
    if decomposition := scripts.get("decompositions"):
        rule = functools.partial(_decompose, device, decomposition)
        torch.library.register_torch_dispatch(overload, FunctionalTensorMode, rule, lib=library)


def withdraw(name: str) -> None:
    if name in _supplied:
        _supplied.pop(name)[1].close()


def _has_kernel(overload: Any, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), key)


def _device_types(arguments: object) -> set[str]:
    return {each.device.type for each in tree_leaves(arguments) if torch.is_tensor(each)}


def _decompose(
    device: str,
    decomposition: Function,
    mode: Any,
    overload: Any,
    types: Any,
    arguments: Any,
    keywords: Any,
) -> Any:
    if device not in _device_types(arguments):
        return mode.__torch_dispatch__(overload, types, arguments, keywords)
    with mode:
        return decomposition(*arguments, **keywords)


def _add_fake(
    library: torch.library.Library, undo: ExitStack, overload: Any, ours: Function, device: str
) -> None:
    """Ours replaces FBGEMM's fake on `device`: some of those are wrong for valid input.

    Its composites stay, because tracing follows them. Other devices gain no fake: tracing would
    lose a gradient that FBGEMM sets up inside its kernel.
    """
    holder = torch._library.simple_registry.singleton.find(overload.name()).fake_impl
    theirs = holder.kernel
    if not theirs and _has_kernel(overload, "CompositeImplicitAutograd"):
        return
    if not theirs and _has_kernel(overload, "Meta"):
        # A registered fake would displace that C++ kernel. This table is consulted before it.
        op_implementations_dict[overload] = functools.partial(_in_fake_mode, device, ours)
        undo.callback(op_implementations_dict.pop, overload)
        return

    def by_device(*arguments: Any, **keywords: Any) -> Any:
        found = _device_types(arguments)
        if device in found or ("meta" in found and not theirs):
            return ours(*arguments, **keywords)
        if theirs:
            return theirs(*arguments, **keywords)
        raise torch._subclasses.fake_tensor.UnsupportedOperatorException(overload)

    # What `register_fake` does, but for refusing operators for which FBGEMM names a module.
    handle = holder.register(by_device, __name__, library, allow_override=True)
    library._registration_handles.append(handle)


def _in_fake_mode(
    device: str, fake: Function, mode: Any, overload: Any, *arguments: Any, **keywords: Any
) -> Any:
    if device not in _device_types(arguments):
        return NotImplemented
    context = torch._library.fake_impl.FakeImplCtx(mode, overload)
    with torch._library.fake_impl.set_ctx_getter(lambda: context), mode:
        return fake(*arguments, **keywords)
