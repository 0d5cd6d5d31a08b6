"""A fitted model in words, for a methods section."""

import dataclasses
import functools
import inspect
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from mammojax.estimators.adapters import CalibratedByGroup, LeadingComponents, MedianImputer
from mammojax.models.encoding import original_of
from mammojax.models.inputs import ImageInput, TableInput
from mammojax.models.user_classifier import UserClassifier

# These change no prediction, or are stated elsewhere.
_UNSAID = ("n_jobs", "verbose", "verbosity", "progress", "random_state", "pos_label")
_MOST_LISTED = 20
# What a fit has settled, by the attribute that holds it.
_SETTLED = {
    "n_parameters_": lambda count: count and f"{count:,} parameters",
    "epochs_": lambda count: f"trained for {count:g} epochs",
    "films_": lambda films: f"images {'' if films else 'not '}treated as whole mammograms",
    "modality_": lambda modality: f"with heads for {modality} images",
    "outlines_": lambda marked: f"{'with' if marked else 'without'} lesion annotations",
    "probes_": lambda probes: f"{'without' if probes is None else 'with'} lesion annotations",
    "ultrasound_": lambda dark: f"segmented as {'ultrasound' if dark else 'mammograms'}",
}


def describe(pipeline: Pipeline, inputs: TableInput | ImageInput, named: set[str]) -> str:
    """The classifier, what it sees, and each step on the way.

    Args:
        named: parameters to state even at another library's default.
    """
    *steps, classifier = (step for _, step in pipeline.steps)
    phrases = [_estimator(classifier, named), _inputs(inputs), *(_step(s, named) for s in steps)]
    return ", ".join(phrases)


def _inputs(inputs: TableInput | ImageInput) -> str:
    if isinstance(inputs, TableInput):
        return f"on {len(inputs.columns)} columns of the table"
    seen = {"pixels": "the pixels of ", "hog": "HOG features of "}.get(str(inputs.features), "")
    if inputs.backbones:
        maps = "features" if inputs.pooled else "feature maps"
        seen = f"frozen {' and '.join(inputs.names)} {maps} ({inputs.compute_dtype}) of "
    elif inputs.sources:
        seen = f"features from {' and '.join(inputs.names)} of ".replace("__main__.", "")
    kind = "lesion crops" if inputs.crops else "images"
    text = f"on {seen}{kind} resized to {inputs.size} \u00d7 {inputs.size} pixels"
    if inputs.contrast:
        text += ", with a contrast gain of {} and an offset of {}".format(*inputs.contrast)
    return text


def _step(step: BaseEstimator, named: set[str]) -> str:
    if isinstance(step, MedianImputer):
        return "with missing values imputed by the median"
    if isinstance(step, SimpleImputer):
        return f"with missing values imputed by the {step.strategy}"
    if isinstance(step, StandardScaler) and step.with_mean and step.with_std:
        return "with standardised features"
    if isinstance(step, LeadingComponents):
        return f"reduced to {step.pca_.n_components_} principal components"
    verb = "encoded" if _is_ours(step) else "transformed"
    return f"{verb} by {_estimator(step, named)}"


def _estimator(estimator: Any, named: set[str]) -> str:
    if isinstance(estimator, CalibratedByGroup):
        scorer = estimator.estimator
        if hasattr(estimator, "calibrated_") and not estimator.kernel_:  # Else, a stand-in.
            scorer = estimator.calibrated_.calibrated_classifiers_[0].estimator
        return f"{_estimator(scorer, named)} with Platt scaling"
    if isinstance(estimator, UserClassifier):
        return _estimator(getattr(estimator, "estimator_", estimator.estimator), named)
    if isinstance(estimator, Pipeline):
        *steps, last = (step for _, step in estimator.steps if step not in (None, "passthrough"))
        return ", ".join([_estimator(last, named), *(_step(step, named) for step in steps)])
    if isinstance(estimator, FrozenEstimator):
        return f"{_estimator(estimator.estimator, named)}, fitted before the split"
    kind, params = type(estimator).__name__, estimator.get_params(deep=False)
    if is_ours := _is_ours(estimator):
        if "weights" in params:  # A path.
            params["weights"] = "pretrained" if params["weights"] is None else "from a file"
    else:
        defaults = _defaults(type(estimator))
        params = {
            key: own
            for key, own in params.items()
            if key in named or repr(own) != repr(defaults.get(key))
        }
    settings = ", ".join(
        f"{key} = {_value(own, getattr(estimator, f'{key}_', None), named)}"
        for key, own in params.items()
        if key not in _UNSAID and own is not None
    )
    facts = [key for key in _SETTLED if is_ours and hasattr(estimator, key)]
    settled = ", ".join(filter(None, (_SETTLED[key](getattr(estimator, key)) for key in facts)))
    if chosen := getattr(estimator, "best_params_", None):
        settled = f"it chose {_value(chosen, None, named)}"
    details = "; ".join(filter(None, [settings, settled]))
    return f"{kind} ({details})" if details else kind


def _is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("mammojax.")


def _defaults(kind: type) -> dict[str, Any]:
    """Of a library's class. A reader cannot look up those of a user's, so it has none."""
    if kind.__module__.partition(".")[0] not in ("sklearn", "xgboost", "lightgbm"):
        return {}
    with suppress(TypeError):  # It has a parameter without a default.
        return kind().get_params()
    return {name: own.default for name, own in inspect.signature(kind).parameters.items()}


def _value(value: Any, fitted: Any, named: set[str]) -> str:
    """A parameter. Members are described by their `fitted` copies."""
    if isinstance(value, BaseEstimator):
        return _estimator(fitted if isinstance(fitted, BaseEstimator) else value, named)
    if isinstance(value, dict) and isinstance(fitted, list):
        return " and ".join(_estimator(member, named) for member in fitted)
    if isinstance(value, dict):
        return f"{{{', '.join(f'{k!r}: {_value(own, None, named)}' for k, own in value.items())}}}"
    if isinstance(value, np.ndarray) and value.size <= _MOST_LISTED:
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join(_value(own, None, named) for own in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, functools.partial):
        given = [_value(own, None, named) for own in value.args]
        given += [f"{key} = {_value(own, None, named)}" for key, own in value.keywords.items()]
        return f"{_value(value.func, None, named)}({', '.join(given)})"
    if callable(value) and hasattr(code := original_of(value), "__name__"):
        return str(code.__name__).replace("<lambda>", "a function")
    if dataclasses.is_dataclass(value):  # Such as a Linen module.
        settings = ", ".join(
            f"{field.name} = {_value(own, None, named)}"
            for field in dataclasses.fields(value)
            if (own := getattr(value, field.name)) is not None
            and not (callable(own) and own is field.default)
        )
        return f"{type(value).__name__}({settings})"
    text = str(value)
    return type(value).__name__ if "\n" in text or " at 0x" in text else text
