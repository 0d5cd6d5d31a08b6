"""Classifying an image through its candidate regions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.data.images.annotations import lesion_mask
from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError
from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.bases.image_network import as_images
from mammojax.estimators.protocols import CountsParameters
from mammojax.estimators.rbfnn import RBFNNClassifier
from mammojax.estimators.regions import stages
from mammojax.estimators.regions.stages import MASK_SIZE, UNLABELLED, Regions
from mammojax.estimators.tags import TakesImages
from mammojax.features.cached import cached_features
from mammojax.imaging import (
    CONTEXT_FEATURES,
    MOST_REGIONS,
    SHAPE_FEATURES,
    TEXTURE_FEATURES,
    calcification_score,
    segment,
)
from mammojax.imaging.filters import rim
from mammojax.selection.folds import grouped_splits
from mammojax.selection.members import parts_of
from mammojax.selection.sklearn_private import HasMethods, StrOptions, check_parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEATURES = TEXTURE_FEATURES + SHAPE_FEATURES + CONTEXT_FEATURES
# The RBF network's settings for regions. A few dozen lesions support only a smooth function.
REGION_NETWORK: dict[str, Any] = {
    "centres": 16,
    "width": 4.0,
    "epochs": 5,
    "learning_rate": 0.001,
}
_INNER_FOLDS = 3
# Fewer lesions than this teach nothing about their classes.
_FEWEST_LESIONS = 10
_FILMS_FOR_MODALITY, _FILMS_SHOWN = 32, 4


class RegionClassifier(TakesImages, Classifier):
    """The pipeline of Madugula et al. 2025: segment, classify the regions, then the film.

    Lesion annotations label the training films' regions, and play no part in a prediction. One
    copy of the estimator tells lesions from all other regions, and a second tells the lesions'
    classes apart. A film's most suspicious region decides whether it has a lesion, and the
    suspicious regions decide its class.

    If two classes or more have no marked lesion, their regions take their film's class, and one
    copy learns all classes at once. A film is then judged by its highest and total scores.

    Either way, logistic regressions turn those scores into probabilities. They learn from scores
    given out of fold, by group. A film with no region scores the least.

    Args:
        estimator: classifies the regions' standardised features; by default, `RBFNNClassifier`.
        modality: "mammogram" (bright lesions), "ultrasound" (dark ones), or "auto": ultrasound if
            most marked lesions of the training images are darker than their surroundings.
        shape: whether regions have `SHAPE_FEATURES` and `CONTEXT_FEATURES` beside the paper's
            `TEXTURE_FEATURES`, and mammograms a `calcification_score` beside the detector's.
        class_weight: "balanced" gives the probabilities that would hold if all classes of film
            were equally common, so that the rare ones are predicted too. None gives those at the
            training set's shares.
        random_state: seed of the inner folds and the default estimator.

    Attributes:
        ultrasound_: whether the images are treated as ultrasound.
        detector_: tells lesions (1) from other regions (0), or None.
        estimator_: gives the regions' classes.
        detector_classes_, region_classes_: what their class numbers stand for. The latter are
            places in `classes_`; one past the end is background.
        presence_: with a detector, gives the chance that a film is of a marked class.
        combiner_: gives the films' classes; with a detector, only the marked ones.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lesions": True}
    constraints: ClassVar = {
        "estimator": [HasMethods(["fit"]), None],
        "modality": [StrOptions({"auto", "mammogram", "ultrasound"})],
        "shape": ["boolean"],
        "class_weight": [StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
    }
    # For saved models that lack these.
    class_weight: str | None = None
    detector_: Any = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        modality: str = "auto",
        shape: bool = True,
        class_weight: str | None = "balanced",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.modality = modality
        self.shape = shape
        self.class_weight = class_weight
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
        self.scaler_ = StandardScaler().fit(regions.features)
        regions = regions._replace(features=self.scaler_.transform(regions.features))
        labels, marked = stages.region_labels(regions, targets, lesions)
        weights = compute_sample_weight(self.class_weight, targets)
        folds = [held_out for _, held_out in grouped_splits(targets, groups, _INNER_FOLDS, seed)]
        region_groups = regions.film if groups is None else groups[regions.film]
        estimator = self._region_estimator(seed)

        def learn(labels: np.ndarray, fewest: int = 0) -> tuple[Any, np.ndarray, np.ndarray]:
            """What `fit_regions` gives for all labelled regions, and every score out of fold."""

            def fit_on(rows: np.ndarray) -> tuple[Any, np.ndarray]:
                parts = regions.features, labels, region_groups
                features, own, its_groups = (part[rows & (labels != UNLABELLED)] for part in parts)
                return stages.fit_regions(estimator, features, own, its_groups, fewest)

            scores = np.zeros((len(labels), len(self.classes_)))
            for held_out in folds:
                rows = np.isin(regions.film, held_out)
                scores[rows] = self._scores(*fit_on(~rows), regions.features[rows])
            return *fit_on(np.ones(len(labels), bool)), scores

        films, is_lesion, has_lesion = len(images), *(np.isin(v, marked) for v in (labels, targets))
        self.detector_ = self.presence_ = None
        if len(marked) >= len(self.classes_) - 1 and is_lesion.any():
            self.detector_, self.detector_classes_, found = learn(
                np.where(labels == UNLABELLED, UNLABELLED, is_lesion)
            )
            self.estimator_, self.region_classes_, scores = learn(
                np.where(is_lesion, labels, UNLABELLED), _FEWEST_LESIONS
            )
            suspicion = stages.suspicion(found[:, 1], regions, films)
            self.presence_ = stages.fit_films(suspicion, has_lesion.astype(int), weights)
            pooled = stages.mean_by_odds(scores, found[:, 1], regions.film, films)
            self.combiner_ = stages.fit_films(*(v[has_lesion] for v in (pooled, targets, weights)))
        else:
            self.estimator_, self.region_classes_, scores = learn(labels)
            pooled = stages.highest_and_total(scores, regions.film, films)
            self.combiner_ = stages.fit_films(pooled, targets, weights)
        parts = [
            p for own in (self.detector_, self.estimator_) if own is not None for p in parts_of(own)
        ]
        counts = [part.n_parameters_ for part in parts if isinstance(part, CountsParameters)]
        self.n_parameters_ = sum(filter(None, counts)) or None
        return self

    def _region_estimator(self, seed: int) -> Any:
        default = RBFNNClassifier(**REGION_NETWORK, random_state=seed)
        estimator = default if self.estimator is None else clone(self.estimator)
        if isinstance(estimator, RBFNNClassifier):
            estimator.set_params(calibration_fraction=0.0)  # The film stage calibrates.
            estimator.set_params(width=estimator.width or REGION_NETWORK["width"])
        return estimator

    def _regions(self, images: np.ndarray | ImageArray) -> Regions:
        def compute(batch: np.ndarray) -> np.ndarray:
            tables = np.full((len(batch), MOST_REGIONS, 4 + len(FEATURES)), np.nan, np.float32)
            segmentations = segment(batch, self.ultrasound_)
            for table, image, found in zip(tables, batch, segmentations, strict=True):
                parts = found.places(), found.features(), found.context()
                table[: len(found.regions), :-1] = np.hstack(parts)
                table[:, -1] = 0 if self.ultrasound_ else calcification_score(image, found.breast)
            return tables

        if isinstance(images, ImageArray):
            kind = f"regions {self.ultrasound_}"
            tables = cached_features(images, kind, compute)
        else:
            tables = compute(images)
        film, rank = np.nonzero(~np.isnan(tables[:, :, 0]))
        places, features, of_film = np.split(tables[film, rank].astype(float), [3, -1], axis=1)
        if self.shape:
            return Regions(film, places, features, of_film)
        return Regions(film, places, features[:, : len(TEXTURE_FEATURES)], of_film[:, :0])

    def _scores(self, estimator: Any, classes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """(regions, film classes). What a row lacks of 1 went to the background."""
        return stages.region_scores(estimator, classes, features, len(self.classes_) + 1)[:, :-1]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        check_is_fitted(self, "combiner_")
        images = as_images(X)
        regions, films = self._regions(images), len(images)
        film, features = regions.film, regions.features
        # A saved model may know only the first of the features.
        features = (
            features[:, : len(self.scaler_.mean_)] - self.scaler_.mean_
        ) / self.scaler_.scale_
        scores = self._scores(self.estimator_, self.region_classes_, features)
        if self.detector_ is None or self.presence_ is None:
            return self.combiner_.predict_proba(stages.highest_and_total(scores, film, films))
        chances = self._scores(self.detector_, self.detector_classes_, features)[:, 1]
        present = self.presence_.predict_proba(stages.suspicion(chances, regions, films))[:, -1:]
        kinds = self.combiner_.predict_proba(stages.mean_by_odds(scores, chances, film, films))
        probabilities = np.repeat(1 - present, len(self.classes_), axis=1)
        probabilities[:, self.combiner_.classes_] = present * kinds
        return probabilities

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
        inside = lesion_mask(lesions[film], MASK_SIZE)
        around = rim(inside, 8)
        if around.any():
            image = resize(np.asarray(images[[film]])[0], MASK_SIZE, MASK_SIZE)
            votes += np.sign(image[around].mean() - image[inside].mean())
    return bool(votes > 0)
