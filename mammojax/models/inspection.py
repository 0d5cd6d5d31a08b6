"""What a fitted pipeline can tell beside its predictions."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from mammojax.errors import InputError
from mammojax.estimators.adapters import MedianImputer
from mammojax.estimators.protocols import (
    DrawsFigures,
    Embeds,
    HasHistory,
    HasLeadingMember,
    Outline,
    OutlinesLesions,
)
from mammojax.models.user_classifier import UserClassifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EMBEDDING_WIDTH = 128
_ROWS_AT_ONCE = 64


def leading_member(fitted: Any) -> Any:
    """The classifier or, of an ensemble, the member that sees the samples first."""
    member = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    while isinstance(member, HasLeadingMember):
        member = member.leading_member()
    return member


def own_classifier(pipeline: Pipeline) -> Any:
    """The `leading_member`, or the user's estimator that it stands for."""
    member = leading_member(pipeline)
    return leading_member(member.estimator_) if isinstance(member, UserClassifier) else member


def classifier_inputs(pipeline: Pipeline, X: Any) -> Any:
    """`X` as the last step gets it."""
    for _, step in pipeline.steps[:-1]:
        X = step.transform(X)
    return X


def input_names(pipeline: Pipeline, names: list[str] | None, step: int = -1) -> list[str] | None:
    """`names`, if the columns that reach a step are still those."""
    earlier = [own for _, own in pipeline.steps[:step]]
    return (
        names
        if all(isinstance(own, MedianImputer | SimpleImputer | StandardScaler) for own in earlier)
        else None
    )


def learning_curve(pipeline: Pipeline) -> np.ndarray:
    """(checks, 3): epoch, training loss, and held-out loss or NaN. Of the first network."""
    members = (leading_member(step) for _, step in pipeline.steps)
    history = next((own.history_ for own in members if isinstance(own, HasHistory)), None)
    # Another library's `history_` may have another form.
    checks = [own for own in history if isinstance(own, dict)] if isinstance(history, list) else []
    keys = ("epoch", "loss", "validation_loss")
    return np.array([[check.get(key, np.nan) for key in keys] for check in checks]).reshape(-1, 3)


def own_figures(
    pipeline: Pipeline, X: Any, names: list[str] | None
) -> Iterator[tuple[str, "Figure"]]:
    """The captions and figures of each step that draws any."""
    for index, (_, step) in enumerate(pipeline.steps):
        if isinstance(step, DrawsFigures):
            seen = classifier_inputs(pipeline[: index + 1], X)
            yield from step.figures(seen, input_names(pipeline, names, index)).items()


def can_outline(pipeline: Pipeline) -> bool:
    """Whether its kind of estimator outlines lesions. This fit may yet have learned none."""
    return isinstance(own_classifier(pipeline), OutlinesLesions)


def outlines(pipeline: Pipeline, X: Any) -> Iterator[Outline] | None:
    """One for each image, or None from a model that outlines no lesions."""
    if not can_outline(pipeline):
        return None
    member, seen = own_classifier(pipeline), classifier_inputs(pipeline, X)
    is_users = isinstance(leading_member(pipeline), UserClassifier)
    given = member.outlines(np.asarray(seen) if is_users else seen)
    return None if given is None else _one_for_each(given, len(X), type(member).__name__)


def _one_for_each(given: Iterator[Outline], count: int, kind: str) -> Iterator[Outline]:
    for row, outline in itertools.zip_longest(range(count), given):
        if row is None or not isinstance(outline, Outline):
            raise InputError(f"{kind}.outlines must give one Outline for each image.")
        yield outline


def embeddings(pipeline: Pipeline, X: Any) -> np.ndarray:
    """What the classifier's last layer sees, in too few numbers to give an image back."""
    member, parts = leading_member(pipeline), []
    for start in range(0, len(X), _ROWS_AT_ONCE):
        seen = classifier_inputs(pipeline, X[np.arange(start, min(start + _ROWS_AT_ONCE, len(X)))])
        features = member.embed(seen) if isinstance(member, Embeds) else np.asarray(seen)
        parts.append(_random_projection(features.reshape(len(features), -1)))
    return np.vstack(parts).astype(np.float32)


def _random_projection(features: np.ndarray) -> np.ndarray:
    """A random sign projection, which nearly preserves distances."""
    if features.shape[1] <= EMBEDDING_WIDTH:
        return features
    # The legacy generator, whose stream never changes.
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), features.shape[1])
    padded = np.pad(features * signs, [(0, 0), (0, -features.shape[1] % EMBEDDING_WIDTH)])
    return padded.reshape(len(padded), -1, EMBEDDING_WIDTH).sum(axis=1)
