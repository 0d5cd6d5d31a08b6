"""What the trained heads make of an image."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.special import expit, log_softmax, logsumexp

from mammojax.data.images.collection import resize
from mammojax.estimators.lesions.codes import STEPS
from mammojax.networks.lesion_heads import LesionHeads
from mammojax.training import Variables
from mammojax.training.batches import padded
from mammojax.training.compilation import jit_with_effort

_BATCH = 8
# The lesion logit outside the tissue, and the width in patches of a lesion's surroundings.
_BACKGROUND, _SURROUNDINGS = -12.0, 5


class Reading(NamedTuple):
    lesions: np.ndarray
    """The view's map of logits."""
    classes: np.ndarray
    """Log-probabilities."""
    peaks: np.ndarray
    """The map's soft maximum, and its highest mean over two patches a side."""
    pooled: np.ndarray
    """The mean code in the likely lesion and around it, then the tissue's highest."""


class Evidence(NamedTuple):
    """The same for many images, without the maps."""

    classes: np.ndarray
    peaks: np.ndarray
    pooled: np.ndarray

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> Self:
        parts = zip(*(reading[1:] for reading in readings), strict=True)
        return cls(*map(np.array, parts))


def read(
    network: LesionHeads, variables: Variables, images: Iterable[tuple[np.ndarray, int | None]]
) -> Iterator[Reading]:
    """`images` are pairs of codes and the head to ask, or None for the mean of all."""
    images, variables = iter(images), jax.device_put(variables)
    while batch := list(itertools.islice(images, _BATCH)):
        scores = _scores(network, variables, padded(np.stack([own for own, _ in batch]), _BATCH))
        for (codes, head), logits, maps in zip(batch, *map(np.asarray, scores), strict=False):
            heads = slice(None) if head is None else slice(head, head + 1)
            classes = log_softmax(logits[heads], axis=1).mean(axis=0)
            yield _reading(codes, classes, maps[heads].mean(axis=0), network.detail)


@jit_with_effort(1, static_argnames="network")
def _scores(network: LesionHeads, variables: Variables, codes: jax.Array) -> tuple[Any, ...]:
    return network.apply(variables, codes, None, False)[:2]


def _reading(codes: np.ndarray, classes: np.ndarray, lesions: np.ndarray, detail: int) -> Reading:
    tissue = codes[..., -1] > 0
    fine = tissue.repeat(detail, axis=0).repeat(detail, axis=1)
    lesions = np.where(fine, np.maximum(lesions, _BACKGROUND), _BACKGROUND).astype(np.float32)
    peaks = logsumexp(lesions) - np.log(fine.sum() + 1), uniform_filter(lesions, 2 * detail).max()
    likely = resize(expit(lesions), *tissue.shape)
    likely /= likely.max()
    around = maximum_filter(likely, _SURROUNDINGS) - likely + 1e-6
    weights = np.stack([likely**2, around])[:, tissue]
    own = codes[tissue, :-1]
    means = weights / weights.sum(axis=1, keepdims=True) @ own
    pooled = np.vstack([means, own.max(axis=0)]) / STEPS
    return Reading(lesions, classes.astype(float), np.array(peaks, float), pooled.ravel())
