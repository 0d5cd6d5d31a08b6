"""Finished runs, outside predictions and human readings, paired by sample."""

from collections import Counter
from typing import Any

from mammojax.report.answer import answer
from mammojax.report.formatting import in_words
from mammojax.report.studies.base import Study


class ComparedStudy(Study):
    title = "Comparison"
    section = "readers.html"

    def answer(self) -> list[str]:
        cuts = [line for own in self.metrics["readers"].items() for line in self._at_cut(*own)]
        reversed_ = [
            f"As it stands, {name} ranks worse than chance, so its AUC is no fair comparator. "
            "Higher values must be more suspicious."
            for name in self.metrics["readers"]
            if (self.head.models[name]["auc"]["high"] or 1) < 0.5
        ]
        return answer(self.head) + reversed_ + cuts + self.notes()

    def _at_cut(self, reader: str, found: dict[str, Any]) -> list[str]:
        points = {
            f"From {own['at_least']} up": own
            for own in found["cuts"]
            if own["at_least"] == found["positive_from"]
        }
        points |= {"With 0 counted as a recall": found["recall"]} if found["recall"] else {}
        return [f"{rule}, {self._matched(reader, point)}" for rule, point in points.items()]

    def _matched(self, reader: str, cut: dict[str, Any]) -> str:
        model = next(name for name in self.head.names if name in cut["models"])
        matched = cut["models"][model]
        return (
            f"{reader} has a sensitivity of "
            f"{in_words(cut['sensitivity'])} and a specificity of {in_words(cut['specificity'])}. "
            f"At that sensitivity, {model} has a specificity of {in_words(matched['specificity'])}"
            f", a difference of {in_words(matched['specificity_over_reader'])}."
        )

    def notes(self) -> list[str]:
        return self.metrics["compared"]["notes"]

    def left_out(self) -> Counter[str]:
        return super().left_out() + Counter(self.metrics["compared"]["left_out"])

    def protocol(self) -> str:
        count, samples = len(self.metrics["models"]), self.metrics["data"]["samples"]
        return f"{count} set(s) of predictions, paired on {samples} samples."

    def validation(self, config: dict[str, Any]) -> str:
        sources = self.metrics["compared"]["sources"]
        text = " ".join(f"{name} came from {source}." for name, source in sources.items())
        if any(own["cuts"] for own in self.metrics["readers"].values()):
            text += (
                " Readings were ranked by category, and each category gave an operating point. "
                "Each model was matched to the reader's sensitivity anew in every resample."
            )
        return " ".join([self.protocol(), text, *self.notes()])
