"""The disk cache's entries. Each ends in a checksum, and a damaged one counts as missing."""

import functools
import io
import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mammojax.files import atomic, cache_dir
from mammojax.files.cache_folder import PRIVATE
from mammojax.files.code import code_digest
from mammojax.files.eviction import IMAGES_FOLDER, Lease

_CHECKSUM_BYTES = 4
_UNUSED_SECONDS = 30 * 24 * 3600
# How exactly an entry's last use is recorded.
_USE_SECONDS = 600
# Hashes of the states in which this process has found entries whole.
_verified: set[int] = set()


def cache_path(digest: str, kind: str, code: tuple[str, ...] = ("mammojax.data.images",)) -> Path:
    """Where an entry lies.

    Args:
        code: the modules that compute it. An edit to them or to what they import, or an upgrade
            of their libraries, leads to another folder, so no entry is ever stale.
    """
    return _folder(cache_dir(), code) / f"{digest[:2]}/{digest}-{kind}"


@functools.cache
def _folder(cache: Path, code: tuple[str, ...]) -> Path:
    """The folder of this code's entries. Those that nothing has used for a month are deleted."""
    _lease(cache)
    own = cache / f"images-{code_digest(*code)}"
    for folder in cache.glob("images-*"):
        with suppress(OSError):  # It is another user's, or another run has just deleted it.
            if folder == own:
                folder.touch()
            if IMAGES_FOLDER.fullmatch(folder.name):
                folder.chmod(PRIVATE)
                if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(folder)
    return own


@functools.cache
def _lease(cache: Path) -> Lease:
    return Lease(cache)


def save_entry(path: Path, content: bytes) -> None:
    """`path` is from `cache_path`."""
    path.parents[1].mkdir(PRIVATE, parents=True, exist_ok=True)
    with atomic(path, durable=False) as scratch:
        scratch.write_bytes(content + _checksum(content))
    _lease(path.parents[2]).written += len(content)


def read_entry(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        if time.time() - path.stat().st_mtime > _USE_SECONDS:
            os.utime(path)
    content = stored[:-_CHECKSUM_BYTES]
    return content if stored[-_CHECKSUM_BYTES:] == _checksum(content) else None


def is_whole(path: Path) -> bool:
    """Reads an entry only the first time, or when it has changed."""
    try:
        status = path.stat()
    except OSError:
        return False
    state = hash((path, status.st_size, status.st_ctime_ns))
    if state not in _verified and read_entry(path) is not None:
        _verified.add(state)
    return state in _verified


def save_array(path: Path, values: np.ndarray) -> None:
    buffer = io.BytesIO()
    np.save(buffer, values)
    save_entry(path, buffer.getvalue())


def load_array(path: Path) -> np.ndarray:
    """Of an entry that `is_whole`."""
    content = io.BytesIO(path.read_bytes())
    return np.load(content)


def map_array(path: Path) -> np.ndarray:
    """The same, read only where it is used."""
    return np.load(path, mmap_mode="r")


def cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if is_whole(path):
        return load_array(path)
    values = compute()
    save_array(path, values)
    return values


def _checksum(content: bytes) -> bytes:
    # Started from 1, so that a file of zeros fails.
    return zlib.crc32(content, 1).to_bytes(_CHECKSUM_BYTES)
