"""The finished work in a run's folder."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mammojax.files import atomic, remove, write_json
from mammojax.models.saving import is_whole_model
from mammojax.models.stacking import member_folders
from mammojax.runs.identity import Record
from mammojax.selection.splits import Split
from mammojax.training import hosts


class FoldResult(NamedTuple):
    rows: np.ndarray
    probabilities: np.ndarray
    train_seconds: float
    predict_seconds: float
    threshold: float = np.nan
    """For screening, set on the training set."""
    threshold_source: str = ""
    learning_curve: np.ndarray = np.zeros((0, 3))
    inner_rows: np.ndarray = np.zeros(0, int)
    """Of a stack's member: the training rows that it scored out of fold."""
    inner_probabilities: np.ndarray = np.zeros((0, 0))
    outlines: bytes = b""
    """What `Reference.judge` found, if the model outlines lesions."""


@dataclass(frozen=True)
class Workdir:
    """Of several processes, the first writes here, and says what is finished."""

    path: Path

    def model(self, name: str) -> Path:
        return self.path / "models" / name

    def fold(self, name: str, split: Split) -> Path:
        return self.path / "folds" / name / f"{split.repeat}-{split.fold}.npz"

    def checkpoints(self, name: str) -> Path:
        return self.path / "folds" / name / "checkpoints"

    def earlier(self, maker: Record) -> Path:
        """Where the work of another version is kept."""
        return self.path / "earlier" / maker["code"]

    @hosts.by_leader
    def record(self) -> Record:
        """config.json. Its `earlier` has the `maker` of each model that other code began."""
        return json.loads((self.path / "config.json").read_bytes())

    @hosts.by_leader
    def set_aside(self, name: str) -> str | None:
        """Move away the work on a model, if other code began it, and say where to."""
        record = json.loads((self.path / "config.json").read_bytes())
        if not (maker := record["earlier"].pop(name, None)):
            return None
        for kind in ("models", "folds"):
            work, kept = self.path / kind / name, self.earlier(maker) / kind / name
            if work.exists():
                remove(kept)
                kept.parent.mkdir(parents=True, exist_ok=True)
                work.rename(kept)
        write_json(self.path / "config.json", record)
        return str(self.earlier(maker))

    @hosts.by_leader
    def drop_model(self, name: str) -> None:
        remove(self.model(name))

    @hosts.by_leader
    def drop_checkpoints(self, name: str) -> None:
        remove(self.checkpoints(name))

    @hosts.by_leader
    def has_model(self, name: str) -> bool:
        """A damaged one counts as none."""
        with suppress(OSError, ValueError):
            self.load_figures(name)
            folder = self.model(name)
            return all(map(is_whole_model, [folder, *member_folders(folder).values()]))
        return False

    def tested_rows(self, names: list[str], split: Split) -> np.ndarray | None:
        """The test set that one of these models finished under this split's number, if any did."""
        for name in names:
            with suppress(Exception):  # A damaged file counts as none.
                return self.load_fold(name, split).rows
        return None

    @hosts.by_leader
    def has_fold(self, name: str, split: Split) -> bool:
        """A damaged file counts as none, and so does one of other samples."""
        with suppress(Exception):
            return np.array_equal(self.load_fold(name, split).rows, split.test)
        return False

    @hosts.by_leader
    def save_fold(self, name: str, split: Split, result: FoldResult) -> None:
        with atomic(self.fold(name, split)) as scratch:
            np.savez(scratch, **result._asdict())

    def load_fold(self, name: str, split: Split) -> FoldResult:
        with np.load(self.fold(name, split)) as saved:
            return FoldResult(**{key: saved[key][()] for key in saved})

    @hosts.by_leader
    def save_figures(self, name: str, figures: dict[str, str]) -> None:
        """Keep the SVG that a model drew of itself, by caption."""
        write_json(self.path / "folds" / name / "figures.json", figures)

    def load_figures(self, name: str) -> dict[str, str]:
        path = self.path / "folds" / name / "figures.json"
        return json.loads(path.read_bytes()) if path.exists() else {}
