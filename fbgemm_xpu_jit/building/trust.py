"""Loading a library runs its code, so only its user or root may have been able to write it."""

import os
import stat
from pathlib import Path

from ..errors import SetupError

_ROOT = 0
_NOBODY = 65534  # how a rootless container sees the folders of the host's root


def require_private(path: Path) -> None:
    _refuse_if_shared(path, is_above=False)


def require_private_folder(folder: Path) -> None:
    """`folder` is resolved. Whoever can write one above it can put another in its place."""
    for each in filter(Path.exists, (*reversed(folder.parents), folder)):
        _refuse_if_shared(each, is_above=each != folder)


def _refuse_if_shared(path: Path, is_above: bool) -> None:
    status = path.lstat()
    others_write = status.st_mode & stat.S_IWOTH or (
        status.st_mode & stat.S_IWGRP and not _group_is_only_us(path, status.st_gid)
    )
    if status.st_uid not in (os.geteuid(), _ROOT, *[_NOBODY] * is_above):
        problem, fix = f"belongs to another user ({status.st_uid})", "Set"
    elif others_write and not (is_above and status.st_mode & stat.S_ISVTX):
        problem = "can be written by other users"
        fix = "Take that right away with `chmod go-w` and run `fbgemm-xpu-jit cache clean`, or set"
    else:
        return
    raise SetupError(
        f"Refusing to load libraries that someone else could have replaced: {path} {problem}.",
        fix=f"{fix} FBGEMM_XPU_JIT_CACHE_DIR to a folder of your own.",
    )


def _group_is_only_us(path: Path, group_id: int) -> bool:
    """Many distributions give each user a group, and make new folders writable by it."""
    import grp  # here, so that Windows gets as far as being told that it is unsupported
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(group_id)
        # With an access list, the group's bits also stand for the users that it names.
        listed = "system.posix_acl_access" in os.listxattr(path)
    except (KeyError, OSError):
        return False
    is_ours = group_id == user.pw_gid and {group.gr_name, *group.gr_mem} == {user.pw_name}
    return is_ours and not listed
