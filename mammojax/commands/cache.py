"""The `cache` command: what the disk cache holds, and emptying it."""

from mammojax.errors import InputError
from mammojax.files import cache_dir
from mammojax.files.eviction import GIGABYTE, IMAGES_FOLDER, entries, limit_bytes, own_folders, trim


def describe_cache() -> list[str]:
    cache = cache_dir()
    sizes: dict[str, list[int]] = {"Images and features": [], "Compiled programs": []}
    images, programs = sizes.values()
    for folder in own_folders(cache):
        own = images if IMAGES_FOLDER.fullmatch(folder.name) else programs
        own += [entry.size for entry in entries(folder)]
    return [
        f"Cache: {cache} (MAMMOJAX_CACHE)",
        *(f"{name}: {_megabytes(sum(own))} in {len(own):,} file(s)" for name, own in sizes.items()),
        f"Limit: {limit_bytes() / GIGABYTE:g} GB (MAMMOJAX_CACHE_GB)",
    ]


def shrink_cache(clear: bool) -> str:
    """To nothing, or else to its limit."""
    deleted = trim(cache_dir(), -1 if clear else limit_bytes())
    if deleted is None:
        raise InputError("A running process is using the cache. Try again when it has ended.")
    return f"Deleted {_megabytes(sum(entry.size for entry in deleted))} in {len(deleted):,} file(s)"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
