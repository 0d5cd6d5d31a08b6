"""Progress bars, drawn on standard error when a person is watching."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def with_progress(items: Iterable[T], total: int, title: str, show: bool = True) -> Iterable[T]:
    console = Console(stderr=True)
    if not (show and (console.is_interactive or console.is_jupyter)):
        return items
    return track(items, title, total=total, console=console, transient=True)
