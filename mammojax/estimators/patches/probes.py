"""Linear detectors of lesions among patch tokens: Fisher's discriminant, from running sums."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

# Of each token's variance, added to the covariance's diagonal.
_SHRINKAGE = 0.3
_TOKENS_SAMPLED = 128

# Weights and offsets that score a token.
Probes = tuple[np.ndarray, np.ndarray]


class Sums(NamedTuple):
    """What a set of images tells. Two sets' sums add up, so folds share the work."""

    tokens: np.ndarray
    total: np.ndarray
    products: np.ndarray
    lesion_counts: np.ndarray
    """(classes,): images with a marked lesion."""
    lesion_totals: np.ndarray
    """(classes, features): of each such image's mean token in its lesions."""

    @classmethod
    def empty(cls, classes: int, width: int) -> "Sums":
        shapes = (), (width,), (width, width), (classes,), (classes, width)
        return cls(*map(np.zeros, shapes))

    def add(self, record: np.ndarray, label: int, shares: np.ndarray | None) -> None:
        """Count one image. `shares` is how much of each patch is lesion."""
        places = np.flatnonzero(record["inside"])
        places = np.random.default_rng(int(self.tokens)).permutation(places)[:_TOKENS_SAMPLED]
        tokens = record["tokens"].reshape(-1, len(self.total))
        sample = tokens[places].astype(np.float32)
        for running, more in zip(
            self, (len(sample), sample.sum(axis=0), sample.T @ sample), strict=False
        ):
            running += more
        if shares is not None and shares.any():
            marked = np.flatnonzero(shares)
            self.lesion_counts[label] += 1
            self.lesion_totals[label] += np.average(tokens[marked], 0, shares.ravel()[marked])


class FoldProbes:
    """The probes that some of a training set's folds give, each fitted once."""

    def __init__(self, parts: list[Sums]) -> None:
        self._parts = dict(enumerate(parts))
        self._fitted: dict[tuple, Probes] = {}

    def without(self, outer: int | None, inner: int | None) -> Probes | None:
        """For a model that never sees fold `outer`, as it describes its own fold `inner`.

        That model has one probe for any lesion and, if several classes have lesions, one for each.
        """
        known = {fold: part for fold, part in self._parts.items() if fold != outer}
        kinds = np.flatnonzero(sum(part.lesion_counts for part in known.values()))
        if not len(kinds):
            return None
        folds = tuple(fold for fold in known if fold != inner)
        if (key := (folds, *kinds)) not in self._fitted:
            parts = [known[fold] for fold in folds]
            self._fitted[key] = fit_probes(parts, kinds if len(kinds) > 1 else kinds[:0])
        return self._fitted[key]


def fit_probes(parts: list[Sums], classes: np.ndarray) -> Probes:
    """Weights and offsets that score a token for any lesion, then for one of each of `classes`.

    A score is in standard deviations of all tissue's scores.
    """
    count, total, products, lesions, lesion_totals = map(sum, zip(*parts, strict=True))
    mean, kinds = total / count, len(parts[0].lesion_counts)
    covariance = products / count - np.outer(mean, mean)
    sets = np.vstack([np.ones(kinds), np.eye(kinds)[classes]])
    contrasts = sets @ (lesion_totals - np.outer(lesions, mean))
    shrunk = covariance + np.diag(_SHRINKAGE * np.diag(covariance) + 1e-6)
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(shrunk), contrasts.T)
    weights /= np.sqrt(np.abs(np.sum(weights * (covariance @ weights), axis=0))) + 1e-12
    return weights.astype(np.float32), (-mean @ weights).astype(np.float32)
