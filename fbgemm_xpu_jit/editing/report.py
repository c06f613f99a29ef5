"""What a reload did."""

from dataclasses import dataclass

from ..building.libraries import Library


@dataclass(frozen=True)
class Change:
    """`files` are paths in the source tree."""

    library: str
    status: str  # "compiled", "cached" or "removed"
    files: tuple[str, ...] = ()

    def __str__(self) -> str:
        how = {"cached": "from the cache"}.get(self.status, self.status)
        return f"{self.library} {how}" + f" ({', '.join(self.files)})" * bool(self.files)


@dataclass(frozen=True, repr=False)
class Report:
    """True if anything changed."""

    changes: tuple[Change, ...]
    seconds: float

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __repr__(self) -> str:
        if not self:
            return "Nothing changed."
        return f"Reloaded in {self.seconds:.2f} s: {'; '.join(map(str, self.changes))}"


def changed_files(old: Library | None, new: Library) -> tuple[str, ...]:
    if not old:
        return ()
    before, after = ({**each.files, **each.scripts}.items() for each in (old, new))
    return tuple(sorted({file for file, _ in before ^ after}))
