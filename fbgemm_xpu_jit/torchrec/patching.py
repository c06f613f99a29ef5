"""Changes the functions of a loaded module by editing their source.

A function keeps its identity, so the change reaches whoever has imported it. Edits add no lines,
so tracebacks stay right.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

# A regular expression, and its replacement.
Edit = tuple[str, str | Callable[[re.Match[str]], str]]


class MisfitError(Exception):
    """The module is not what the edits were written for."""


def edited_functions(
    module: ModuleType, edits: Iterable[Edit]
) -> list[tuple[FunctionType, CodeType]]:
    """Each function that would change, with its new code. Nothing is changed yet."""
    original = source = inspect.getsource(module)
    for pattern, replacement in edits:
        source, count = re.subn(pattern, replacement, source)
        if not count:
            raise MisfitError(f"nothing in {module.__name__} matches {pattern}")
    before, after = (compile(each, inspect.getfile(module), "exec") for each in (original, source))
    return list(_differences(module, before, after))


def _differences(
    owner: ModuleType | type, before: CodeType, after: CodeType
) -> Iterator[tuple[FunctionType, CodeType]]:
    for old, new in zip(_definitions(before), _definitions(after), strict=True):
        # The code of annotations records where their function ends, so it differs after any edit.
        if old == new or old.co_name == "__annotate__":
            continue
        member = vars(owner).get(old.co_name)
        if isinstance(member, type):
            yield from _differences(member, old, new)
        elif member and getattr(function := inspect.unwrap(member), "__code__", None) == old:
            yield function, new
        else:
            raise MisfitError(f"something has replaced {owner.__name__}.{old.co_name}")


def _definitions(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
