"""A saved model on another data set."""

from collections import Counter
from typing import Any

from mammojax.report.formatting import joined
from mammojax.report.studies.base import Study

_LEFT_OUT = {
    "augmented_copies": "augmented copies",
    "duplicates_of_training": "that duplicate the model's training data",
    "same_group_as_a_duplicate": "in the same group as such a duplicate",
    "class_unknown_to_model": "of a class that the model lacks",
    "used_for_recalibration": "used for recalibration",
}


class ExternalStudy(Study):
    title = "External validation"

    def protocol(self) -> str:
        kind = "recalibrated" if self.metrics["external"].get("recalibration") else "frozen"
        return f"External validation of a {kind} model on {self._total('test')} samples."

    def validation(self, config: dict[str, Any]) -> str:
        (name,) = self.metrics["models"]
        how = "as it was, with no retraining, recalibration or change of threshold"
        if self.metrics["external"].get("recalibration"):
            how = "with no retraining, after recalibration on samples that were not scored"
        return " ".join([f"The saved model {name} was applied {how}.", *self.notes()])

    def left_out(self) -> Counter[str]:
        return super().left_out() + self._reasons()

    def _reasons(self) -> Counter[str]:
        counts = self.metrics["external"]["left_out"]
        return Counter({_LEFT_OUT[reason]: count for reason, count in counts.items() if count})

    def notes(self) -> list[str]:
        metrics, external = self.metrics, self.metrics["external"]
        reasons = [f"{count} {reason}" for reason, count in self._reasons().items()]
        lines = list(external["unchecked"])
        if reasons:
            lines.insert(
                0, f"Of {external['samples']} samples, these were left out: {joined(reasons)}."
            )
        elif not lines:
            lines = [
                f"None of the {external['samples']} samples duplicates the model's training data."
            ]
        for side, names in (
            ("model", external["model_classes"]),
            ("data", external["data_classes"]),
        ):
            if renamed := [
                f"{name} as {common}" for name, common in names.items() if name != common
            ]:
                lines.append(f"Of the {side}'s classes, scoring took {joined(renamed)}.")
        if external["codes_assumed"]:
            lines.append(
                "The data's class codes were taken to mean what they did in training, with "
                f"{metrics['data']['positive']} as the disease. If they do not, these figures are "
                "wrong: set data.positive."
            )
        if absent := [name for name, count in metrics["data"]["classes"].items() if not count]:
            lines.append(
                f"No sample was {joined(absent)}, so such a prediction counts as an error."
            )
        if external["unfamiliar"]:
            lines.append(
                f"{external['unfamiliar']} of the {metrics['data']['samples']} scored samples are "
                "far from the training data."
            )
        lines += external["notes"]
        if external["trained_on_synthetic"]:
            lines.append("The model was trained on SYNTHETIC data.")
        return lines
