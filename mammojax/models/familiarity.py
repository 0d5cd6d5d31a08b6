"""Whether a new sample is far from the training data. It needs no label, and keeps no sample."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from mammojax.data.inputs import Inputs

# Of new samples like the training data, about this share is flagged.
FALSE_ALARMS = 0.01
_MOST_ROWS, _MOST_AXES, _FOLDS = 1000, 32, 4
# Added to each variance of the standardised columns, so that no rare direction rules alone.
_RIDGE = 0.05
# The share of its cells that any row may lack, however complete the training rows were.
_TOLERATED_GAPS = 0.5


@dataclass(frozen=True)
class Familiarity:
    """A Mahalanobis distance along the principal axes, plus what lies off them.

    Attributes:
        variances: along each of `axes`, and last the mean of all other directions.
        limit: the distance that few training samples exceeded when their group was left out.
        most_gaps: the share of a row's cells that may be missing.
    """

    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    limit: np.ndarray
    most_gaps: np.ndarray = field(default_factory=lambda: np.array(_TOLERATED_GAPS))

    @classmethod
    def of(
        cls, inputs: Inputs, size: int | None, rows: np.ndarray, groups: np.ndarray
    ) -> "Familiarity":
        """Learn from `rows` of a data set's inputs. Images are seen at the model's `size`."""
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
        values = inputs.profile(rows, size)
        fold_of = np.unique(groups[rows], return_inverse=True)[1] % _FOLDS
        distances = [
            _fitted(values[fold_of != fold]).distances(values[fold_of == fold])
            for fold in range(fold_of.max() + 1)
            if fold_of.any()
        ]
        limit = _rarely_exceeded(np.concatenate(distances or [np.array([np.inf])]))
        most_gaps = np.maximum(_rarely_exceeded(_gap_shares(inputs)[rows]), _TOLERATED_GAPS)
        return replace(_fitted(values), limit=limit, most_gaps=np.array(most_gaps))

    def is_unfamiliar(self, inputs: Inputs, size: int | None) -> np.ndarray:
        is_near = self.distances(inputs.profile(np.arange(len(inputs)), size)) <= self.limit
        return ~is_near | self.lacks_values(inputs)

    def lacks_values(self, inputs: Inputs) -> np.ndarray:
        """Whether a row is too empty to judge. Imputed, it would lie in the middle of the data."""
        shares = _gap_shares(inputs)
        return (shares > self.most_gaps) | (shares == 1)

    def distances(self, values: np.ndarray) -> np.ndarray:
        standard = np.nan_to_num((values - self.mean) / self.scale).clip(-1e6, 1e6)
        along = standard @ self.axes.T
        off = np.square(standard).sum(axis=1) - np.square(along).sum(axis=1)
        return np.column_stack([np.square(along), off]) @ (1 / (self.variances + _RIDGE))


def _rarely_exceeded(values: np.ndarray) -> np.ndarray:
    return np.array(np.quantile(values, 1 - FALSE_ALARMS, method="higher"))


def _gap_shares(inputs: Inputs) -> np.ndarray:
    gaps = inputs.gaps().to_numpy()
    return gaps.sum(axis=1) / max(1, gaps.shape[1])


def _fitted(values: np.ndarray) -> Familiarity:
    is_known = np.isfinite(values)
    known = is_known.sum(axis=0)
    mean = values.sum(axis=0, where=is_known) / np.where(known, known, np.nan)
    centred = np.where(is_known, values - mean, 0)
    spread = np.sqrt(np.square(centred).sum(axis=0) / known.clip(1))
    scale = np.where(spread > 1e-6 * np.abs(mean), spread, 1)
    standard = centred / scale
    count = min(_MOST_AXES, max(1, len(values) // 4), values.shape[1])
    lengths, axes = _principal_axes(standard, count)
    rest = (np.square(standard).sum() - lengths @ lengths) / max(1, values.shape[1] - count)
    variances = np.append(lengths**2, max(rest, 0)) / len(values)
    return Familiarity(mean, scale, axes, variances, np.array(np.inf))


def _principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest singular values, and their axes as rows."""
    rows, columns = centred.shape
    if columns <= 4 * rows:
        return randomized_svd(centred, count, n_iter=2, random_state=0)[1:]
    squares, vectors = eigh(centred @ centred.T, subset_by_index=(rows - count, rows - 1))
    # An axis that the rows do not span stays zero.
    lengths = np.sqrt(np.where(squares > 1e-10 * squares[-1], squares, 0))[::-1]
    return lengths, (vectors[:, ::-1] / np.where(lengths, lengths, np.inf)).T @ centred
