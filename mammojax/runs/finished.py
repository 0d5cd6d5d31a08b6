"""A finished run, read back from its workdir."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.privacy import without_names
from mammojax.errors import InputError, first_line
from mammojax.evaluation.levels import LEVELS
from mammojax.evaluation.predictions import without_formula_guards
from mammojax.models.saving import load_model


@dataclass(frozen=True)
class FinishedRun:
    """`record`, `metrics` and `predictions` are config.json, metrics.json and predictions.csv."""

    path: Path
    record: dict[str, Any]
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    classes: list[str]
    positive: str

    @classmethod
    def read(cls, path: Path) -> "FinishedRun":
        try:
            record, metrics = (
                json.loads((path / name).read_bytes()) for name in ("config.json", "metrics.json")
            )
            classes = sorted(metrics["data"]["classes"])
            table = _typed(
                pd.read_csv(path / "predictions.csv", dtype=str, na_filter=False), classes
            )
            return cls(path, record, metrics, table, classes, metrics["data"]["positive"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: not the workdir of a finished run, with its config.json, metrics.json "
                f"and predictions.csv ({first_line(error)})."
            ) from error

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The first row of each scored sample, by id."""
        return self.predictions.drop_duplicates("id").set_index("id")

    @property
    def has_images(self) -> bool:
        return self.metrics.get("predictors", {}).get("images", False)

    def features_of(self, model: str) -> list[str]:
        """The columns that a model was trained on."""
        combined = self.metrics.get("clinical", {}).get("models", {})
        if any(own["image_only"] == model for own in combined.values()):
            return []
        if "predictors" in self.metrics:
            return list(self.metrics["predictors"]["columns"])
        with suppress(InputError):  # Runs of the first release recorded them in the model alone.
            return list(getattr(load_model(self.path / "models" / model).inputs, "columns", ()))
        return []

    def dataset(self, data: Any = None) -> Dataset:
        """The run's data, read as the run read it: from `data`, or else from where it lay."""
        keys = {
            key: own for key, own in self.record["config"].get("data", {}).items() if key != "fold"
        }
        try:
            dataset = load_dataset(
                data or self._sources(), DataOptions(**keys), needs_images=self.has_images
            )
        except InputError as error:
            raise InputError(
                f"{self.path}: its data cannot be read again. {error} If it has moved, or the run "
                "hid its name, say where it is with --data."
            ) from error
        return without_names(dataset) if self.record.get("names_hidden") else dataset

    def _sources(self) -> list[Any]:
        """A relative path was given from the current folder, or from one above the workdir."""
        name = self.record["data"]
        for names in [name], name.split(" + "):
            for base in (Path(), *self.path.resolve().parents):
                if all((base / own).exists() for own in names):
                    return [base / own for own in names]
        return [name]  # A built-in name, perhaps.


def _typed(cells: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    table = without_formula_guards(cells).astype(dict.fromkeys(["group", "repeat", "fold"], int))
    for name in (f"p_{own}" for own in classes):
        table[name] = table[name].replace("", np.nan).to_numpy(object).astype(float)
    for name in table.columns.intersection(LEVELS):
        table[name] = table[name].astype(int) if table[name].str.isdigit().all() else None
    if "flagged" in table:
        table["flagged"] = table["flagged"].map({"True": True, "False": False})
    return table
