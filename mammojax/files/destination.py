"""Where `--out` may write: never over an input, or over anything that the user has made."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mammojax.errors import InputError
from mammojax.files.cache_folder import cache_dir
from mammojax.files.writing import file_digest, write_json


@dataclass(frozen=True)
class Destination:
    """A file or a flat folder to write. It is checked at once, before any work is spent.

    The cache remembers what was written where, so that any later change is seen.

    Attributes:
        inputs: what the command reads.
        looks_unchanged: whether a file that the cache does not know is still wholly our output.
    """

    out: Path
    inputs: Iterable[str | Path | None]
    looks_unchanged: Callable[[Path], bool]
    is_folder: bool = False

    def __post_init__(self) -> None:
        self._check()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the path to write. That of a link is its target, so the link stays."""
        self._check()
        with suppress(OSError):  # A cache that cannot be written to stops no prediction.
            self._record.unlink()
        before = self._states()
        yield self._target
        # A folder may hold files of the user's too.
        written = [path for path, state in self._states().items() if state != before.get(path)]
        with suppress(OSError):
            write_json(self._record, _digests(written))

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.out))

    @property
    def _record(self) -> Path:
        return cache_dir() / "written" / hashlib.sha256(os.fsencode(self._target)).hexdigest()

    def _states(self) -> dict[Path, tuple[int, int]]:
        paths = self._target.glob("*") if self.is_folder else [self._target]
        return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in paths if p.is_file()}

    def _check(self) -> None:
        if self._target.is_symlink():
            raise InputError(f"{self.out}: is a loop of links. Choose another --out.")
        if self.out.exists() and (problem := self._problem()):
            raise InputError(f"{self.out}: {problem}. Choose another --out, or move that away.")

    def _problem(self) -> str | None:
        inputs = [Path(own).expanduser() for own in self.inputs if own]
        if any(own.exists() and own.samefile(self.out) for own in inputs):
            return "is an input of this command"
        if self.out.is_dir() != self.is_folder:
            return "is a file" if self.is_folder else "is a folder, but --out names a file"
        if not self.is_folder:
            status = self.out.stat()
            if not self.out.is_file():
                return "is a pipe or a device, but --out names a file"
            if status.st_nlink > 1:
                return "has other hard links, which would be cut off"
            if not status.st_mode & 0o222:
                return "is read-only"
            if not status.st_size:
                return None
        try:
            written = json.loads(self._record.read_bytes())
        except (OSError, ValueError):
            is_ours = self.looks_unchanged(self.out)
            return None if is_ours else "exists, and is no unchanged output of this command"
        if any(written.get(name, own) != own for name, own in _digests(self._states()).items()):
            return "has been changed since mammojax wrote it"
        return None


def _digests(paths: Iterable[Path]) -> dict[str, str]:
    """Of each file's content, by that of its name."""
    return {hashlib.sha256(os.fsencode(p.name)).hexdigest(): file_digest(p) for p in paths}
