"""The IPython extension: a reload before each cell, and the `%%sycl` magic."""

import ast
import sys
import time
from typing import TYPE_CHECKING

from ..building.libraries import Library
from ..errors import SetupError, SourceError
from . import reloading

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_OLD_KERNELS = "fbgemm_xpu_jit: the old kernels are still running."
# The sources that last failed, so that each cell need not compile them to learn it again.
_failed: tuple[list[Library], SourceError] | None = None


class _Gate(ast.NodeTransformer):
    """Rejecting its syntax tree is the one way that an extension can stop a cell."""

    closed = False

    def visit(self, node: ast.AST) -> ast.AST:
        from IPython.core.error import InputRejected

        if self.closed:
            self.closed = False
            error = InputRejected("The reload was interrupted, so the cell did not run.")
            vars(error)["_render_traceback_"] = lambda: [str(error)]
            raise error
        return node


_gate = _Gate()


def load_ipython_extension(shell: "InteractiveShell") -> None:
    shell.ast_transformers.append(_gate)
    shell.events.register("pre_run_cell", _reload_before_cell)
    shell.register_magic_function(sycl, "cell")


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    shell.events.unregister("pre_run_cell", _reload_before_cell)
    shell.ast_transformers.remove(_gate)
    del shell.magics_manager.magics["cell"]["sycl"]
    reloading.drop_cells()


def sycl(line: str, cell: str) -> None:
    """Build the cell, and register its operators as torch.ops.fbgemm.<name>.

    The cell is SYCL C++ that sees the runtime and the primitives, and declares each operator with
    FBGEMM_XPU_OPERATOR(function, "schema"). Running it again replaces them.
    """
    if line.strip():
        raise SetupError(f"%%sycl takes no arguments, got {line.strip()!r}.")
    started = time.monotonic()
    names = ", ".join(f"torch.ops.fbgemm.{name}" for name in reloading.run_cell(cell))
    print(f"Registered {names} in {time.monotonic() - started:.2f} s")


def _reload_before_cell(_: object) -> None:
    """The cell runs even after a failure, since it may be the one that mends the source."""
    global _failed
    _gate.closed = False
    if not reloading.is_started():
        return
    sources = []
    try:
        sources = reloading.current_sources()
        if reloading.is_loaded(sources):
            return
        if _failed and _failed[0] == sources:
            reminder = "\n".join(_failed[1].cause.splitlines()[:2])
            print(_OLD_KERNELS, reminder, file=sys.stderr, flush=True)
        elif report := reloading.reload():
            print(report)
    except KeyboardInterrupt:  # IPython would print it, and run the cell on the old kernels
        _gate.closed = True
    except (SetupError, OSError, RuntimeError) as error:
        if isinstance(error, SourceError):
            _failed = sources, error
        print(_OLD_KERNELS, error, file=sys.stderr, flush=True)
