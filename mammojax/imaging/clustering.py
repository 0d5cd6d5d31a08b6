"""Fuzzy clustering of grey values, with centres found by a chicken swarm: FC-CSO.

The objective depends on the pixels through their histogram alone, so its cost is the same for
any size of image.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mammojax.imaging.filters import quantised
from mammojax.imaging.swarm import narrowing_swarm

BINS = 256
# Keeps a grey level that equals a centre from dividing by zero.
_NEAREST = 1e-12
# Independent searches, since the objective has local minima.
_SWARMS = 3


class Histogram(NamedTuple):
    """Both are (..., BINS): each bin's mean grey, and its share of the pixels."""

    greys: np.ndarray
    shares: np.ndarray


def grey_histogram(pixels: np.ndarray) -> Histogram:
    """Bins over the pixels' own range. An 8-bit image loses nothing."""
    pixels = np.ravel(pixels) if np.size(pixels) else np.zeros(1, np.float32)
    bins = quantised(pixels, BINS)
    counts, sums = np.bincount(bins, minlength=BINS), np.bincount(bins, pixels, BINS)
    greys = np.where(counts > 0, sums / np.maximum(counts, 1), pixels.min())
    return Histogram(greys.astype(np.float32), (counts / pixels.size).astype(np.float32))


def fuzzy_objective(centres: jax.Array, histogram: Histogram) -> jax.Array:
    """The c-means objective for each pixel, with fuzzifier 2 and the best memberships."""
    # A Python sum, so that the few centres fuse into one loop over the grey levels.
    closeness = sum(1 / (jnp.square(histogram.greys - centre) + _NEAREST) for centre in centres)
    return jnp.sum(histogram.shares / closeness)


def memberships(greys: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(clusters, ...): each grey level's membership of each cluster."""
    closeness = 1 / (np.square(np.subtract.outer(centres, greys)) + _NEAREST)
    return closeness / closeness.sum(axis=0)


@functools.partial(jax.jit, static_argnames="clusters")
def fuzzy_centres(histograms: Histogram, clusters: int = 4, seed: int = 0) -> jax.Array:
    """The ascending centres for a batch of histograms: (images, BINS) -> (images, clusters).

    Every image gets the same random numbers, so its centres do not depend on the others.
    """

    def search(histogram: Histogram) -> jax.Array:
        low, high = (jnp.full(clusters, end(histogram.greys)) for end in (jnp.min, jnp.max))
        objective = functools.partial(fuzzy_objective, histogram=histogram)
        positions, values = jax.vmap(
            lambda key: narrowing_swarm(
                objective, low, high, key, birds=5 * max(4, clusters), rankings=2
            )
        )(jax.random.split(jax.random.key(seed), _SWARMS))
        return jnp.sort(positions[values.argmin()])

    return jax.vmap(search)(histograms)
