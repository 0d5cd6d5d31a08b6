"""Writing files safely, knowing them again, and the place of the cache."""

from mammojax.files.cache_folder import cache_dir
from mammojax.files.ours import is_our_output
from mammojax.files.writing import (
    SCRATCH_PREFIX,
    atomic,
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
    "is_our_output",
    "remove",
    "require_room",
    "write_csv",
    "write_json",
    "write_text",
]
