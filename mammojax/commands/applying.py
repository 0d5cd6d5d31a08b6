"""Reading samples as a saved model needs them, and its answers for those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.inputs import Inputs
from mammojax.data.loading import Data, find_table, load_unlabelled
from mammojax.data.tables.features import Schema
from mammojax.data.tables.reading import table_dataset
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import listing
from mammojax.evaluation.predictions import prediction_columns
from mammojax.models.inputs import ImageInput, TableInput
from mammojax.models.new_samples import at_depth, exported_features
from mammojax.models.saving import Model, load_model, load_training
from mammojax.models.stacking import CLINICAL, IMAGES, OF_IMAGES, member_folders, member_logits
from mammojax.selection.thresholds import OperatingPoint
from mammojax.training import cache_compilations


class Applied(NamedTuple):
    """A model, some samples, and what it made of them."""

    model: Model
    samples: Inputs
    X: Any
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    gaps: pd.DataFrame
    lacks_values: np.ndarray

    def table(self, ids: list[str]) -> pd.DataFrame:
        model, thresholds = self.model, self.thresholds(self.model.screening)
        columns = prediction_columns(self.probabilities, model.classes, model.positive, thresholds)
        table = pd.DataFrame({"id": ids, **columns, **self.marks()})
        return table.assign(trained_on="synthetic data") if model.synthetic else table

    def thresholds(self, screening: OperatingPoint | None) -> Any:
        """Each sample's screening threshold, or NaN. A row too empty to judge is never cleared."""
        return np.where(self.lacks_values, 0, screening.threshold) if screening else np.nan

    def marks(self) -> dict[str, np.ndarray]:
        """The column `unfamiliar` and, if any cell was missing, `imputed`."""
        counts = self.gaps.to_numpy().sum(axis=1)
        return {"unfamiliar": self.unfamiliar} | ({"imputed": counts} if counts.any() else {})

    def imputed(self) -> dict[str, int]:
        """The number of imputed cells in each column that has any."""
        counts = self.gaps.sum().sort_values(ascending=False, kind="stable")
        return {str(name): int(count) for name, count in counts.items() if count}

    def notes(self) -> list[str]:
        """What to know before trusting the predictions."""
        notes = self.notes_on_gaps()
        if far := (self.unfamiliar & ~self.lacks_values).sum():
            notes.append(
                f"{far} sample(s) are far from the training data: see the column unfamiliar."
            )
        return notes

    def notes_on_gaps(self) -> list[str]:
        notes = []
        if imputed := self.imputed():
            rows = np.count_nonzero(self.marks()["imputed"])
            notes.append(
                f"{sum(imputed.values())} cell(s) in {rows} row(s) are empty or hold a category "
                "that the model does not know, and were imputed: see the column imputed. They "
                f"are in {listing(f'{name} ({count})' for name, count in imputed.items())}."
            )
        if empty := self.lacks_values.sum():
            marks = "unfamiliar and flagged" if self.model.screening else "unfamiliar"
            notes.append(
                f"{empty} row(s) have too few values for a prediction, and are marked {marks}."
            )
        return notes


def apply(model: Model, samples: Any) -> Applied:
    cache_compilations()
    X = model.inputs.of(samples)
    unfamiliar = model.familiarity.is_unfamiliar(samples, model.image_size)
    marks = unfamiliar, samples.gaps(), model.familiarity.lacks_values(samples)
    return Applied(model, samples, X, model.pipeline.predict_proba(X), *marks)


@dataclass(frozen=True)
class Predictor:
    """A saved model and, if it is a stack, its members by role."""

    folder: Path
    model: Model
    members: dict[str, Model]

    @classmethod
    def load(cls, folder: str | Path, trust: Sequence[Any] = ()) -> Self:
        path = Path(folder).expanduser()
        members = {role: load_model(own, trust) for role, own in member_folders(path).items()}
        return cls(path, load_model(path, trust), members)

    @property
    def base(self) -> "Predictor":
        """The model that sees the samples themselves: this one, or a stack's image model."""
        if not self.members:
            return self
        return Predictor(member_folders(self.folder)[IMAGES], self.members[IMAGES], {})

    @property
    def columns(self) -> Schema | None:
        """Those that it reads from a table: its features, or the clinical variables."""
        return self._table and self._table.columns

    @property
    def _table(self) -> Any:
        inputs = self.members.get(CLINICAL, self.model).inputs
        return inputs if isinstance(inputs, TableInput) else None

    def read(self, sources: list[Data], options: DataOptions, is_labelled: bool) -> Dataset:
        """The model's columns are read, whatever `data.features` lists."""
        missing = (*options.missing, *(self._table.missing if self._table else ()))
        options, inputs = replace(options, features=(), missing=missing), self.base.model.inputs
        if not (isinstance(inputs, ImageInput) or self.reads_folders(sources)):
            tables = [_rows(own, options, inputs.columns, is_labelled) for own in sources]
            return load_dataset(tables, options) if is_labelled else tables[0]
        sizes, crops = (
            ([inputs.size], inputs.crops) if isinstance(inputs, ImageInput) else ([], False)
        )
        if is_labelled:
            dataset = load_dataset(sources, options, sizes, crops, True, self.columns)
        else:
            dataset = load_unlabelled(sources[0], options, self.columns, sizes, crops)
        images = dataset.inputs.as_images(dataset.name)
        if isinstance(inputs, ImageInput):
            images = at_depth(images, inputs.bit_depth, dataset.name)
        return replace(dataset, inputs=images)

    def reads_folders(self, sources: list[Data]) -> bool:
        """Whether this is a model of clinical variables, given images with their tables."""
        is_folder = [
            isinstance(own, str | Path) and Path(own).expanduser().is_dir() for own in sources
        ]
        return bool(self._table and any(is_folder) and self.fingerprints(of_images=True))

    def fingerprints(self, of_images: bool) -> dict[str, np.ndarray]:
        """Of its training samples."""
        kept = load_training(self.base.folder)
        if not of_images or isinstance(self.base.model.inputs, ImageInput):
            return kept
        return {key.removeprefix(OF_IMAGES): kept[key] for key in kept if key.startswith(OF_IMAGES)}

    def apply(self, dataset: Dataset) -> Applied:
        if not self.members:
            return apply(self.model, dataset.clinical or dataset.inputs)
        images = apply(self.members[IMAGES], dataset.inputs)
        clinical = apply(self.members[CLINICAL], dataset.clinical)
        scores = {IMAGES: images.probabilities, CLINICAL: clinical.probabilities}
        logits = member_logits(scores, self.model.classes)
        # An image can be judged even if all of its clinical values are missing.
        return images._replace(
            model=self.model,
            probabilities=self.model.pipeline.predict_proba(logits.values),
            unfamiliar=images.unfamiliar | (clinical.unfamiliar & ~clinical.lacks_values),
            gaps=clinical.gaps,
        )


def _rows(source: Data, options: DataOptions, columns: Schema, is_labelled: bool) -> Dataset:
    found = find_table(source)
    if isinstance(found, Sheet):
        return table_dataset(found, options, columns, is_labelled or None)
    return replace(found, inputs=exported_features(found, columns))
