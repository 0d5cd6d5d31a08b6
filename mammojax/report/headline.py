"""The results that a report leads with: those at the level at which the labels are given."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mammojax.evaluation import Estimate
from mammojax.evaluation.intervals import negated
from mammojax.evaluation.levels import LEVELS
from mammojax.evaluation.metrics import HEADLINE, RARE_HEADLINE

# Each model's metrics.
Scores = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Headline:
    """One level of metrics.json.

    Attributes:
        level: "sample", "breast", "exam" or "patient".
        is_contest: whether the models are ranked by AUC, and compared with the first.
    """

    metrics: dict[str, Any]
    level: str
    is_contest: bool

    @property
    def block(self) -> dict[str, Any]:
        return self.metrics if self.level == "sample" else self.metrics[f"per_{self.level}"]

    @property
    def levels(self) -> dict[str, Any]:
        """The block of each level that exists, by its unit."""
        blocks = {level: self.metrics[f"per_{level}"] for level in LEVELS}
        return {self.sample_unit: self.metrics} | {key: own for key, own in blocks.items() if own}

    @property
    def models(self) -> Scores:
        return self.block["models"]

    @property
    def unit(self) -> str:
        """The level in a user's words."""
        return self.sample_unit if self.level == "sample" else self.level

    @property
    def sample_unit(self) -> str:
        return "image" if self.metrics["predictors"]["images"] else "sample"

    @property
    def per(self) -> str:
        return "" if self.level == "sample" else f" per {self.level}"

    @property
    def is_rare(self) -> bool:
        return self.metrics["rare_disease"]

    @property
    def columns(self) -> tuple[str, ...]:
        return RARE_HEADLINE if self.is_rare else HEADLINE

    @property
    def rates(self) -> tuple[str, ...]:
        """The columns of the page's tables."""
        return (
            RARE_HEADLINE[:3] if self.is_rare else ("auc", "accuracy", "sensitivity", "specificity")
        )

    @cached_property
    def names(self) -> list[str]:
        if not self.is_contest:
            return list(self.models)
        return sorted(self.models, key=lambda name: -(self.models[name]["auc"]["value"] or 0))

    @property
    def baselines(self) -> Scores:
        named = {"shortcuts": self.block["shortcuts"], "majority class": self.block["baseline"]}
        return {name: scores for name, scores in named.items() if scores}

    @property
    def rows(self) -> list[tuple[str, dict[str, Estimate]]]:
        return [*self.models.items(), *self.baselines.items()]

    def pair(self, first: str, second: str) -> dict[str, Any] | None:
        """The comparison of two models, with `auc` as the first's less the second's."""
        for pair in self.block["comparisons"]["pairs"]:
            if (pair["first"], pair["second"]) == (first, second):
                return pair
            if (pair["first"], pair["second"]) == (second, first):
                return pair | {"auc": negated(pair["auc"])}
        return None

    @cached_property
    def versus_best(self) -> dict[str, Any]:
        best, *others = self.names
        return {name: self.pair(name, best) for name in others if self.is_contest}

    @property
    def auc_scale(self) -> dict[str, Any] | None:
        """An axis from `start` to 1, and each model's low, value and high as `places` in %."""
        areas = {name: scores["auc"] for name, scores in self.models.items()}
        if any(area["low"] is None for area in areas.values()):
            return None
        start = min(0.95, math.floor(20 * min(area["low"] for area in areas.values())) / 20)
        places = {
            name: [
                round(100 * (area[key] - start) / (1 - start), 1)
                for key in ("low", "value", "high")
            ]
            for name, area in areas.items()
        }
        return {"start": start, "places": places}
