"""The place of the cache."""

import functools
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

PRIVATE = 0o700


def cache_dir() -> Path:
    """The folder for whatever can be computed again: `$MAMMOJAX_CACHE`, or the user's cache."""
    return _cache_dir(os.environ.get("MAMMOJAX_CACHE"))


@functools.cache
def _cache_dir(chosen: str | None) -> Path:
    folder = Path(chosen or platformdirs.user_cache_dir("mammojax")).expanduser()
    with suppress(OSError):  # Whatever must write there will say so.
        folder.mkdir(PRIVATE, parents=True, exist_ok=True)
    return folder
