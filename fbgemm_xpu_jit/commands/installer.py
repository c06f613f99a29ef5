"""Installs icpx from conda-forge. Its licence is Intel's, so only an explicit command does this."""

import asyncio
import shutil
from pathlib import Path

from ..building.folders import installed_copies, lock
from ..building.toolchain import Version, location_problem, wanted_version
from ..errors import SetupError

_CHANNEL = "conda-forge"
_PACKAGE = "dpcpp_impl_linux-64"


def install_compiler() -> Path:
    """Install the newest version that pairs with torch, and return its folder.

    The folder appears whole or not at all. Finished downloads outlast an interruption.
    """
    version = wanted_version()
    prefix = installed_copies() / "{}.{}".format(*version)
    if problem := location_problem(prefix):
        raise SetupError(f"{prefix} {problem}.", fix="Set XDG_DATA_HOME to a folder without one.")
    partial = prefix.with_name("partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with lock(prefix.with_name("install.lock"), "installation"):
        for leftover in "new", "old":
            shutil.rmtree(partial / leftover, ignore_errors=True)
        asyncio.run(_download(version, partial, prefix))
        if prefix.exists():
            prefix.rename(partial / "old")
        (partial / "new").rename(prefix)
        shutil.rmtree(partial)
    return prefix


async def _download(version: Version, partial: Path, prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ModuleNotFoundError:
        raise SetupError(
            "Installing the compiler needs py-rattler.", fix="Run `pip install py-rattler`."
        ) from None

    year, update = version
    from_intel = (
        f"the oneAPI DPC++/C++ Compiler {year}.{update} from Intel: its stand-alone installer, or "
        f"intel-oneapi-compiler-dpcpp-cpp-{year}.{update} from its APT or YUM repository."
    )
    try:
        records = await rattler.solve(
            [_CHANNEL],
            [f"{_PACKAGE} >={year}.0,<{year}.{update + 1}"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB.", flush=True)
        await rattler.install(
            records, partial / "new", partial / "packages", alternative_target_prefix=prefix
        )
    except SolverError as error:
        raise SetupError(
            f"conda-forge has no icpx that pairs with oneAPI {year}.{update}: {str(error).strip()}",
            fix=f"Install {from_intel}",
        ) from None
    except Exception as error:  # rattler's errors share no other base
        raise SetupError(
            f"Cannot install icpx from conda-forge in {prefix}: {error}",
            fix=f"Run the command again, or install {from_intel}",
        ) from error
