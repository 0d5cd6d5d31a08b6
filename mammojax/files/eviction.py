"""Keeping the cache within its limit, without deleting what a running process may read.

Each process that uses the cache holds a lock file. The last one to end deletes the entries that
have gone unused the longest.
"""

import atexit
import logging
import math
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from mammojax.errors import InputError
from mammojax.files.cache_folder import PRIVATE

GIGABYTE = 10**9
IMAGES_FOLDER = re.compile(r"images-(1|[0-9a-f]{16})")

_DEFAULT_GIGABYTES = 50
_LOCKS, _COMPILED = "in-use", "compiled"
# Listing a large cache takes seconds, so a process that added little does it at most daily.
_LITTLE, _CHECK_SECONDS = 0.01, 24 * 3600
# The cache is read-only, or its file system has no locks.
_NO_LOCK = OSError, NotImplementedError

_log = logging.getLogger(__name__)


class Entry(NamedTuple):
    last_used: float
    size: int
    path: str


def limit_bytes() -> float:
    """`$MAMMOJAX_CACHE_GB`, or 50 GB."""
    text, gigabytes = os.environ.get("MAMMOJAX_CACHE_GB") or _DEFAULT_GIGABYTES, math.nan
    with suppress(ValueError):
        gigabytes = float(text)
    if not gigabytes >= 0:
        raise InputError(f"MAMMOJAX_CACHE_GB must be a number of gigabytes, or inf; got {text!r}.")
    return gigabytes * GIGABYTE


def own_folders(cache: Path) -> list[Path]:
    """Those whose files can be computed again. Anything else in `cache` is left alone."""
    return [
        folder
        for folder in sorted(cache.glob("*"))
        if (folder.name == _COMPILED or IMAGES_FOLDER.fullmatch(folder.name))
        and not folder.is_symlink()
    ]


def entries(folder: Path) -> Iterator[Entry]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = (path := Path(parent, name)).lstat()
                yield Entry(status.st_mtime, status.st_size, str(path))


def trim(cache: Path, limit: float) -> list[Entry] | None:
    """Delete the oldest entries beyond `limit` bytes, and return them. None if it is in use."""
    with _gate(cache):
        if any(map(_is_held, (cache / _LOCKS).glob("*.user"))):
            return None
        found = sorted(entry for folder in own_folders(cache) for entry in entries(folder))
        excess, deleted = sum(entry.size for entry in found) - limit, []
        for entry in found:
            if excess <= 0:
                break
            with suppress(OSError):
                Path(entry.path).unlink()
                excess -= entry.size
                deleted.append(entry)
        (cache / _LOCKS / "checked").touch()
        return deleted


class Lease:
    """This process's use of a cache, until it ends.

    Attributes:
        written: the bytes that it has added.
    """

    def __init__(self, cache: Path) -> None:
        self.cache, self.limit, self.written = cache, limit_bytes(), 0
        self._start, self._process = time.time(), os.getpid()
        self._lock = FileLock(cache / _LOCKS / f"{uuid.uuid4().hex}.user", thread_local=False)
        with suppress(*_NO_LOCK), _gate(cache):
            self._lock.acquire()
            atexit.register(self.end)

    def end(self) -> None:
        atexit.unregister(self.end)
        if os.getpid() != self._process or not self.cache.is_dir():
            return
        with suppress(*_NO_LOCK):
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)
            deleted = self._is_due() and trim(self.cache, self.limit)
            if deleted and deleted[-1].last_used > self._start:
                _log.warning(
                    "This run needed more than the cache's %g GB, so the next will compute some of "
                    "it again. MAMMOJAX_CACHE_GB sets the limit.",
                    self.limit / GIGABYTE,
                )

    def _is_due(self) -> bool:
        checked = self.cache / _LOCKS / "checked"
        age = time.time() - checked.stat().st_mtime if checked.exists() else math.inf
        return self.written > _LITTLE * self.limit or age > _CHECK_SECONDS


@contextmanager
def _gate(cache: Path) -> Iterator[None]:
    """No process starts to use the cache while another deletes from it."""
    (cache / _LOCKS).mkdir(PRIVATE, exist_ok=True)
    with FileLock(cache / _LOCKS / "gate"):
        yield


def _is_held(path: Path) -> bool:
    """A lock that a killed process left is deleted."""
    try:
        with FileLock(path, timeout=0):
            pass
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False
