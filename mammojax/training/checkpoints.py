"""Orbax checkpoints, from which a training that was killed resumes exactly."""

import json
import logging
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mammojax.errors import write_failure
from mammojax.training import hosts

_log = logging.getLogger(__name__)
_PLAN: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: str | Path, seconds: float) -> Iterator[None]:
    """Every network that trains in this block saves itself in `folder`, once in `seconds`.

    It resumes from there when it is trained again with the same data, settings and seed.
    """
    token = _PLAN.set((Path(folder).expanduser().absolute(), seconds))
    try:
        yield
    finally:
        _PLAN.reset(token)


class Checkpoint:
    """The latest checkpoint of one training: arrays, and notes that JSON can hold."""

    def __init__(self, root: Path, seconds: float, identity: Callable[[], str]) -> None:
        self._root, self._seconds, self._identity = root, seconds, identity
        self._since = time.monotonic()
        self.exists = False

    @classmethod
    def if_planned(cls, identity: Callable[[], str]) -> "Checkpoint | None":
        """`identity` names the training. A short one never calls it."""
        plan = _PLAN.get()
        return cls(*plan, identity) if plan else None

    @cached_property
    def _folder(self) -> Path:
        # The leader's, since hosts' inputs may differ in their last bits.
        return self._root / hosts.by_leader(self._identity)()

    def is_due(self) -> bool:
        return bool(hosts.anywhere(time.monotonic() - self._since >= self._seconds))

    def save(self, step: int, arrays: Any, notes: dict[str, Any]) -> None:
        from orbax.checkpoint import v1 as orbax  # Slow to import.

        leaves, path = [np.asarray(leaf) for leaf in jax.tree.leaves(arrays)], self._folder
        described = {"notes": notes, "checksum": _checksum(leaves, notes)}
        latest = orbax.training.preservation_policies.LatestN(1)
        try:
            with orbax.training.Checkpointer(
                path, preservation_policy=latest, cleanup_tmp_directories=True
            ) as checkpointer:
                checkpointer.save(step, leaves, overwrite=True, custom_metadata=described)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as the latter.
            # Not through `hosts`, since the others may not have failed.
            for unfinished in path.glob(f"{step}.*"):
                shutil.rmtree(unfinished, ignore_errors=True)
            raise write_failure(path, error) from error
        self.exists, self._since = True, time.monotonic()

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        """NumPy arrays in the structure of `like`, and the notes. None if nothing whole is here."""
        if not hosts.by_leader(self._root.exists)():
            return None
        from orbax.checkpoint import v1 as orbax

        for step in _steps_in(self._folder):
            path = self._folder / str(step)
            try:
                leaves, described = orbax.load(path), orbax.metadata(path).custom_metadata
                assert isinstance(described, dict) and isinstance(leaves, list)
                if _checksum(leaves, described["notes"]) != described["checksum"]:
                    raise ValueError("it does not match its checksum")
                arrays = jax.tree.unflatten(jax.tree.structure(like), leaves)
            except Exception as error:  # Each of Orbax's parsers has errors of its own.
                cause = str(error).partition("\n")[0][:200]
                _log.warning("%s is damaged, so its steps are trained again: %s", path, cause)
                hosts.by_leader(_remove)(path)  # It would count as the latest.
                continue
            _log.info("Resuming from step %d", step)
            self.exists = True
            return arrays, described["notes"]
        return None


def _remove(folder: Path) -> None:
    shutil.rmtree(folder)


def _checksum(leaves: list[np.ndarray], notes: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for leaf in leaves:
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


@hosts.by_leader
def _steps_in(folder: Path) -> list[int]:
    """Latest first. Orbax gives a checkpoint its name only when it is whole."""
    return sorted(
        (int(path.name) for path in folder.glob("*") if path.name.isdigit()), reverse=True
    )
