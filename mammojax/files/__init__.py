"""Writing files safely, knowing them again, and the place of the cache."""

from mammojax.files.cache_folder import cache_dir
from mammojax.files.ours import is_our_output
from mammojax.files.writing import (
    SCRATCH_PREFIX,
    atomic,
    file_digest,
    remove,
    require_room,
    write_csv,
    write_json,
    write_text,
)

__all__ = [
    "SCRATCH_PREFIX",
    "atomic",
    "cache_dir",
    "file_digest",
    "is_our_output",
    "remove",
    "require_room",
    "write_csv",
    "write_json",
    "write_text",
]
