"""The libraries that the source tree holds: one for each folder that has something to compile."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel has the sources inside the package; a checkout has them beside it.
SOURCE_ROOT = (_PACKAGE if (_PACKAGE / "sycl_src").is_dir() else _PACKAGE.parent) / "sycl_src"
UNIT_SUFFIXES = (".sycl", ".cpp")
_HEADER_SUFFIXES = (".hpp", ".h")

# File contents by path within the source tree.
Snapshot = dict[str, bytes]


@dataclass(frozen=True)
class Library:
    name: str
    header_folders: tuple[str, ...] = ()
    root: Path = SOURCE_ROOT

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def snapshot(self) -> Snapshot:
        """Everything that the build reads. What is hashed is compiled, whatever is saved later."""
        wanted = dict.fromkeys(self.header_folders, _HEADER_SUFFIXES)
        return {
            str(path.relative_to(self.root)): path.read_bytes()
            for folder, suffixes in {**wanted, self.name: _HEADER_SUFFIXES + UNIT_SUFFIXES}.items()
            for path in sorted((self.root / folder).rglob("[!.]*"))
            if path.suffix in suffixes and not path.parent.name.startswith(".")  # editors' copies
        }


RUNTIME = Library("runtime")
EMULATOR = Library("emulator")


def families(root: Path = SOURCE_ROOT) -> list[Library]:
    """Each folder with an `operators.cpp` is a family of operators."""
    return [
        Library(path.parent.name, ("runtime", "primitives"), root)
        for path in sorted(root.glob("*/operators.cpp"))
    ]


def build_name(library: Library, *inputs: object) -> str:
    """A C++ identifier that changes whenever the `repr` of one of `inputs` does."""
    return f"{library.name}_{hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]}"
