"""Opened libraries, and which of them is to run each operator."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..building.libraries import Library
from ..dispatch import registry
from ..dispatch.declarations import Operator, declared
from ..errors import SourceError


@dataclass(frozen=True)
class Loaded:
    library: Library
    handle: ctypes.CDLL
    operators: dict[str, Operator]

    def is_replaced_by(self, newer: "Loaded") -> bool:
        return bool(self.library.cell) and self.operators.keys() <= newer.operators.keys()


def checked(library: Library, handle: ctypes.CDLL) -> Loaded:
    """Raises whatever would stop its operators from being registered."""
    operators = {} if library.name == "runtime" else declared(library, handle)
    if library.cell and not operators:
        raise SourceError(
            "The cell declares no operator.",
            fix='End it with FBGEMM_XPU_OPERATOR(function, "my_op(Tensor values) -> Tensor");',
        )
    for name, operator in operators.items():
        registry.require_compatible(name, operator)
    return Loaded(library, handle, operators)


def newest_definitions(oldest_first: Iterable[Loaded]) -> dict[str, Operator]:
    """A cell that takes a family's operator keeps its scripts. Two families may not share one."""
    operators: dict[str, Operator] = {}
    families: dict[str, Library] = {}
    for loaded in oldest_first:
        library = loaded.library
        for name, operator in loaded.operators.items():
            if not library.cell and families.setdefault(name, library) is not library:
                raise SourceError(
                    f"Both {families[name].name} and {library.name} declare {name}.",
                    fix="Rename or remove one.",
                )
            scripts = operators.get(name, operator).scripts | operator.scripts
            operators[name] = replace(operator, scripts=scripts)
    return operators
