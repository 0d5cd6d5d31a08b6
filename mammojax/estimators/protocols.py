"""What a fitted estimator may offer beside its predictions. A run uses whatever it finds."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from mammojax.data.images.outlines import Mark, Outline
from mammojax.selection.thresholds import HoldsOut

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Attributes",
    "CountsParameters",
    "DrawsFigures",
    "Embeds",
    "HasHistory",
    "HasLeadingMember",
    "HoldsOut",
    "LocatesLesions",
    "Mark",
    "Outline",
    "OutlinesLesions",
]


@runtime_checkable
class HasHistory(Protocol):
    history_: list[dict[str, float]]
    """The learning curve: `epoch`, `loss` and perhaps `validation_loss` at each check."""


@runtime_checkable
class CountsParameters(Protocol):
    n_parameters_: int | None


@runtime_checkable
class Embeds(Protocol):
    def embed(self, X: Any) -> np.ndarray:
        """(samples, features), in which similar cases lie close together."""


@runtime_checkable
class DrawsFigures(Protocol):
    def figures(self, X: Any, names: Sequence[str] | None = None) -> dict[str, "Figure"]:
        """Figures for the report, by caption. `names` are those of the columns."""


@runtime_checkable
class Attributes(Protocol):
    def contributions(self, X: Any) -> np.ndarray:
        """(samples, inputs): each input's signed contribution to the predicted class's logit."""


@runtime_checkable
class LocatesLesions(Protocol):
    def lesion_maps(self, X: Any) -> Iterator[np.ndarray] | None:
        """A heat map for each image, or None if no lesion was annotated in training."""


@runtime_checkable
class OutlinesLesions(Protocol):
    def outlines(self, X: Any) -> Iterator[Outline] | None:
        """Each image's lesions, in order, or None if the fit taught it to outline none.

        It is called just after `predict_proba`, with the same `X` or a part of it.
        """


@runtime_checkable
class HasLeadingMember(Protocol):
    def leading_member(self) -> Any:
        """The fitted member of an ensemble that sees the samples first, and explains them."""
