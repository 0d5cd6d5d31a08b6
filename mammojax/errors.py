"""Errors that the user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """A file, config or argument cannot be used. The message names it and the cause."""


class DataError(InputError):
    """`flags` are the command line's arguments that fix the fault, placeholders in capitals."""

    def __init__(self, message: str, flags: list[str] | None = None) -> None:
        super().__init__(message)
        self.flags = flags or []


class MissingColumn(InputError):
    """A `data` key names a column that the data lacks."""

    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key.removeprefix("data.")


class TrainingError(RuntimeError):
    """Training cannot continue, as when the loss becomes NaN."""


class ModelsFailed(TrainingError):
    """Some of a run's models failed. `results` has those of the others, which are written too."""

    def __init__(self, message: str, results: Any = None) -> None:
        super().__init__(message)
        self.results = results


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, and count those past `most`."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def first_line(error: BaseException) -> str:
    """A library's message, without the stack or the essay that may follow it."""
    return str(error).strip().partition("\n")[0][:500] or type(error).__name__


def occupied(path: Path, names: list[str]) -> InputError:
    return InputError(
        f"{path}: already holds {listing(names)}, which would be overwritten. Choose another "
        "--workdir."
    )


def write_failure(path: Path, error: Exception) -> OSError:
    cause = getattr(error, "strerror", None) or first_line(error)
    return OSError(
        f"{path}: could not be written ({cause}). Check that its disk has room and can be written "
        "to. The same command then resumes from the finished work."
    )
