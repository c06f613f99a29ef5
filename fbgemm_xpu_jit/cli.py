"""The `fbgemm-xpu-jit` command."""

import argparse
import contextlib
import sys

from .errors import SetupError


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="fbgemm-xpu-jit", description="Set up FBGEMM's operators for Intel GPUs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    summary = "download Intel's SYCL compiler, under Intel's licence, unless a usable one is found"
    install = commands.add_parser("install-compiler", help=summary, description=summary)
    install.add_argument("--force", action="store_true", help="download it even then")
    install.set_defaults(run=_install_compiler)

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _install_compiler(arguments: argparse.Namespace) -> None:
    from . import installer, toolchain  # they import torch, which --help should not wait for

    if not arguments.force:
        with contextlib.suppress(SetupError):
            print(f"Using {toolchain.find_compiler().icpx}")
            return
    print("Installing Intel's oneAPI DPC++ compiler from conda-forge, under Intel's licence.")
    prefix = installer.install_compiler()
    print(f"Installed it in {prefix}. The licence is in {prefix / 'licensing'}.")
