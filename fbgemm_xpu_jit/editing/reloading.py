"""Keeps the registered operators in step with their sources. The import is the first reload."""

import os
import threading
import time
from pathlib import Path

from ..building import libraries, sanitizer
from ..building.cache import obtain, open_library
from ..building.libraries import Cell, Library
from ..building.target import Target
from ..dispatch import faults, registry, unsupported
from ..errors import SetupError
from .loaded import Loaded, checked, newest_definitions
from .report import Change, Report, changed_files

NO_DEVICE_FIX = (
    "Install an XPU build of torch for an Intel GPU. Without one, call fbgemm_xpu_jit.emulate() or "
    "set FBGEMM_XPU_JIT_EMULATE=1."
)
_RUNTIME = "runtime"


_Key = str | Cell

_lock = threading.RLock()
_target: Target | None = None
_root = libraries.SOURCE_ROOT
# By `_key`, oldest first. Where two declare one operator, the later runs.
_loaded: dict[_Key, Loaded] = {}


def start(target: Target) -> None:
    global _target
    sanitizer.prepare()
    registry.import_fbgemm()
    unsupported.register()
    _target = target
    reload()


def is_started() -> bool:
    return _target is not None


def reload(source_dir: str | os.PathLike[str] | None = None) -> Report:
    """Rebuild the families whose sources have changed, swap them in, and report it.

    `source_dir` becomes the tree that this and later calls read. If anything fails, `SetupError`
    is raised and nothing is swapped.
    """
    global _root
    with _lock:
        root = _root if source_dir is None else Path(source_dir).expanduser().resolve()
        if not libraries.is_source_tree(root):
            raise SetupError(
                f"{root} is not a source tree: it has no runtime/operator.hpp.",
                fix="Name the folder that holds the families, or make one with edit_sources().",
            )
        _root = root
        return _swap_to(current_sources())


def edit_sources(folder: str | os.PathLike[str]) -> Path:
    """Copy the package's kernel sources to `folder`, and reload from there from now on.

    An earlier copy is kept as it is, with its edits.
    """
    copy = Path(folder).expanduser().resolve()
    if not libraries.is_source_tree(copy):
        libraries.copy_tree(copy)
    reload(copy)
    return copy


def current_sources() -> list[Library]:
    """What a reload would load."""
    with _lock:
        cells = [libraries.cell(_root, key) for key in _loaded if isinstance(key, Cell)]
        return [libraries.runtime(_root), *libraries.families(_root), *cells]


def is_loaded(sources: list[Library]) -> bool:
    return {_key(each): each for each in sources} == _libraries()


def run_cell(text: str) -> list[str]:
    """Build a notebook cell, make it the newest definition of its operators, and name them."""
    with _lock:
        cell = libraries.cell(_root, Cell(text, Path.cwd()))
        ((built, _),) = _load([cell])
        # All libraries must agree on the runtime's types. Otherwise the others can wait.
        same_runtime = _libraries().get(_RUNTIME) == libraries.runtime(_root)
        replaced = {key for key, each in _loaded.items() if each.is_replaced_by(built)}
        others = _libraries().values() if same_runtime else current_sources()
        _swap_to([*(each for each in others if _key(each) not in replaced), cell], newest=cell)
        return list(built.operators)


def drop_cells() -> None:
    with _lock:
        if _loaded:
            _swap_to([each for each in _libraries().values() if not each.cell])


def _key(library: Library) -> _Key:
    return library.cell or library.name


def _libraries() -> dict[_Key, Library]:
    return {key: each.library for key, each in _loaded.items()}


def _load(wanted: list[Library]) -> list[tuple[Loaded, bool]]:
    """Each with whether it was cached."""
    if not _target:
        raise SetupError("There is no xpu device to load operators for.", fix=NO_DEVICE_FIX)
    builds = zip(wanted, obtain(wanted, _target, open_library), strict=True)
    return [(checked(library, built.value), built.was_cached) for library, built in builds]


def _swap_to(wanted: list[Library], newest: Library | None = None) -> Report:
    global _loaded
    started, before = time.monotonic(), _libraries()
    changed = [each for each in wanted if each is newest or each != before.get(_key(each))]
    after = {key: each for key, each in _loaded.items() if key in map(_key, wanted)}
    changes = []
    for library, (loaded, was_cached) in zip(changed, _load(changed), strict=True):
        files = changed_files(before.get(_key(library)), library)
        # A shared header or a script reloads a library without making it the newest definition.
        own_code = (
            file for file in files if file.startswith(f"{library.name}/") and file in library.files
        )
        if library is newest or (not library.cell and any(own_code)):
            after.pop(_key(library), None)
        after[_key(library)] = loaded
        changes.append(Change(library.name, "cached" if was_cached else "compiled", files))

    if changes or after.keys() != before.keys():
        operators = newest_definitions(after.values())
        running = {operator.handle for operator in operators.values()}
        after = {
            k: each for k, each in after.items() if each.handle in running or isinstance(k, str)
        }
        faults.attach(after[_RUNTIME].handle, running)
        registry.install(operators, "XPU")
        _loaded = after
    changes += [Change(each.name, "removed") for key, each in before.items() if key not in after]
    return Report(tuple(changes), time.monotonic() - started)


def _free_lock_in_child() -> None:
    """The thread that holds it is not forked."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_free_lock_in_child)
