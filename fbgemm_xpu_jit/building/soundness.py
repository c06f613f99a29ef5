"""Refuses builds that succeed, but would not run the code that their sources hold."""

import re
from pathlib import Path

from ..errors import SetupError, SourceError
from .diagnostics import subject
from .libraries import Library, host_units_with_kernels


def require_sound(library: Library, build_name: str, folder: Path) -> None:
    for unit in host_units_with_kernels(library):
        raise SourceError(
            f"{library.root / unit} includes the launch code, but a .cpp file gets no device code.",
            fix="Move its kernels, and its includes of launch.hpp and primitives, to a .sycl file.",
        )
    for file, contents in library.files.items():  # by a full path, the compiler reads no copy
        if file.startswith("/") and Path(file).read_bytes() != contents:
            raise SetupError(f"{file} was saved during the build.", fix="Try again.")
    for device_code in folder.glob("sycl_dlink.o"):  # SYCL finds kernels by name, process-wide
        for kernel in re.findall(rb"\0(_ZTS\w+)(?=\0)", device_code.read_bytes()):
            if build_name.encode() not in kernel and not kernel.startswith(b"_ZTSN4sycl"):
                raise SourceError(
                    f"In {subject(library)}, the kernel {kernel.decode()} has a name that every "
                    "build shares, so it would keep running its first version after an edit.",
                    fix="Use launch(), or declare it in `namespace TORCH_EXTENSION_NAME`.",
                )
