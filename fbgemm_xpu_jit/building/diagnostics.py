"""Turns a build's output into an error that a kernel's author can act on."""

import re
import shutil
from pathlib import Path

from ..errors import DOCTOR_FIX, SetupError, SourceError
from .extension import STAGED_SOURCES
from .libraries import CELL_FILE, SOURCE_ROOT, Library

_CELL = "<cell>"
_MAX_MESSAGES, _MAX_COLUMNS, _MAX_OTHER_LINES = 6, 400, 6
_BUILD_BYTES = 20 * 10**6
_CELL_FIX = "Correct the cell and run it. `%reload_ext fbgemm_xpu_jit` forgets all earlier cells."
_PACKAGE_FIX = "Correct the source if you edited it. Otherwise run `fbgemm-xpu-jit doctor`."
_ARCHITECTURE_FIX = "Check TORCH_XPU_ARCH_LIST against the devices in `ocloc compile --help`."
_OUT_OF_SPACE = re.compile(
    "No space left on device|Disk quota exceeded|File too large|File size limit exceeded"
)
# `file:line:column: text`, and the lines under it that quote the source.
_MESSAGE = re.compile(r"^(\S.*?):\d+:\d+: +(.*)(?:\n +\d* \|.*)*", re.MULTILINE)
_UNDEFINED = re.compile(r"(?:undefined reference to|multiple definition of) `.*?'|ninja: error: .*")


def with_users_paths(library: Library, output: str) -> str:
    output = output.replace(f"{STAGED_SOURCES}/{CELL_FILE}", _CELL)
    for file, path in library.outside.items():
        output = output.replace(f"{STAGED_SOURCES}/{file}", str(path))
    return output.replace(STAGED_SOURCES, str(library.root))


def failure(library: Library, output: str, log: Path) -> Exception:
    if full := _OUT_OF_SPACE.search(output):
        return OSError(full[0])
    heading = f"Building {subject(library)} failed:\n"
    if messages := _errors(library, output) or _UNDEFINED.findall(output):
        lines = "\n".join(list(dict.fromkeys(messages))[:_MAX_MESSAGES]).splitlines()
        fix = _CELL_FIX if library.cell else _PACKAGE_FIX * (library.root == SOURCE_ROOT)
        return SourceError(heading + _shortened(lines), fix, log)
    said = output.partition("FAILED: ")[2].splitlines()[2:]  # past the target and the command
    lines = [line for line in said or output.splitlines() if "-DTORCH_EXTENSION_NAME" not in line]
    fix = _ARCHITECTURE_FIX if "gen compiler command failed" in output else DOCTOR_FIX
    return SetupError(heading + _shortened(lines[:_MAX_OTHER_LINES]), fix, log)


def blame_full_disk(error: SetupError, folder: Path) -> None:
    """Some tools fail on a full disk without saying why."""
    if (free := shutil.disk_usage(folder).free) < _BUILD_BYTES:
        raise OSError(f"only {free / 1e6:.0f} MB are free. {error.cause}")


def _errors(library: Library, output: str) -> list[str]:
    """Each error, with the notes that point into the user's files. Warnings stay in the log."""
    kept: list[str] = []
    leading: list[str] = []  # g++ names a template's users before the error, and icpx after it
    in_error = False
    for message in _MESSAGE.finditer(output):
        file, text = message.groups()
        is_users = (
            file == _CELL
            or file.startswith(str(library.root))
            or Path(file) in library.outside.values()
        )
        if text.startswith(("error:", "fatal error:", "warning:")):
            in_error = not text.startswith("warning:")
            kept += [*leading, message[0]] * in_error
            leading = []
        elif is_users and not text.startswith("note:"):
            leading.append(message[0])
        elif is_users and in_error:
            kept.append(message[0])
    return kept


def _shortened(lines: list[str]) -> str:
    return "\n".join(line[:_MAX_COLUMNS] + "..." * (len(line) > _MAX_COLUMNS) for line in lines)


def subject(library: Library) -> str:
    return "the cell" if library.cell else str(library.folder)
