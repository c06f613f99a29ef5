"""Reads the source tree into libraries. What is read is hashed and compiled, whatever is saved
meanwhile."""

import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import SourceError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has the sources inside the package; a checkout has them beside it.
SOURCE_ROOT = (_PACKAGE if (_PACKAGE / "sycl_src").is_dir() else _PACKAGE.parent) / "sycl_src"
CELL_FILE = "cell/cell.sycl"
SCRIPTS = "compositions", "fakes", "gradients", "standalone_gradients", "decompositions"
_TREE_MARK = Path("runtime/operator.hpp")
_UNIT_SUFFIXES = (".sycl", ".cpp")
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*(["<])([^">\n]+)[">]')


class Cell(NamedTuple):
    text: str
    folder: Path  # the notebook's, for its includes


@dataclass(frozen=True)
class Library:
    name: str
    root: Path = field(compare=False)
    units: tuple[str, ...]
    # The units and all that they include from the tree, by path from `root`.
    files: Mapping[str, bytes] = field(repr=False)
    # Where those files are that came from another folder.
    outside: Mapping[str, Path] = field(compare=False)
    # Its Python files that exist, by path from `root`. They are run, not built.
    scripts: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    cell: Cell | None = None

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def build_name(self, *settings: object) -> str:
        """A C++ identifier that changes with the sources, and with the `repr` of `settings`."""
        digest = hashlib.sha256(repr((self.units, self.files, settings)).encode())
        return f"{re.sub('[.-]', '_', self.name)}_{digest.hexdigest()[:20]}"


def runtime(root: Path = SOURCE_ROOT) -> Library:
    return _read_folder(root, "runtime")


def emulator() -> Library:
    return _read_folder(SOURCE_ROOT, "emulator")


def families(root: Path = SOURCE_ROOT) -> list[Library]:
    """Each folder with an `operators.cpp` is a family of operators."""
    folders = (path.parent.name for path in sorted(root.glob("[!.]*/operators.cpp")))
    return [_read_folder(root, folder) for folder in folders]


def cell(root: Path, source: Cell) -> Library:
    headers = [root / "runtime/operator.hpp", *sorted(root.glob("primitives/[!.]*.hpp"))]
    prelude = "".join(f'#include "{path.relative_to(root)}"\n' for path in headers)
    given = {
        # One line in the place of `%%sycl`, so that messages have the cell's line numbers.
        CELL_FILE: f'#include "prelude.hpp"\n{source.text}\n'.encode(),
        "cell/prelude.hpp": f"{prelude}using namespace fbgemm_xpu;\n".encode(),
    }
    return Library(
        "cell", root, (CELL_FILE,), *_with_includes(root, given, source.folder), cell=source
    )


def host_units_with_kernels(library: Library) -> list[str]:
    """g++ would compile their launches, but no device code."""
    host_units = (unit for unit in library.units if unit.endswith(".cpp"))
    return [
        unit
        for unit in host_units
        if "runtime/submit.hpp" in _with_includes(library.root, {unit: library.files[unit]})[0]
    ]


def is_source_tree(folder: Path) -> bool:
    return (folder / _TREE_MARK).is_file()


def copy_tree(destination: Path) -> None:
    """The copy is writable even if the package is not. It lacks the emulator, which stays."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise FileExistsError(f"{destination} is not empty, and is not a copy of the sources.")
    paths = (path.relative_to(SOURCE_ROOT) for path in SOURCE_ROOT.rglob("*") if path.is_file())
    wanted = (path for path in paths if not {"emulator", "__pycache__"} & set(path.parts))
    for path in sorted(wanted, key=_TREE_MARK.__eq__):  # last, or half a copy passes for a tree
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SOURCE_ROOT / path, destination / path)


def _read_folder(root: Path, name: str) -> Library:
    units = {}
    for path in sorted((root / name).rglob("*")):
        unit = str(path.relative_to(root))
        if path.suffix not in _UNIT_SUFFIXES or "/." in unit:  # editors hide their copies
            continue
        if not re.fullmatch(r"[A-Za-z_][\w./-]*", unit, re.ASCII):
            raise SourceError(
                f"{path} has a name that the build cannot take.",
                fix=f"Start {unit!r} with a letter, and use only letters, digits and _ . -",
            )
        units[unit] = path.read_bytes()
    paths = (f"{name}/{script}.py" for script in SCRIPTS)
    scripts = {path: (root / path).read_bytes() for path in paths if (root / path).exists()}
    return Library(name, root, tuple(units), *_with_includes(root, units), scripts)


def _with_includes(
    root: Path, given: Mapping[str, bytes], *more_folders: Path
) -> tuple[dict[str, bytes], dict[str, Path]]:
    """`given` and all that it includes, and where those from outside the tree are.

    The build sees no other file of the tree, so one that is missed here cannot go stale. Outside
    the tree, a name in angle brackets is taken for a system header.
    """
    searched = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    others = [*map(str, more_folders), *filter(None, ":".join(searched).split(":"))]
    files, unread, tree = dict(given), list(given), str(root)
    outside: dict[str, Path] = {}
    while unread:  # on strings, because pathlib would take a third of a warm import
        including = unread.pop()
        for bracket, spelled in _INCLUDE.findall(files[including]):
            quoted, name = bracket == b'"', os.fsdecode(spelled)
            names = [os.path.join(os.path.dirname(including), name)] * quoted + [name]
            folders = [tree, *others] if quoted else [tree]
            for file, folder in itertools.product(map(os.path.normpath, names), folders):
                if file in files:
                    break
                if not file.startswith("../") and os.path.isfile(os.path.join(folder, file)):
                    path = Path(folder, file)
                    files[file] = path.read_bytes()
                    unread.append(file)
                    outside |= {} if folder is tree else {file: path}
                    break
    return files, outside
