"""Classifying an image, and outlining its lesions, with small heads on frozen tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.data.images.annotations import lesion_mask
from mammojax.data.images.collection import resize
from mammojax.data.images.outlines import Outline
from mammojax.errors import InputError
from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.bases.image_network import as_images
from mammojax.estimators.bases.network import at_least
from mammojax.estimators.lesions.codes import CodeFile, encode, fit_spread
from mammojax.estimators.lesions.decision import Decision, fit_presence
from mammojax.estimators.lesions.edges import along_edges
from mammojax.estimators.lesions.reading import Evidence, Reading, read
from mammojax.estimators.lesions.recipes import Recipe, recipe_for
from mammojax.estimators.lesions.training import MOST_KINDS, train_heads, transferable
from mammojax.estimators.tags import TakesImages
from mammojax.features.tokens import load_transformer
from mammojax.features.views import View, frame_of, harmonised_views, tokens_of, view_records
from mammojax.imaging.harmonising.frame import MAMMOGRAM, ULTRASOUND
from mammojax.networks.backbones import from_json
from mammojax.selection.folds import grouped_splits
from mammojax.selection.sklearn_private import StrOptions, check_parameters
from mammojax.training import Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MASK_SIZE, _MAP_SIZE = 512, 256
_IMAGES_FOR_MODALITY, _IMAGES_FOR_SPREAD = 15, 128
_LEAST_TISSUE = 0.3
# As a share of `tile_size`.
_SCAN_SIDE = 0.9
# An outline follows this share of its map's peak, in an image this likely to have a lesion.
_CONTOUR, _LEAST_PRESENCE = 0.4, 0.5
_INHERITED = "architecture_", "backbone_", "modality_", "recipe_", "view_", "grid_", "spread_"

Records = Sequence[np.ndarray]


class LesionClassifier(TakesImages, Classifier):
    """An ensemble of small heads on a frozen transformer's tokens, for mammograms and ultrasound.

    Each image is harmonised by itself. The heads learn from every image's label, and from masks,
    circles or boxes wherever there are some. Annotations play no part in a prediction. Each head
    leaves out one fold of the groups, and logistic regressions learn from what it finds there.

    Args:
        weights: a DINOv2 or ViT, as a hub name, a file or a folder; by default, DINOv2-small.
        tile_size: the width in which the backbone sees a mammogram. The view is 1.8 times as high,
            and a fifth larger on an accelerator. A scan is seen in a square of 0.9 times this.
        films: true takes every image for a mammogram, and false for an ultrasound scan. By
            default, each image's header or else its pixels tell.
        heads: how many, and so the number of inner folds.
        epochs: by default, the modality's own, and more on a small set.
        use_lesions: whether to learn from annotations.
        compute_dtype: of the backbone's matrix products; "auto" takes the faster on this machine.
        start_from: a fitted `LesionClassifier` in a `FrozenEstimator`, whose heads are trained
            further. Its backbone, views and number of heads replace those given here.

    Attributes:
        modality_: that of most training images, which decides the heads' layout.
        outlines_: whether lesions were marked in training.
        held_out_: training rows, and their probabilities from the head that left them out.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lesions": True}
    constraints: ClassVar = {
        "weights": [str, None],
        "tile_size": [at_least(1)],
        "films": ["boolean", None],
        "heads": [at_least(2)],
        "epochs": [at_least(1), None],
        "use_lesions": ["boolean"],
        "compute_dtype": [StrOptions({"auto", "float32", "bfloat16"})],
        "start_from": [object],
        "random_state": ["random_state"],
    }
    modality_: str
    recipe_: dict[str, Any]
    grid_: tuple[int, ...]
    heads_: int
    variables_: Variables
    outlines_: bool
    presence_: LogisticRegression | None

    def __init__(
        self,
        weights: str | None = None,
        *,
        tile_size: int = 280,
        films: bool | None = None,
        heads: int = 4,
        epochs: int | None = None,
        use_lesions: bool = True,
        compute_dtype: str = "auto",
        start_from: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.weights = weights
        self.tile_size = tile_size
        self.films = films
        self.heads = heads
        self.epochs = epochs
        self.use_lesions = use_lesions
        self.compute_dtype = compute_dtype
        self.start_from = start_from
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
        self.classes_, labels = np.unique(y, return_inverse=True)
        seed = int(check_random_state(self.random_state).randint(2**31))
        start = self._start()
        self.heads_ = start.heads_ if start else self.heads
        fold_of = _inner_folds(labels, groups, self.heads_, seed)
        views = self._prepare(images, start)

        recipe = Recipe(**self.recipe_)
        rows, columns = self.grid_
        shape = rows * recipe.detail, columns * recipe.detail
        masks = _masks(lesions, views, shape)
        has_lesion = masks[0].any(axis=(1, 2))
        # Where other classes have lesions marked, one that has none is healthy tissue.
        self.healthy_ = (np.bincount(labels, has_lesion) == 0) & has_lesion.any()
        known = (np.array([own is not None for own in lesions]) & has_lesion.any()) | self.healthy_[
            labels
        ]
        self.outlines_ = bool(has_lesion.any() or (start and start.outlines_))

        network = recipe.network(self.heads_, len(self.classes_))
        with closing(CodeFile(self._codes(record) for view in views for record in view)) as codes:
            initial = transferable(start.variables_, len(self.classes_)) if start else None
            self.variables_ = train_heads(
                recipe, network, codes, (labels, fold_of, known), masks, self.epochs, seed, initial
            )
            own_heads = zip(
                (codes[row][0] for row in np.arange(len(labels))[:, None]), fold_of, strict=True
            )
            evidence = Evidence.of(read(network, self.variables_, own_heads))
        evidence = self._completed(evidence, views[0])
        on_scans = self.modality_ != MAMMOGRAM
        self.decision_ = Decision(self.outlines_ or on_scans, not (self.outlines_ and on_scans))
        self.held_out_ = np.arange(len(labels)), self.decision_.fit(evidence, labels, fold_of)
        inherited = start.presence_ if start else None
        self.presence_ = fit_presence(evidence, has_lesion, known) or inherited
        return self

    def _start(self) -> "LesionClassifier | None":
        start = getattr(self.start_from, "estimator", self.start_from)
        if start is not None and not (
            isinstance(start, LesionClassifier) and hasattr(start, "variables_")
        ):
            raise InputError(
                f"start_from needs a fitted LesionClassifier, but got a {type(start).__name__}."
            )
        return start

    def _prepare(self, images: Any, start: "LesionClassifier | None") -> list[Records]:
        """Settle all that comes before the heads, and give the records of each training view."""
        modality = self._modality(images)
        if start and (start.modality_ == MAMMOGRAM) != (modality == MAMMOGRAM):
            raise InputError(
                f"The model to start from was trained on {start.modality_} images, but most of "
                f"these are {modality} images. If that is mistaken, set the model's films."
            )
        if start:
            for name in _INHERITED:
                setattr(self, name, getattr(start, name))
        else:
            self.architecture_, self.backbone_ = load_transformer(self.weights)
            self.modality_, self.recipe_ = modality, asdict(recipe_for(modality))
            self.view_ = asdict(self._view(modality))
            patch = from_json(self.architecture_).smallest_image
            self.grid_ = tuple(side // patch for side in View(**self.view_).shapes(patch)[modality])
        views = [self._records(images, variant) for variant in range(self.recipe_["views"])]
        if not start:
            sample = (views[0][row] for row in _even_rows(len(images), _IMAGES_FOR_SPREAD))
            self.spread_ = fit_spread(tokens_of(own)[_tissue(own)] for own in sample)
        return views

    def _modality(self, images: Any) -> str:
        """That of most of the images."""
        if self.films is not None:
            return MAMMOGRAM if self.films else ULTRASOUND
        rows = _even_rows(len(images), _IMAGES_FOR_MODALITY)
        found = Counter(view.frame.modality for view in harmonised_views(images[rows], View()))
        return found.most_common(1)[0][0]

    def _view(self, modality: str) -> View:
        usual, size = View.for_device(), self.tile_size
        return View.for_device(
            mammogram=tuple(side * size // usual.other[0] for side in usual.mammogram),
            other=(round(_SCAN_SIDE * size),) * 2,
            layers=recipe_for(modality).layers,
            modality="auto" if self.films is None else modality,
            dtype=self.compute_dtype,
        )

    def _records(self, images: Any, variant: int = 0) -> Records:
        return view_records(images, self.architecture_, self.backbone_, View(**self.view_), variant)

    def _codes(self, record: np.ndarray) -> np.ndarray:
        codes = encode(record, _tissue(record), self.spread_)
        # An image of the rarer modality has another grid. It takes the nearest patches of this one.
        rows, columns = (
            ((np.arange(side) + 0.5) * own / side).astype(int)
            for side, own in zip(self.grid_, codes.shape, strict=False)
        )
        return codes if codes.shape[:2] == self.grid_ else codes[np.ix_(rows, columns)]

    def _readings(self, records: Records) -> Iterator[Reading]:
        network = Recipe(**self.recipe_).network(self.heads_, len(self.classes_))
        return read(network, self.variables_, ((self._codes(record), None) for record in records))

    def _evidence(self, X: Any) -> Evidence:
        check_is_fitted(self, "decision_")
        records = self._records(as_images(X))
        return self._completed(Evidence.of(self._readings(records)), records)

    def _completed(self, evidence: Evidence, records: Records) -> Evidence:
        """Scans that never had a lesion marked are pooled whole, as no map can be trusted."""
        if self.outlines_ or self.modality_ == MAMMOGRAM:
            return evidence
        return evidence._replace(pooled=_whole_images(records))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        evidence = self._evidence(X)
        return self.decision_.predict_proba(evidence)

    def figures(self, X: Any, names: Sequence[str] | None = None) -> dict[str, "Figure"]:
        """A few images, before and after harmonising."""
        from mammojax.features.figures import harmonising_figures  # Slow to import.

        check_is_fitted(self, "decision_")
        return harmonising_figures(as_images(X), View(**self.view_))

    def embed(self, X: Any) -> np.ndarray:
        """The pooled tokens, mostly those of the likeliest lesion: (samples, features)."""
        return self._evidence(X).pooled

    def frozen_features(self, X: Any) -> np.ndarray:
        """Each image's class token, and its tissue tokens' maximum and mean. It needs no fit."""
        check_parameters(self)
        images = as_images(X)
        view = self._view(self._modality(images))
        return _whole_images(view_records(images, *load_transformer(self.weights), view))

    def lesion_maps(self, X: Any) -> Iterator[np.ndarray] | None:
        """Where each image looks like a lesion, in its own shape. None if no lesion was marked."""
        check_is_fitted(self, "decision_")
        images = as_images(X)
        if not self.outlines_:
            return None
        return (heat for heat, _ in self._located(images, images.shape[1:]))

    def outlines(self, X: Any) -> Iterator[Outline] | None:
        """Each image's lesions; none where it is judged to have none. None if none was marked."""
        check_is_fitted(self, "decision_")
        if not self.outlines_:
            return None
        return (
            Outline.of(
                heat,
                _CONTOUR * float(heat.max()),
                presence=presence,
                least_score=0 if presence >= _LEAST_PRESENCE else np.inf,
            )
            for heat, presence in self._located(as_images(X), (_MAP_SIZE, _MAP_SIZE))
        )

    def _located(self, images: Any, shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, float]]:
        """Each image's map of probabilities, and the probability that it has a lesion at all."""
        records = self._records(images)
        for row, reading in enumerate(self._readings(records)):
            frame = frame_of(records[row])
            heat = expit(resize(reading.lesions, _MAP_SIZE, _MAP_SIZE))
            if frame.modality == ULTRASOUND:
                (view,) = harmonised_views(images[np.array([row])], View(**self.view_))
                heat = along_edges(heat, view.pixels)
            yield frame.back(heat, (shape[0], shape[1])), self._presence(reading)

    def _presence(self, reading: Reading) -> float:
        evidence = Evidence.of([reading])
        if self.healthy_.any():
            return float(self.decision_.predict_proba(evidence)[0, ~self.healthy_].sum())
        return 1.0 if self.presence_ is None else self.presence_.predict_proba(evidence.peaks)[0, 1]


def _inner_folds(labels: np.ndarray, groups: Any, heads: int, seed: int) -> np.ndarray:
    classes, fold_of = labels.max() + 1, np.empty(len(labels), int)
    if max(classes, heads) > MOST_KINDS:
        raise InputError(f"There may be at most {MOST_KINDS} classes, and as many heads.")
    for fold, (rest, rows) in enumerate(grouped_splits(labels, groups, heads, seed)):
        if len(set(labels[rest])) < max(2, classes):
            raise InputError("Training needs two classes or more, each in two groups or more.")
        fold_of[rows] = fold
    return fold_of


def _tissue(record: np.ndarray) -> np.ndarray:
    """Never empty."""
    return record["inside"] >= min(_LEAST_TISSUE, record["inside"].max())


def _whole_images(records: Records) -> np.ndarray:
    features = []
    for record in records:
        tokens = tokens_of(record)[_tissue(record)]
        features.append(np.hstack([record["summary"], tokens.max(axis=0), tokens.mean(axis=0)]))
    return np.array(features, np.float32)


def _even_rows(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def _masks(lesions: Any, views: list[Records], shape: tuple[int, int]) -> np.ndarray:
    """uint8 (views, images, *shape): how much of each place is lesion, in 255ths."""
    masks = np.zeros((len(views), len(lesions), *shape), np.uint8)
    for row, own in enumerate(lesions):
        if own is not None:
            whole = lesion_mask(own, _MASK_SIZE)
            masks[:, row] = [
                np.rint(255 * frame_of(view[row]).into(whole, shape)) for view in views
            ]
    return masks
