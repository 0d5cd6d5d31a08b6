"""Classifying an image through its candidate regions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import cv2
import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.data.images.annotations import lesion_mask
from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError
from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.bases.image_network import as_images
from mammojax.estimators.protocols import CountsParameters
from mammojax.estimators.rbfnn import RBFNNClassifier
from mammojax.estimators.tags import TakesImages
from mammojax.features.cached import cached_features
from mammojax.imaging import MOST_REGIONS, SHAPE_FEATURES, TEXTURE_FEATURES, segment
from mammojax.imaging.filters import rim
from mammojax.selection.folds import grouped_splits
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import HasMethods, StrOptions, check_parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MASK_SIZE = 256
# A region that hits a lesion has at most this many times its area.
_LARGEST_HIT = 4
_UNLABELLED = -1
_INNER_FOLDS = 3
# The strength of the film stage's weights, which have few films to learn from.
_FILM_C = 0.1
_FILMS_FOR_MODALITY, _FILMS_SHOWN = 32, 4


class _Regions(NamedTuple):
    """The candidates of several films, one to a row."""

    film: np.ndarray
    places: np.ndarray
    features: np.ndarray


class RegionClassifier(TakesImages, Classifier):
    """The pipeline of Madugula et al. 2025: segment, classify the regions, then the film.

    Lesion annotations label the training films' regions, and play no part in a prediction. A
    region that hits a lesion takes its film's class, and the film's other regions are background.
    In a class with no marked lesion, such as normal, every region takes the class.

    A logistic regression turns each film's highest and total region scores into its class. It
    learns from scores given out of fold, by group. A film with no region scores the least.

    Args:
        estimator: classifies the regions' standardised features; by default, `RBFNNClassifier`.
        modality: "mammogram" (bright lesions), "ultrasound" (dark ones), or "auto": ultrasound if
            most marked lesions of the training images are darker than their surroundings.
        shape: whether regions have `SHAPE_FEATURES` beside the paper's `TEXTURE_FEATURES`.
        random_state: seed of the inner folds and the default estimator.

    Attributes:
        ultrasound_: whether the images are treated as ultrasound.
        estimator_: fitted on the regions.
        region_classes_: the places in `classes_` of its classes; one past the end is background.
        combiner_: fitted on the films.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lesions": True}
    constraints: ClassVar = {
        "estimator": [HasMethods(["fit"]), None],
        "modality": [StrOptions({"auto", "mammogram", "ultrasound"})],
        "shape": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        modality: str = "auto",
        shape: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.modality = modality
        self.shape = shape
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, lesions: Any = None) -> Self:
        """Train on (samples, height, width) images in [0, 1].

        Args:
            lesions: for each image, a boolean mask, a `Lesions`, or None if it is not annotated.
        """
        check_parameters(self)
        images = as_images(X)
        lesions = [None] * len(images) if lesions is None else lesions
        check_consistent_length(images, y, groups, range(len(lesions)))
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("Training needs two classes or more, but y has one class.")
        groups = None if groups is None else np.asarray(groups)
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.ultrasound_ = self.modality == "ultrasound" or (
            self.modality == "auto" and _lesions_are_dark(images, lesions)
        )

        regions = self._regions(images)
        if not len(regions.film):
            raise InputError("No training image has a candidate region. Are the images blank?")
        labels = _region_labels(regions, targets, lesions)
        self.scaler_ = StandardScaler().fit(regions.features)
        features = self.scaler_.transform(regions.features)

        def fit_on(rows: np.ndarray) -> tuple[Any, np.ndarray]:
            rows = rows & (labels != _UNLABELLED)
            own_groups = (regions.film if groups is None else groups[regions.film])[rows]
            return self._fit_regions(features[rows], labels[rows], own_groups, seed)

        scores = np.zeros((len(labels), len(self.classes_) + 1))
        for _, held_out in grouped_splits(targets, groups, _INNER_FOLDS, seed):
            rows = np.isin(regions.film, held_out)
            scores[rows] = self._scores(*fit_on(~rows), features[rows])
        self.estimator_, self.region_classes_ = fit_on(np.ones(len(labels), bool))
        # Clipping keeps a film unlike any other, such as one with no region, from seeming certain.
        steps = MinMaxScaler(clip=True), StandardScaler(), LogisticRegression(C=_FILM_C)
        self.combiner_ = make_pipeline(*steps).fit(_pooled(scores, regions, len(images)), targets)
        counts = isinstance(self.estimator_, CountsParameters)
        self.n_parameters_ = self.estimator_.n_parameters_ if counts else None
        return self

    def _regions(self, images: np.ndarray | ImageArray) -> _Regions:
        def compute(batch: np.ndarray) -> np.ndarray:
            width = 3 + len(TEXTURE_FEATURES + SHAPE_FEATURES)
            tables = np.full((len(batch), MOST_REGIONS, width), np.nan, np.float32)
            for table, found in zip(tables, segment(batch, self.ultrasound_), strict=True):
                table[: len(found.regions)] = np.hstack([found.places(), found.features()])
            return tables

        if isinstance(images, ImageArray):
            kind = f"regions {self.ultrasound_}"
            tables = cached_features(images, kind, compute)
        else:
            tables = compute(images)
        film, rank = np.nonzero(~np.isnan(tables[:, :, 0]))
        places, features = np.split(tables[film, rank].astype(float), [3], axis=1)
        return _Regions(film, places, features[:, : None if self.shape else len(TEXTURE_FEATURES)])

    def _fit_regions(
        self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
    ) -> tuple[Any, np.ndarray]:
        """A fitted estimator, and the labels that its class numbers stand for."""
        classes, targets = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            return DummyClassifier().fit([[0]], [0]), np.resize(classes, 1)
        default = RBFNNClassifier(random_state=seed)
        estimator = default if self.estimator is None else clone(self.estimator)
        if isinstance(estimator, RBFNNClassifier):
            estimator.set_params(calibration_fraction=0.0)  # The film stage calibrates.
        return fit_member(estimator, features, targets, groups), classes

    def _scores(self, estimator: Any, classes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """(regions, film classes and background), each row summing to 1."""
        scores = np.zeros((len(features), len(self.classes_) + 1))
        if len(features) and hasattr(estimator, "predict_proba"):
            scores[:, classes] = estimator.predict_proba(features)
        elif len(features):
            margins = estimator.decision_function(features)
            margins = np.outer(margins, [0, 1]) if margins.ndim == 1 else margins
            scores[:, classes] = softmax(margins, axis=1)
        return scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        check_is_fitted(self, "combiner_")
        images = as_images(X)
        regions = self._regions(images)
        features = (regions.features - self.scaler_.mean_) / self.scaler_.scale_
        scores = self._scores(self.estimator_, self.region_classes_, features)
        return self.combiner_.predict_proba(_pooled(scores, regions, len(images)))

    def figures(self, X: Any, names: Sequence[str] | None = None) -> dict[str, "Figure"]:
        """Each stage on a few of the images, by caption."""
        from mammojax.estimators.regions.figures import stages_figure  # Imports matplotlib.

        check_is_fitted(self, "combiner_")
        images = as_images(X)
        shown = images[np.unique(np.linspace(0, len(images) - 1, _FILMS_SHOWN).astype(int))]
        pixels = np.asarray(shown)
        figure = stages_figure(pixels, list(segment(pixels, self.ultrasound_)))
        return {"Each stage of segmentation, on training images": figure}


def _lesions_are_dark(images: np.ndarray | ImageArray, lesions: Any) -> bool:
    marked = np.flatnonzero([item is not None for item in lesions])
    votes = 0.0
    for film in marked[:: max(1, len(marked) // _FILMS_FOR_MODALITY)]:
        inside = lesion_mask(lesions[film], _MASK_SIZE)
        around = rim(inside, 8)
        if around.any():
            image = resize(np.asarray(images[[film]])[0], _MASK_SIZE, _MASK_SIZE)
            votes += np.sign(image[around].mean() - image[inside].mean())
    return bool(votes > 0)


def _region_labels(regions: _Regions, targets: np.ndarray, lesions: Any) -> np.ndarray:
    """A class number for each region, one past the last for background, or `_UNLABELLED`."""
    labels, is_marked = targets[regions.film], np.zeros(len(targets), bool)
    for film, item in enumerate(lesions):
        if item is None or not (mask := lesion_mask(item, _MASK_SIZE)).any():
            continue
        is_marked[film], rows = True, regions.film == film
        _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        part = parts[tuple((regions.places[rows, :2] * _MASK_SIZE).astype(int).T)]
        largest = _LARGEST_HIT * stats[part, cv2.CC_STAT_AREA] / mask.size
        hits = (part > 0) & (regions.places[rows, 2] <= largest)
        labels[rows] = np.where(hits, targets[film], targets.max() + 1)
    # Where others of its class have marks, a film without any has a lesion in an unknown place.
    labels[(~is_marked & np.isin(targets, targets[is_marked]))[regions.film]] = _UNLABELLED
    return labels


def _pooled(scores: np.ndarray, regions: _Regions, films: int) -> np.ndarray:
    """Each film's highest and total score for each film class."""
    highest, total = np.zeros((2, films, scores.shape[1] - 1))
    np.maximum.at(highest, regions.film, scores[:, :-1])
    np.add.at(total, regions.film, scores[:, :-1])
    return np.hstack([highest, total])
