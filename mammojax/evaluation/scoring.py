"""Every metric of a table of predictions: for its samples, levels, sites and subgroups."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mammojax.evaluation import breakdowns
from mammojax.evaluation.calibration import score_calibration
from mammojax.evaluation.comparisons import compare_models
from mammojax.evaluation.intervals import Estimate, estimate, score_models, score_splits
from mammojax.evaluation.levels import LEVELS
from mammojax.evaluation.metrics import HEADLINE, RARE_HEADLINE
from mammojax.evaluation.predictions import prediction_columns

# No model can have these names.
BASELINE, SHORTCUTS = "/baseline", "/shortcuts"
# The share of positives under which a disease counts as rare.
_RARE = 0.1


@dataclass(frozen=True)
class Scoring:
    """How a table shaped like predictions.csv is scored. Its model `SHORTCUTS` is a reference.

    Attributes:
        level: at which the labels are given. Models are compared there too.
        cross_validated: whether the scored samples also trained other folds' models.
        test_to_train: see `compare_models`.
    """

    classes: list[str]
    positive: str
    seed: int
    level: str
    cross_validated: bool
    test_to_train: float | None
    has_sites: bool

    def __call__(self, table: pd.DataFrame, subgroups: list[str]) -> dict[str, Any]:
        """The part of metrics.json that follows from predictions alone."""
        levels = {
            level: breakdowns.at_level(table, level, self.classes, self.positive)
            for level in breakdowns.levels_in(table)
        }
        labelled = levels.get(self.level, (table, self.classes))
        is_rare = bool(0 < (labelled[0]["label"] == self.positive).mean() < _RARE)
        score = functools.partial(self.headlines, is_rare=is_rare)
        metrics = self._in_full(table, self.classes) | dict.fromkeys(f"per_{own}" for own in LEVELS)
        for level, (rows, classes) in levels.items():
            scores = (
                self._in_full(rows, classes)
                if level == self.level
                else _shortcuts_apart({"models": score(rows, classes)})
            )
            metrics[f"per_{level}"] = breakdowns.counts(rows, self.positive, f"{level}s") | scores
        predictions = table[table["model"] != SHORTCUTS]
        if constant := _one_class(predictions):
            metrics["one_class"] = constant
        return metrics | {
            "headline_level": self.level if self.level in levels else "sample",
            "rare_disease": is_rare,
            "per_site": self._by_site(*labelled, score),
            "subgroups": breakdowns.score_subgroups(
                predictions, subgroups, self.classes, self.positive, score
            ),
            "folds": score_splits(predictions, self.classes, self.positive),
        }

    def headlines(
        self, rows: pd.DataFrame, classes: list[str], is_rare: bool = False
    ) -> dict[str, dict[str, Estimate]]:
        models, _ = score_models(
            rows, classes, self.positive, self.seed, self.cross_validated, not is_rare
        )
        keys = (*HEADLINE, *RARE_HEADLINE) if is_rare else HEADLINE
        return {name: {key: own[key] for key in keys} for name, own in models.items()}

    def _in_full(self, table: pd.DataFrame, classes: list[str]) -> dict[str, Any]:
        rows = pd.concat([table, self._majority_baseline(table, classes)], ignore_index=True)
        models, draws = score_models(rows, classes, self.positive, self.seed, self.cross_validated)
        del models[BASELINE]
        shortcuts, predictions = models.pop(SHORTCUTS, None), table[table["model"] != SHORTCUTS]
        for name, own in predictions.groupby("model", sort=False):
            models[name] |= score_calibration(own, self.positive, self.cross_validated)
            gain = draws[name]["accuracy"] - draws[BASELINE]["accuracy"]
            models[name]["accuracy_over_baseline"] = estimate(gain)
            if shortcuts:
                gain = draws[name]["auc"] - draws[SHORTCUTS]["auc"]
                models[name]["auc_over_shortcuts"] = estimate(gain)
        return {
            "models": models,
            "baseline": {key: estimate(values) for key, values in draws[BASELINE].items()},
            "shortcuts": shortcuts,
            "comparisons": compare_models(
                predictions, draws, self.positive, self.test_to_train, self.cross_validated
            ),
        }

    def _majority_baseline(self, table: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
        """The best that a constant answer can do: the class shares of the scored samples."""
        rows = table.loc[table["model"] == table["model"].iloc[0], ["group", "repeat", "label"]]
        shares = np.tile([np.mean(rows["label"] == name) for name in classes], (len(rows), 1))
        return rows.assign(model=BASELINE, **prediction_columns(shares, classes, self.positive))

    def _by_site(
        self, table: pd.DataFrame, classes: list[str], score: breakdowns.Score
    ) -> dict[str, Any] | None:
        if not self.has_sites or table["site"].nunique() < 2:
            return None
        parts = breakdowns.score_subgroups(table, ["site"], classes, self.positive, score)["site"]
        sites = {name: _shortcuts_apart(own) for name, own in parts.items()}
        return {"sites": sites, "spread": breakdowns.spread(sites)}


def _one_class(predictions: pd.DataFrame) -> dict[str, str]:
    """The models that give all samples one class, and that class; unless it is right for all."""
    return {
        str(name): rows["predicted"].iloc[0]
        for name, rows in predictions.dropna(subset="predicted").groupby("model", sort=False)
        if rows["predicted"].nunique() == 1 and (rows["predicted"] != rows["label"]).any()
    }


def _shortcuts_apart(part: dict[str, Any]) -> dict[str, Any]:
    return part | {"shortcuts": part["models"].pop(SHORTCUTS, None)}
