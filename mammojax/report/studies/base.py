"""The usual study: models trained and compared on shared splits."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from mammojax.report import summary
from mammojax.report.answer import answer
from mammojax.report.formatting import joined
from mammojax.report.headline import Headline

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Study:
    """The words of a report that depend on the study's design.

    Attributes:
        section: the template of a section of its own, if it has one.
    """

    title = "Results"
    section: str | None = None

    def __init__(self, metrics: dict[str, Any]) -> None:
        self.metrics, self.splits = metrics, metrics["splits"]
        self.head = Headline(metrics, metrics["headline_level"], is_contest=True)
        self.repeats = self.splits[-1]["repeat"] + 1
        self.folds = len(self.splits) // self.repeats
        self.times = f", repeated {self.repeats} times" * (self.repeats > 1)

    def answer(self) -> list[str]:
        return answer(self.head) + self.notes()

    def notes(self) -> list[str]:
        """What else a reader must know of the samples and the design."""
        if not (start := self.metrics.get("start_from")):
            return []
        count, kind = len(start["not_tested_ids"]), "SYNTHETIC " * start["trained_on_synthetic"]
        overlap = (
            f"{count} sample(s) here duplicate those or share a duplicate's group, and were kept "
            "out of the test sets."
            if count
            else "No sample here duplicates those."
        )
        return [
            f"{joined(start['models'])} started from a saved model, which was trained on "
            f"{start['training_images']} {kind}images. {overlap}"
        ]

    def figures(self) -> dict[str, "Figure"]:
        return {}

    def left_out(self) -> Counter[str]:
        """How many samples are not among `data`, by reason."""
        return Counter(self.metrics["data"]["left_out"])

    def description(self, data: dict[str, Any] | None = None) -> list[str]:
        """The lines above a table of the models."""
        data = data or self.metrics["data"]
        lines = [*summary.describe_data(data), self.protocol()]
        return (
            lines
            + self.level()
            + [f"Positive class: {data['positive']}. Intervals are 95%, resampled by group."]
        )

    def level(self) -> list[str]:
        head = self.head
        if not head.per:
            return []
        return [
            f"Results are{head.per}, as the labels are: {head.block[f'{head.level}s']} "
            f"{head.level}s, {head.block['positives']} of them {self.metrics['data']['positive']}."
        ]

    def protocol(self) -> str:
        tested = self._total("test")
        if self.metrics["protocol"] == "paper":
            return (
                f"Paper protocol, one split by sample{self.times}: "
                f"{self._total('test_with_group_in_training')} of {tested} test samples have "
                "their group in training too."
            )
        method = (
            f"Grouped {self.folds}-fold cross-validation"
            if self.folds > 1
            else "The official split"
        )
        if self.metrics["protocol"] == "sites":
            method = f"Each of {self.folds} sites held out in turn"
        return f"{method}{self.times}: out-of-fold results on {tested // self.repeats} samples."

    def validation(self, config: dict[str, Any]) -> str:
        """For the methods."""
        scaling = (
            "Imputation by the median, scaling"
            if self.metrics["predictors"]["columns"]
            else "Scaling"
        )
        return (
            f"{self._design(config)} {scaling}, tuning, early stopping and calibration, where "
            "used, saw the training set alone."
        ) + "".join(f" {line}" for line in Study.notes(self))

    def _design(self, config: dict[str, Any]) -> str:
        first, protocol = self.splits[0], self.metrics["protocol"]
        sizes = f"{first['train']} samples for training and {first['test']} for testing"
        if protocol == "paper":
            return (
                f"The data was split by sample into {sizes}{self.times}. "
                f"{self._total('test_with_group_in_training')} of the {self._total('test')} test "
                "samples had their group in training too."
            )
        if len(self.splits) == 1 and protocol != "sites":
            return f"The data's official split gave {sizes}."
        method = f"stratified {self.folds}-fold cross-validation{self.times}"
        if protocol == "sites":
            method = f"leave-one-site-out cross-validation over {self.folds} sites"
        elif column := config["data"].get("fold"):
            method = f"cross-validation on the {self.folds} folds of the column {column}"
        return (
            f"Models were scored by {method}, with no group in both a training and a test set. "
            "Metrics pool the test folds."
        )

    def _total(self, key: str) -> int:
        return sum(split[key] for split in self.splits)
