"""Starts the command line without the package's `__init__`, which builds the kernels.

The commands have to work where that build cannot, for instance before a compiler is installed.
"""

import importlib.util
import sys


def main() -> int:
    spec = importlib.util.find_spec("fbgemm_xpu_jit")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)

    from fbgemm_xpu_jit.commands import cli

    return cli.main()
