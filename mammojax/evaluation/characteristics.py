"""Who is in a data set, by class and by site: a paper's first table."""

from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.evaluation.intervals import defined


def characteristics(dataset: Dataset) -> dict[str, Any]:
    """{"all": part, "by_class": {class: part}, "by_site": {site: part}}, of the originals."""
    rows = np.flatnonzero(dataset.is_original)
    units = {"breasts": dataset.breasts, "exams": dataset.exams, "patients": dataset.patients}

    def part(own: np.ndarray) -> dict[str, Any]:
        return {
            "samples": len(own),
            **{name: len(np.unique(ids[own])) for name, ids in units.items() if ids is not None},
            "classes": _counts(dataset.labels[own]),
            "measures": {
                name: _quartiles(values[own]) for name, values in dataset.measures.items()
            },
            "categories": {
                name: _counts(values[own])
                for name, values in dataset.subgroups.items()
                if name not in dataset.measures and not (values == dataset.sites).all()
            },
        }

    def parts(keys: np.ndarray | None) -> dict[str, Any]:
        places = {} if keys is None else pd.Series(rows).groupby(keys[rows]).indices
        return {str(key): part(rows[own]) for key, own in places.items()}

    return {"all": part(rows), "by_class": parts(dataset.labels), "by_site": parts(dataset.sites)}


def _counts(values: np.ndarray) -> dict[str, int]:
    return pd.Series(values).value_counts().sort_index().to_dict()


def _quartiles(values: np.ndarray) -> dict[str, float | None]:
    quartiles = map(defined, pd.Series(values, dtype=float).quantile([0.25, 0.5, 0.75]))
    named = dict(zip(("q1", "median", "q3"), quartiles, strict=True))
    return named | {"missing": int(np.isnan(values).sum())}
