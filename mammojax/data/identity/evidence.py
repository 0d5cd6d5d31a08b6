"""Whether the samples that share a clue's value agree in label, or look alike, beyond chance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from mammojax.data.identity.clues import Clue, Prior, combined

# (rows, the name of a column to leave out) -> (rows, features), close for samples that look alike.
Looks = Callable[[np.ndarray, str], np.ndarray]

_MOST_PAIRS = 400
_FEWEST_FEATURES = 3
# By prior: the agreement needed, from 0 for chance to 1, and its size in standard errors.
_NEEDED = {Prior.MEASURE: (0.85, 4.0), Prior.UNLIKELY: (0.6, 3.3), Prior.LIKELY: (0.4, 3.0)}


class Evidence(NamedTuple):
    labels: np.ndarray
    """Class numbers."""
    looks: Looks

    def strength(self, clue: Clue, groups: np.ndarray) -> float:
        """The agreement of the samples that `clue` joins and `groups` does not; 0 if too weak."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(clue.present))
        rows = rng.permutation(
            rows[np.unique(combined(clue.codes[rows], groups[rows]), return_index=True)[1]]
        )
        is_quantity = clue.prior < Prior.LIKELY and clue.numbers is not None
        order = clue.codes if clue.numbers is None else clue.numbers[clue.codes]
        rows = rows[np.argsort(order[rows], kind="stable")]
        pairs = np.column_stack([rows[:-1], rows[1:]])
        is_equal = clue.codes[pairs[:, 0]] == clue.codes[pairs[:, 1]]
        equal, next_to = (rng.permutation(pairs[m])[:_MOST_PAIRS] for m in (is_equal, ~is_equal))
        if not len(equal):
            return 0.0
        effects, errors = self._agreement(equal, clue.name, rng)
        if is_quantity and len(next_to):
            # Equal measurements agree too, but no more than neighbouring ones do.
            effects -= self._agreement(next_to, clue.name, rng)[0].clip(0)
        least, fewest_errors = _NEEDED[clue.prior]
        # The best of many passes by chance as rarely as a single one (Bonferroni).
        fewest_errors = np.sqrt(fewest_errors**2 + 2 * np.log(clue.picked_from))
        return float(effects[effects >= np.maximum(least, fewest_errors * errors)].max(initial=0))

    def _agreement(
        self, pairs: np.ndarray, name: str, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """In label (Cohen's kappa) and in looks (Somers' D), with their standard errors."""
        count, (first, second) = len(pairs), pairs.T
        effects, errors = np.zeros(2), np.ones(2)
        shares = np.bincount(self.labels[pairs.ravel()]) / pairs.size
        if (chance := shares @ shares) < 1:
            agree = np.mean(self.labels[first] == self.labels[second])
            effects[0] = (agree - chance) / (1 - chance)
            errors[0] = np.sqrt(chance / (1 - chance) / count)
        looks = self.looks(pairs.T.ravel(), name)
        if looks.shape[1] >= _FEWEST_FEATURES and count > 1:
            a, b = looks[:count], looks[count:]
            others = [b[rng.permutation(count)] for _ in range(3)]
            ranks = rankdata([np.abs(a - own).sum(axis=1) for own in (b, *others)])
            effects[1] = 1 - 2 * (ranks[:count].mean() - (count + 1) / 2) / (3 * count)
            errors[1] = np.sqrt(4 / 9 / count)
        return effects, errors
