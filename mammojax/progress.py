"""Progress: a bar on standard error when a person is watching, and else lines in the log."""

import logging
from collections.abc import Iterable, Iterator
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import track

_LOG_SECONDS = 30
_log = logging.getLogger(__name__)


def with_progress[T](items: Iterable[T], total: int, title: str, show: bool = True) -> Iterable[T]:
    if not show:
        return items
    console = Console(stderr=True)
    if console.is_interactive or console.is_jupyter:
        return track(items, title, total=total, console=console, transient=True)
    return _logged(items, total, title)


def _logged[T](items: Iterable[T], total: int, title: str) -> Iterator[T]:
    start = last = monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = monotonic()
        if now - last >= _LOG_SECONDS and done < total:
            last, left = now, timedelta(seconds=round((now - start) * (total - done) / done))
            _log.info("%s: %d%%, %s left", title, 100 * done // total, left)
