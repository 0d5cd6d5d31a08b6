"""What a run must know of an estimator before it is fitted, read from scikit-learn's tags."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol, runtime_checkable

from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from mammojax.selection.members import members_of, parts_of

__all__ = ["SingleThreaded", "TakesImages", "Traits", "parts_of", "traits_of"]

# Their classifiers all get the same imputed table, whether or not they could do without.
_GENERAL_LIBRARIES = ("sklearn", "xgboost", "lightgbm")


@dataclass
class RunTags(Tags):
    """scikit-learn's tags, and ours."""

    single_threaded: bool = False


class TakesImages:
    """Tags an estimator whose `X` is (samples, height, width)."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class SingleThreaded:
    """Tags an estimator that fits on one core, so that its folds may run in parallel threads."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        inherited = {field.name: getattr(tags, field.name) for field in fields(Tags)}
        return RunTags(**inherited, single_threaded=True)


@runtime_checkable
class _UsesBackbone(Protocol):
    @property
    def pretrained_source(self) -> tuple[str, str | None]: ...


class Traits(NamedTuple):
    takes_vectors: bool
    takes_images: bool
    handles_missing: bool
    """Whether it gets a table's missing values as NaN, rather than imputed."""
    single_threaded: bool
    backbones: list[tuple[str, str | None]]
    """Each pretrained network that it loads, with its weights file or None for the hub's."""


def traits_of(estimator: Any) -> Traits:
    """The traits of any estimator, `Pipeline` or search."""
    parts = list(parts_of(estimator))
    return Traits(
        *_inputs(estimator),
        _handles_missing(estimator),
        all(map(_is_single_threaded, parts)),
        [part.pretrained_source for part in parts if isinstance(part, _UsesBackbone)],
    )


def _library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _inputs(estimator: Any) -> tuple[bool, bool]:
    """Whether it takes vectors, and images. A meta-estimator takes what its members do."""
    tags, members = get_tags(estimator).input_tags, members_of(estimator)
    if tags.three_d_array or not members:
        return tags.two_d_array, tags.three_d_array
    first = members[:1] if isinstance(estimator, Pipeline) else members
    vectors, images = zip(*map(_inputs, first), strict=True)
    takes_images = all(images) or not all(vectors)
    return all(vectors), takes_images


def _handles_missing(estimator: Any) -> bool:
    """Whether it imputes for itself, or is a method with its own treatment of missing values."""
    if type(estimator).__module__.startswith("sklearn.impute"):
        return True
    if _library(estimator) not in _GENERAL_LIBRARIES:
        return get_tags(estimator).input_tags.allow_nan
    members = members_of(estimator)
    if not isinstance(estimator, Pipeline):
        return bool(members) and all(map(_handles_missing, members))
    # The steps before the one that handles them must let them through.
    for step in members:
        if _handles_missing(step):
            return True
        if not get_tags(step).input_tags.allow_nan:
            break
    return False


def _is_single_threaded(part: Any) -> bool:
    """Code of unknown origin is not taken to be safe in threads."""
    if isinstance(tags := get_tags(part), RunTags):
        return tags.single_threaded
    return _library(part) == "sklearn" and vars(part).get("n_jobs") in (None, 1)
