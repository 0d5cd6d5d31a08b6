"""Predictions for whole breasts, exams and patients, and the headline metrics of their parts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mammojax.evaluation.intervals import Estimate, defined
from mammojax.evaluation.levels import LEVELS, combine_probabilities, combine_scores
from mammojax.evaluation.predictions import against_rest, prediction_columns, rest_of

# (predictions, classes) -> each model's headline metrics.
Score = Callable[[pd.DataFrame, list[str]], dict[str, dict[str, Estimate]]]


def score_subgroups(
    predictions: pd.DataFrame, columns: list[str], classes: list[str], positive: str, score: Score
) -> dict[str, Any]:
    """{column: {value: {"samples", "positives", "models"}}}"""
    return {
        column: {
            value: counts(rows, positive) | {"models": score(rows, classes)}
            for value, rows in predictions.groupby(column, observed=True)
        }
        for column in columns
    }


def spread(parts: dict[str, Any]) -> dict[str, Any]:
    """{model: {metric: {"mean", "sd", "min", "max"}}}, over the parts where a metric is defined."""
    values = pd.DataFrame(
        [
            {
                (model, metric): own["value"]
                for model, scores in part["models"].items()
                for metric, own in scores.items()
            }
            for part in parts.values()
        ],
        dtype=float,
    )
    found: dict[str, Any] = {}
    for (model, metric), own in values.items():
        figures = {"mean": own.mean(), "sd": own.std(), "min": own.min(), "max": own.max()}
        found.setdefault(model, {})[metric] = {key: defined(figures[key]) for key in figures}
    return found


def counts(rows: pd.DataFrame, positive: str, unit: str = "samples") -> dict[str, Any]:
    return {
        unit: rows["id"].nunique(),
        "positives": rows["id"][rows["label"] == positive].nunique(),
    }


def levels_in(predictions: pd.DataFrame) -> list[str]:
    """The levels at which some unit has several samples that were scored together."""
    return [
        level
        for level in _named_levels(predictions)
        if predictions.duplicated(["model", "repeat", level]).any()
    ]


def at_level(
    predictions: pd.DataFrame, level: str, classes: list[str], positive: str
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each unit of `level`, with its running number as `id`; and the rows' classes.

    A unit is positive if any of its samples is. If some unit has samples of several classes, all
    classes but `positive` become one.
    """
    names, columns = _named_levels(predictions), [f"p_{name}" for name in classes]
    parts = []
    for _, rows in predictions.groupby(["model", "repeat"], sort=False):
        hierarchy = {name: rows[name].to_numpy() for name in names}
        if rows[columns[0]].notna().all():
            firsts, combined = combine_probabilities(rows[columns].to_numpy(), hierarchy, level)
            answers = prediction_columns(combined, classes, positive)
        else:
            calls = (rows["predicted"] == positive).where(rows["predicted"].notna())
            readings = np.column_stack([rows["score"], calls]).astype(float)
            firsts, combined = combine_scores(readings, hierarchy, level)
            (other,) = set(classes) - {positive}
            called = pd.Series(np.where(combined[:, 1] > 0.5, positive, other))
            answers = {
                "score": combined[:, 0],
                "predicted": called.mask(np.isnan(combined[:, 1])).to_numpy(),
            }
        units = rows.iloc[firsts]
        is_sick = units[level].isin(rows[level][rows["label"] == positive])
        parts.append(
            units.assign(**answers, id=units[level], label=units["label"].mask(is_sick, positive))
        )
    table = pd.concat(parts, ignore_index=True).drop(columns="flagged", errors="ignore")
    if len(classes) > 2 and predictions.drop_duplicates([level, "label"])[level].duplicated().any():
        return against_rest(table, classes, positive), [rest_of(positive), positive]
    return table, classes


def _named_levels(predictions: pd.DataFrame) -> list[str]:
    return [own for own in LEVELS if own in predictions and predictions[own].notna().all()]
