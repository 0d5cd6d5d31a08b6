"""Writing files whole or not at all."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from mammojax.errors import write_failure

SCRATCH_PREFIX = ".mammojax-scratch-"
# A spreadsheet runs a cell that starts like this as a formula. Signed numbers are harmless.
_FORMULA = re.compile(r"(?![+-][\d.]*$)[=+\-@\t\r]")


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path for a file or a flat folder, and rename it to `path` on success.

    A file that is replaced keeps its mode and its group.

    Args:
        durable: whether to wait for the disk first, so that a power cut leaves no empty file.
    """
    scratch = path.with_name(f"{SCRATCH_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if replaces := path.is_file():
            scratch.touch(0o600)
        yield scratch
        if durable:
            for written in scratch.iterdir() if scratch.is_dir() else [scratch]:
                with written.open("r+b") as file:
                    os.fsync(file)
        if replaces:
            _copy_access(path, scratch)
        scratch.replace(path)
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        remove(scratch)


def _copy_access(source: Path, target: Path) -> None:
    with suppress(OSError):  # Some file systems have no modes, and a group may not be the user's.
        if (group := source.stat().st_gid) != target.stat().st_gid:
            shutil.chown(target, group=group)
        shutil.copymode(source, target)


def require_room(path: Path, size: float, purpose: str) -> None:
    """Refuse work whose `size` in bytes cannot fit on the disk of `path`."""
    disk = shutil.disk_usage(next(p for p in (path, *path.absolute().parents) if p.exists()))
    if disk.total and disk.free < size:  # Some network drives report no size at all.
        raise OSError(
            f"{path}: its disk has {disk.free / 1e6:,.0f} MB of free space, but {purpose} will "
            f"take {size / 1e6:,.0f} MB or more. Make room, or choose another place."
        )


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table whose text stays text in a spreadsheet."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(map(_FORMULA.match, table[name].dropna().unique())):
            safe[name] = table[name].map(_as_text, na_action="ignore")
    with atomic(path) as scratch:
        safe.rename(columns=_as_text).to_csv(scratch, index=False)


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
