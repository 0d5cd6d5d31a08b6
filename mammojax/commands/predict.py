"""Using a saved model on new samples."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mammojax.data.images.collection import ImageArray
from mammojax.data.inputs import Inputs
from mammojax.errors import listing
from mammojax.evaluation.predictions import prediction_columns
from mammojax.models.inputs import ImageInput
from mammojax.models.new_samples import new_images, new_rows
from mammojax.models.saving import Model, load_model
from mammojax.training import cache_compilations

# Up to this many images are read at once, which spares starting a background reader.
_FEW_IMAGES = 16


class Applied(NamedTuple):
    """A model, some samples, and what it made of them."""

    model: Model
    samples: Inputs
    X: Any
    probabilities: np.ndarray
    unfamiliar: np.ndarray

    def table(self, ids: list[str]) -> pd.DataFrame:
        model, thresholds = self.model, self.thresholds()
        columns = prediction_columns(self.probabilities, model.classes, model.positive, thresholds)
        table = pd.DataFrame({"id": ids, **columns, **self.marks()})
        return table.assign(trained_on="synthetic data") if model.synthetic else table

    def thresholds(self) -> Any:
        """Each sample's screening threshold, or NaN. A row too empty to judge is never cleared."""
        if not self.model.screening:
            return np.nan
        return np.where(self._lacks_values(), 0, self.model.screening.threshold)

    def marks(self) -> dict[str, np.ndarray]:
        """The column `unfamiliar` and, if any cell was missing, `imputed`."""
        counts = self.samples.gaps().to_numpy().sum(axis=1)
        return {"unfamiliar": self.unfamiliar} | ({"imputed": counts} if counts.any() else {})

    def imputed(self) -> dict[str, int]:
        """The number of imputed cells in each column that has any."""
        counts = self.samples.gaps().sum().sort_values(ascending=False, kind="stable")
        return {str(name): int(count) for name, count in counts.items() if count}

    def notes(self) -> list[str]:
        """What to know before trusting the predictions."""
        notes, lacks_values = self.notes_on_gaps(), self._lacks_values()
        if far := (self.unfamiliar & ~lacks_values).sum():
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
        if empty := self._lacks_values().sum():
            marks = "unfamiliar and flagged" if self.model.screening else "unfamiliar"
            notes.append(
                f"{empty} row(s) have too few values to be judged, and are marked {marks}."
            )
        return notes

    def _lacks_values(self) -> np.ndarray:
        return self.model.familiarity.lacks_values(self.samples)


def predict(model: str | Path, data: str | Path) -> pd.DataFrame:
    """`id`, `predicted`, `p_<class>`, `flagged` and `unfamiliar` for each sample.

    `flagged` is the screening threshold's answer. `unfamiliar` marks a sample far from the training
    data or with too few values, whose prediction deserves no trust. Where a table has gaps or
    unknown categories, `imputed` counts them in each row.

    Args:
        model: a run's `models/NAME` folder.
        data: a table with the model's columns in any order; or an image, a folder or a manifest.
            Labels are not needed.
    """
    saved = load_model(model)
    ids, samples = read_samples(saved, data)
    return apply(saved, samples).table(ids)


def read_samples(model: Model, data: str | Path) -> tuple[list[str], Inputs]:
    if isinstance(inputs := model.inputs, ImageInput):
        return new_images(data, inputs.size, inputs.bit_depth, inputs.crops)
    return new_rows(data, inputs.columns, inputs.missing)


def apply(model: Model, samples: Any) -> Applied:
    cache_compilations()
    X = model.inputs.of(samples)
    if isinstance(X, ImageArray) and len(X) <= _FEW_IMAGES:
        X = np.asarray(X)
    unfamiliar = model.familiarity.is_unfamiliar(samples, model.image_size)
    return Applied(model, samples, X, model.pipeline.predict_proba(X), unfamiliar)
