"""The `fbgemm-xpu-jit` command. Each command imports its own needs: torch is slow, or broken."""

import argparse
import contextlib
import dataclasses
import json
import signal
import sys
import textwrap
import time
from collections.abc import Callable

from ..building import store
from ..building.folders import cache_dir
from ..errors import SetupError, require_linux


def main() -> int:
    arguments = _parser().parse_args()
    try:
        require_linux()
        return arguments.run(arguments) or 0
    except (ImportError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. It is safe to run the command again.", file=sys.stderr)
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fbgemm-xpu-jit", description="Set up FBGEMM's operators for Intel GPUs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: Callable[[argparse.Namespace], int | None]) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    add("doctor", _doctor).add_argument("--json", action="store_true", help="print JSON")
    add("build", _build)
    cache = add("cache", _show_cache).add_subparsers(metavar="[ACTION]")
    clean = cache.add_parser("clean", help=_clean_cache.__doc__, description=_clean_cache.__doc__)
    clean.add_argument(
        "--unused-for", type=_days, default=0, metavar="DAYS", help="keep what was used since"
    )
    clean.set_defaults(run=_clean_cache)
    add("install-compiler", _install_compiler).add_argument(
        "--force", action="store_true", help="download it even then"
    )
    return parser


def _days(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")


def _doctor(arguments: argparse.Namespace) -> int:
    """Check the set-up, run one kernel, and give the fix for each problem."""
    from .doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not arguments.json:
            text = finding.detail + f"\nFix: {finding.fix}" * bool(finding.fix)
            heading = f"{'ok' if finding.ok else 'PROBLEM':<8}{finding.name:<14}"
            print(heading + textwrap.indent(text, " " * len(heading)).lstrip(), flush=True)
    ok = all(finding.ok for finding in findings)
    if arguments.json:
        print(json.dumps({"ok": ok, "checks": list(map(dataclasses.asdict, findings))}, indent=2))
    return int(not ok)


def _build(_: argparse.Namespace) -> None:
    """Fill the cache, which needs no GPU. TORCH_XPU_ARCH_LIST also compiles ahead of time."""
    import torch

    from .. import emulator
    from ..building import cache, libraries
    from ..building.target import Target

    target = Target() if torch.version.xpu else emulator.build()
    for built in cache.obtain([libraries.runtime(), *libraries.families()], target, str):
        print("cached  " if built.was_cached else "compiled", built.value)
    code = " and ".join(["SPIR-V", *target.architectures])
    device = "" if torch.version.xpu else ", which has no XPU support: it serves the emulator only"
    print(f"The cache holds {code} for torch {torch.__version__}{device}.")


def _show_cache(_: argparse.Namespace) -> None:
    """Show what the cache holds, or clean it."""
    entries = store.entries(cache_dir())
    print(f"{cache_dir()}: {store.usage(entries)}")
    if entries:
        print(f"{'library':<20}{'builds':>7}{'MB':>9}  last used")
    for library in sorted({entry.library for entry in entries}):
        own = [entry for entry in entries if entry.library == library]
        builds = sum(entry.path.suffix == ".so" for entry in own)
        day = time.strftime("%Y-%m-%d", time.localtime(own[0].last_used))
        print(f"{library:<20}{builds:>7}{sum(entry.size for entry in own) / 1e6:>9.1f}  {day}")


def _clean_cache(arguments: argparse.Namespace) -> None:
    """Delete our builds and logs, and nothing else. Running processes keep their kernels."""
    removed = store.clean(cache_dir(), arguments.unused_for)
    print(f"Freed {sum(entry.size for entry in removed) / 1e6:.1f} MB in {cache_dir()}.")


def _install_compiler(arguments: argparse.Namespace) -> None:
    """Download Intel's SYCL compiler, under Intel's licence, unless a usable one is found."""
    from ..building import toolchain
    from . import installer

    if not arguments.force:
        with contextlib.suppress(SetupError):
            print(f"Using {toolchain.find_compiler().icpx}")
            return
    print("Installing Intel's oneAPI DPC++ compiler from conda-forge, under Intel's licence.")
    prefix = installer.install_compiler()
    print(f"Installed it in {prefix}. The licence is in {prefix / 'licensing'}.")
