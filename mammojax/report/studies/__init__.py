"""What each kind of study says of itself. The rest of the report never asks which kind it has."""

from typing import Any

from mammojax.report.studies.base import Study
from mammojax.report.studies.clinical import ClinicalStudy
from mammojax.report.studies.compared import ComparedStudy
from mammojax.report.studies.external import ExternalStudy
from mammojax.report.studies.leakage import LeakageStudy

# By the key of the block that each adds to metrics.json.
_KINDS = {
    "leakage": LeakageStudy,
    "external": ExternalStudy,
    "compared": ComparedStudy,
    "clinical": ClinicalStudy,
}


def study_of(metrics: dict[str, Any]) -> Study:
    return next((kind for key, kind in _KINDS.items() if key in metrics), Study)(metrics)
