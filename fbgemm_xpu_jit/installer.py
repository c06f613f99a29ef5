"""Installs icpx from conda-forge. Its licence is Intel's, so only an explicit command does this."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from .errors import SetupError
from .folders import installed_copies
from .toolchain import location_problem, wanted_version


def install_compiler() -> Path:
    """Install the version that pairs with torch, and return its folder."""
    version = "{}.{}".format(*wanted_version())
    prefix = installed_copies() / version
    if problem := location_problem(prefix):
        raise SetupError(f"{prefix} {problem}.", fix="Set XDG_DATA_HOME to a folder without one.")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(prefix.parent / "install.lock"),
        tempfile.TemporaryDirectory(prefix="partial-", dir=prefix.parent) as partial,
    ):
        asyncio.run(_download(version, Path(partial), prefix))
        if prefix.exists():
            shutil.rmtree(prefix)
        Path(partial, "prefix").rename(prefix)
    return prefix


async def _download(version: str, partial: Path, prefix: Path) -> None:
    try:
        import rattler
    except ModuleNotFoundError:
        raise SetupError(
            "Installing the compiler needs py-rattler.", fix="Run `pip install py-rattler`."
        ) from None

    package = f"dpcpp_impl_linux-64 {version}.*"
    try:
        records = await rattler.solve(
            ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(
            records, partial / "prefix", partial / "packages", alternative_target_prefix=prefix
        )
    except Exception as error:  # rattler's errors share no other base
        raise SetupError(
            f"Cannot install {package} from conda-forge: {error}",
            fix=f"Try again, or install the oneAPI DPC++/C++ Compiler {version} from Intel.",
        ) from error
