"""Classifying an image by the patches that look most like a lesion."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.data.images.annotations import lesion_mask
from mammojax.data.images.collection import resize
from mammojax.errors import InputError
from mammojax.estimators.adapters import LeadingComponents
from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.bases.image_network import COMPUTE_DTYPE, as_images
from mammojax.estimators.bases.network import at_least
from mammojax.estimators.logistic import logistic_regression
from mammojax.estimators.patches.probes import FoldProbes, Probes, Sums
from mammojax.estimators.tags import TakesImages
from mammojax.features.tokens import load_transformer, token_records
from mammojax.selection.folds import grouped_splits
from mammojax.selection.sklearn_private import check_parameters

_FOLDS, _MASK_SIZE = 5, 256
# Folds are scored for `held_out_` until they hold this many images of the rarest class.
_ENOUGH_HELD_OUT = 200
# A film has dark background beside the breast; an ultrasound scan has tissue from side to side.
_DARK_COLUMNS, _IMAGES_FOR_KIND = 0.2, 24
# How sharply pooling favours high scores, and the blur of a score map in patches.
_SHARPNESS, _BLUR = 1.5, 1.2
_COMPONENTS, _POOLED_C, _FINAL_C = 256, 15.0, 0.3


class PatchClassifier(TakesImages, Classifier):
    """Frozen DINOv2 tokens, under attention pooling by a linear lesion probe.

    Annotations train the probes, and play no part in a prediction. Without any, an image is
    described by its tokens' mean and maximum alone. A logistic regression classifies the pooled
    tokens, and a second one weighs its answer against the probes' highest scores. Each stage
    learns from what the stage before gave out of fold, by group.

    Args:
        weights: a DINOv2 or ViT, as a hub name, a file or a folder; by default, DINOv2-small.
        tile_size: side of the squares that the backbone sees.
        films: whether the images are whole mammograms, which are cropped to the breast and cut
            into tiles. By default, they are if most of the training images have a dark background.
        use_lesions: whether to learn from annotations.
        compute_dtype: of the backbone's matrix products, "float32" or "bfloat16".

    Attributes:
        films_: whether the images were taken for whole mammograms.
        probes_: weights and offsets that score a token.
        held_out_: training rows, and their probabilities from models whose every stage was fitted
            without their fold. None if too few groups leave no fold to spare.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lesions": True}
    constraints: ClassVar = {
        "weights": [str, None],
        "tile_size": [at_least(1)],
        "films": ["boolean", None],
        "use_lesions": ["boolean"],
        "compute_dtype": COMPUTE_DTYPE,
        "random_state": ["random_state"],
    }
    architecture_: str | None = None  # Saved model format 1 stored none: it is DINOv2-small.

    def __init__(
        self,
        weights: str | None = None,
        *,
        tile_size: int = 224,
        films: bool | None = None,
        use_lesions: bool = True,
        compute_dtype: str = "float32",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.weights = weights
        self.tile_size = tile_size
        self.films = films
        self.use_lesions = use_lesions
        self.compute_dtype = compute_dtype
        self.random_state = random_state

    @property
    def pretrained_source(self) -> tuple[str, None]:
        """The arguments of `load_backbone`."""
        return self.weights or "dinov2", None

    def fit(self, X: Any, y: Any, groups: Any = None, lesions: Any = None) -> Self:
        """Train on (samples, height, width) images in [0, 1].

        Args:
            lesions: for each image, a boolean mask, a `Lesions`, or None if it is not annotated.
        """
        check_parameters(self)
        images = as_images(X)
        lesions = lesions if self.use_lesions and lesions is not None else [None] * len(images)
        check_consistent_length(images, y, groups, range(len(lesions)))
        self.classes_, targets = np.unique(y, return_inverse=True)
        seed = int(check_random_state(self.random_state).randint(2**31))
        folds = grouped_splits(targets, groups, _FOLDS, seed)
        if any(len(set(targets[rest])) < max(2, len(self.classes_)) for rest, _ in folds):
            raise InputError("Training needs two classes or more, each in two groups or more.")
        self.films_ = _are_films(images) if self.films is None else self.films
        self.architecture_, self.backbone_ = load_transformer(self.weights)
        records = self._records(images)

        parts = [Sums.empty(len(self.classes_), records[0]["tokens"].shape[-1]) for _ in folds]
        marked = any(item is not None for item in lesions)
        for part, (_, rows) in zip(parts, folds * marked, strict=False):
            for row in rows:
                shares = _shares(lesions[row], records[row], images.shape[1:])
                part.add(records[row], targets[row], shares)
        probes = FoldProbes(parts)
        self.probes_ = probes.without(None, None)

        # One pass over the tokens serves this model, and one more for each fold that is scored.
        spared, fold_of = _spared_folds(targets, folds), np.empty(len(targets), int)
        for fold, (_, rows) in enumerate(folds):
            fold_of[rows] = fold
        described = [
            _describe(records[row], [probes.without(other, fold) for other in (None, *spared)])
            for row, fold in enumerate(fold_of.tolist())
        ]
        inputs = (map(np.array, zip(*own, strict=True)) for own in zip(*described, strict=True))
        pooled, peaks = next(inputs)
        self._fit_heads(pooled, peaks, targets, fold_of, seed)

        scores = np.empty((len(targets), len(self.classes_)))
        for fold, (pooled, peaks) in zip(spared, inputs, strict=True):
            (rest, rows), other = folds[fold], clone(self)
            other._fit_heads(pooled[rest], peaks[rest], targets[rest], fold_of[rest], seed)
            scores[rows] = other._probabilities(other._codes(pooled[rows]), peaks[rows])
        scored = np.flatnonzero(np.isin(fold_of, spared))
        self.held_out_ = (scored, scores[scored]) if spared else None
        return self

    def _fit_heads(
        self,
        pooled: np.ndarray,
        peaks: np.ndarray,
        targets: np.ndarray,
        fold_of: np.ndarray,
        seed: int,
    ) -> None:
        self.scaler_ = StandardScaler().fit(pooled)
        self.reducer_ = LeadingComponents(_COMPONENTS, seed).fit(self.scaler_.transform(pooled))
        codes, logits = self._codes(pooled), np.zeros((len(targets), targets.max() + 1))
        self.head_ = logistic_regression(_POOLED_C, max_iter=1000)
        for rows in fold_of == np.unique(fold_of)[:, None]:
            self.head_.fit(codes[~rows], targets[~rows])
            logits[rows] = self.head_.predict_log_proba(codes[rows])
        self.head_.fit(codes, targets)
        self.peak_means_ = peaks.mean(axis=0)
        evidence = self._evidence(logits, peaks)
        self.final_ = logistic_regression(_FINAL_C, max_iter=1000).fit(evidence, targets)

    def _records(self, images: Any) -> Sequence[np.ndarray]:
        return token_records(
            images,
            self.backbone_,
            self.films_,
            self.tile_size,
            self.compute_dtype,
            self.architecture_,
        )

    def _codes(self, pooled: np.ndarray) -> np.ndarray:
        codes = self.reducer_.transform(self.scaler_.transform(pooled))
        return codes.astype(float) / pooled.shape[1] ** 0.5

    def _evidence(self, logits: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        return np.hstack([logits - logits.mean(axis=1, keepdims=True), peaks - self.peak_means_])

    def _probabilities(self, codes: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        return self.final_.predict_proba(self._evidence(self.head_.predict_log_proba(codes), peaks))

    def _described(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "final_")
        described = (_describe(record, [self.probes_])[0] for record in self._records(as_images(X)))
        pooled, peaks = map(np.array, zip(*described, strict=True))
        return self._codes(pooled), peaks

    def frozen_features(self, X: Any) -> np.ndarray:
        """Each image's class token, and its patch tokens' maximum and mean. It needs no fit."""
        images = as_images(X)
        films = _are_films(images) if self.films is None else self.films
        architecture, weights = load_transformer(self.weights)
        settings = films, self.tile_size, self.compute_dtype, architecture
        records = token_records(images, weights, *settings)
        return np.array([_describe(record, [None])[0][0] for record in records], np.float32)

    def embed(self, X: Any) -> np.ndarray:
        """The pooled tokens' principal components: (samples, features)."""
        return self._described(X)[0]

    def lesion_maps(self, X: Any) -> Iterator[np.ndarray] | None:
        """Where each image looks like a lesion, in its own shape. None if no lesion was marked."""
        check_is_fitted(self, "final_")
        images, probes = as_images(X), self.probes_
        if probes is None:
            return None
        return (_lesion_map(record, probes, images.shape[1:]) for record in self._records(images))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        return self._probabilities(*self._described(X))


def _spared_folds(targets: np.ndarray, folds: list) -> list[int]:
    """The folds to score: without one of them, every class still lies in two other folds."""
    present = np.array([np.isin(np.unique(targets), targets[rows]) for _, rows in folds])
    able = np.flatnonzero((present.sum(axis=0) - present >= 2).all(axis=1))
    return able[: math.ceil(len(folds) * _ENOUGH_HELD_OUT / np.bincount(targets).min())].tolist()


def _are_films(images: Any) -> bool:
    rows = np.unique(np.linspace(0, len(images) - 1, _IMAGES_FOR_KIND).astype(int))
    columns = np.quantile(np.asarray(images[rows]), 0.85, axis=1)
    dark = columns < 0.15 * columns.max(axis=1, keepdims=True)
    return bool(np.median(dark.mean(axis=1)) > _DARK_COLUMNS)


def _shares(lesions: Any, record: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """How much of each patch is lesion."""
    if lesions is None:
        return None
    top, bottom, left, right = record["box"]
    mask = resize(lesion_mask(lesions, _MASK_SIZE).astype(np.float32), *shape)
    return resize(mask[top:bottom, left:right], *record["inside"].shape)


def _scores(record: np.ndarray, tokens: np.ndarray, probes: Probes) -> np.ndarray:
    """(rows, columns, probes): the tokens' scores, which are average outside the breast."""
    scores = tokens.reshape(-1, tokens.shape[-1]) @ probes[0] + probes[1]
    return scores.reshape(*tokens.shape[:2], -1) * record["inside"][..., None]


def _lesion_map(record: np.ndarray, probes: Any, shape: tuple[int, ...]) -> np.ndarray:
    top, bottom, left, right = record["box"]
    scores = _scores(record, record["tokens"].astype(np.float32), probes)
    weights, heat = softmax(_SHARPNESS * scores[..., 0]), np.zeros(shape, "f4")
    heat[top:bottom, left:right] = resize(weights, bottom - top, right - left)
    return heat


def _describe(
    record: np.ndarray, probe_sets: list[Probes | None]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each set of probes: an image's pooled tokens, and the peaks of its score maps."""
    tokens = record["tokens"].astype(np.float32)
    shared = np.hstack([record["summary"], tokens.max(axis=(0, 1))])
    pools, peaks = np.zeros((0, tokens.shape[-1])), np.zeros((2, 0))
    if given := [probes for probes in probe_sets if probes is not None]:
        weights, offsets = map(np.hstack, zip(*given, strict=True))
        scores = _scores(record, tokens, (weights, offsets))
        pools = np.tensordot(softmax(_SHARPNESS * scores, axis=(0, 1)), tokens, ((0, 1), (0, 1)))
        blurred = gaussian_filter(scores, _BLUR, axes=(0, 1))
        peaks = np.array([blurred.max(axis=(0, 1)), logsumexp(blurred, axis=(0, 1))])
    described, start = [], 0
    mean = tokens.mean(axis=(0, 1)) if len(given) < len(probe_sets) else np.zeros(0)
    for probes in probe_sets:
        own = slice(start, start + (0 if probes is None else len(probes[1])))
        pooled = mean if probes is None else pools[own].ravel()
        described.append((np.hstack([shared, pooled]), peaks[:, own].ravel()))
        start = own.stop
    return described
