"""The error for everything that stops the operators from being built or loaded."""

from pathlib import Path


class SetupError(ImportError):
    """States the cause, the fix and, where there is one, the log."""

    def __init__(self, cause: str, fix: str = "", log: Path | None = None) -> None:
        lines = cause, fix and f"Fix: {fix}", f"Log: {log}" if log else ""
        super().__init__("\n".join(filter(None, lines)))
        self.cause, self.fix = cause, fix
