"""The parts of a `RegionClassifier`: labelling regions, classifying them, pooling their scores."""

import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.special import logit, softmax
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from mammojax.data.images.annotations import lesion_mask
from mammojax.estimators.logistic import logistic_regression
from mammojax.selection.members import fit_member

MASK_SIZE = 256
UNLABELLED = -1
# A region that hits a lesion has at most this many times its area.
_LARGEST_HIT = 4
_MOST_FEATURES = 16
# The strength of the film stage's weights, which have few films to learn from.
_FILM_C = 0.1
_LEAST_CHANCE = 1e-4


class Regions(NamedTuple):
    """The candidates of several films, one to a row, each film's best first."""

    film: np.ndarray
    places: np.ndarray
    features: np.ndarray
    film_features: np.ndarray
    """Those of the region's whole film, none negative."""


def region_labels(
    regions: Regions, targets: np.ndarray, lesions: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's class number, and the classes that have marked lesions.

    Background is one past the last class. A region that teaches nothing is `UNLABELLED`.
    """
    labels, is_marked = targets[regions.film], np.zeros(len(targets), bool)
    for film, item in enumerate(lesions):
        if item is None or not (mask := lesion_mask(item, MASK_SIZE)).any():
            continue
        is_marked[film], rows = True, regions.film == film
        _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        part = parts[tuple((regions.places[rows, :2] * MASK_SIZE).astype(int).T)]
        largest = _LARGEST_HIT * stats[part, cv2.CC_STAT_AREA] / mask.size
        hits = (part > 0) & (regions.places[rows, 2] <= largest)
        # Later hits on the same lesion are mostly fragments of it.
        _, first = np.unique(part[hits], return_index=True)
        own = np.where(hits, UNLABELLED, targets.max() + 1)
        own[np.flatnonzero(hits)[first]] = targets[film]
        labels[rows] = own
    # Where others of its class have marks, a film without any has a lesion in an unknown place.
    labels[(~is_marked & np.isin(targets, targets[is_marked]))[regions.film]] = UNLABELLED
    return labels, np.unique(targets[is_marked])


def fit_regions(
    estimator: Any, features: np.ndarray, labels: np.ndarray, groups: np.ndarray, fewest: int = 0
) -> tuple[Any, np.ndarray]:
    """A fitted copy, and the labels that its class numbers stand for.

    It sees the features that best part the labels, and each label weighs the same. With one label,
    or under `fewest` regions, it gives every region the same scores.
    """
    classes, targets = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or len(labels) < fewest:
        classes = np.resize(classes, max(1, len(classes)))
        return DummyClassifier().fit(classes[:, None], np.arange(len(classes))), classes
    weights: dict[str, Any] = {}
    weighs_itself = getattr(estimator, "class_weight", None) is not None
    if has_fit_parameter(estimator, "sample_weight") and not weighs_itself:
        weights["sample_weight"] = compute_sample_weight("balanced", targets)
    if features.shape[1] <= _MOST_FEATURES:
        return fit_member(estimator, features, targets, groups, **weights), classes
    # A constant feature has no F statistic, and ranks last.
    with warnings.catch_warnings(action="ignore"):
        selection = SelectKBest(k=_MOST_FEATURES).fit(features, targets)
    fitted = fit_member(estimator, selection.transform(features), targets, groups, **weights)
    return Pipeline([("select", selection), ("classify", fitted)]), classes


def region_scores(
    estimator: Any, classes: np.ndarray, features: np.ndarray, labels: int
) -> np.ndarray:
    """(regions, labels) from what `fit_regions` gave, each row summing to 1."""
    scores = np.zeros((len(features), labels))
    if len(features) and hasattr(estimator, "predict_proba"):
        scores[:, classes] = estimator.predict_proba(features)
    elif len(features):
        margins = estimator.decision_function(features)
        margins = np.outer(margins, [0, 1]) if margins.ndim == 1 else margins
        scores[:, classes] = softmax(margins, axis=1)
    return scores


def highest_and_total(scores: np.ndarray, film: np.ndarray, films: int) -> np.ndarray:
    """Each film's highest score for each label, then its total for each."""
    highest, total = np.zeros((2, films, scores.shape[1]))
    np.maximum.at(highest, film, scores)
    np.add.at(total, film, scores)
    return np.hstack([highest, total])


def suspicion(chances: np.ndarray, regions: Regions, films: int) -> np.ndarray:
    """The log odds that each film's likeliest region is a lesion, then the film's own features."""
    signs = np.column_stack([chances, regions.film_features])
    highest = highest_and_total(signs, regions.film, films)[:, : signs.shape[1]]
    return np.column_stack([_log_odds(highest[:, 0]), highest[:, 1:]])


def mean_by_odds(
    scores: np.ndarray, chances: np.ndarray, film: np.ndarray, films: int
) -> np.ndarray:
    """Each film's mean scores, with a region weighted by its odds of being a lesion.

    A film with no region gets equal scores.
    """
    total = np.full((films, scores.shape[1]), _LEAST_CHANCE**2)
    np.add.at(total, film, scores * np.exp(_log_odds(chances))[:, None])
    return total / total.sum(axis=1, keepdims=True)


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))


def fit_films(pooled: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
    """A logistic regression from films' pooled scores to their class numbers."""
    if len(set(targets)) < 2:
        return DummyClassifier().fit(pooled, targets)
    # Clipping keeps a film unlike any other, such as one with no region, from seeming certain.
    steps = MinMaxScaler(clip=True), StandardScaler(), logistic_regression(_FILM_C)
    return make_pipeline(*steps).fit(pooled, targets, logisticregression__sample_weight=weights)
