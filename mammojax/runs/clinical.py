"""Images with clinical variables: each image model alone, the variables alone, and both."""

from dataclasses import replace
from typing import Any

from mammojax.data import Dataset
from mammojax.errors import InputError, listing
from mammojax.models.recipe import Recipe
from mammojax.models.stacking import CLINICAL, IMAGES
from mammojax.runs.experiment import Arm, Experiment

CLINICAL_ONLY = "clinical_only"
_LOGISTIC = {"estimator": "LogisticRegression", "max_iter": 1000}
_METHOD = (
    "Each combined model is a logistic regression on the logits of an image model and of a "
    "logistic regression on the clinical variables, fitted on out-of-fold scores from inside each "
    "training set."
)


class ClinicalStudy(Experiment):
    """The combined model keeps the name that the config gives the image model."""

    name = "clinical"

    def arms(self, dataset: Dataset) -> list[Arm]:
        assert dataset.clinical is not None
        given = super().arms(dataset)
        recipe = Recipe.of(CLINICAL_ONLY, _LOGISTIC | {"scale": True})
        clinical = replace(given[0], recipe=recipe, inputs=dataset.clinical, is_member=True)
        arms = [clinical]
        for arm in given:
            alone = replace(arm.recipe, name=f"{arm.name}_image_only")
            members = {IMAGES: alone.name, CLINICAL: CLINICAL_ONLY}
            arms += [
                replace(arm, recipe=alone, is_member=True),
                replace(arm, recipe=Recipe.of(arm.name, _LOGISTIC), members=members),
            ]
        if taken := [arm.name for arm in arms if arm.is_member and arm.name in self.recipes]:
            raise InputError(f"With data.features, no model can be named {listing(taken)}.")
        return arms

    def findings(
        self, metrics: dict[str, Any], dataset: Dataset, arms: dict[str, Arm]
    ) -> dict[str, Any]:
        stacks = {
            name: {"image_only": arm.members[IMAGES], "clinical_only": arm.members[CLINICAL]}
            for name, arm in arms.items()
            if arm.members
        }
        columns = list(dataset.clinical.schema) if dataset.clinical else []
        return {self.name: {"columns": columns, "models": stacks, "method": _METHOD}}
