"""A beam search for the few terms of a pool whose weighted sum gives a target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mammojax.layers.kan.interpretation.search.forms import PRODUCT, Form, Outer
from mammojax.layers.kan.interpretation.search.pools import Pool, column
from mammojax.layers.kan.interpretation.search.terms import Term

# Of two sums with equal errors, the shorter goes on: each operation counts as this share more.
_LENGTH_COST = 0.01
# At each size, this many sums have the constants inside their functions tuned.
_TUNED = 6
# A term that the others give to within this share of its size adds only rounding errors.
_DEPENDENT = 1e-6
# Dropping a term or rounding a power may add this many variances: three standard errors.
INSIGNIFICANT = 9.0


class _Sum(NamedTuple):
    """`basis` spans what its terms add to the fixed ones, and `rest` is left of the target."""

    terms: tuple[Term, ...]
    basis: np.ndarray
    rest: np.ndarray

    @property
    def cost(self) -> float:
        operations = sum(term.operations for term in self.terms)
        return float(np.linalg.norm(self.rest) + 1e-13) * (1 + _LENGTH_COST * operations)


class Beam:
    """Sums of the `fixed` terms and more, for one outer function. `inputs` is (in, samples).

    Args:
        precision: the relative error that rounding leaves in y.
    """

    def __init__(
        self,
        outer: Outer,
        fixed: Sequence[Term],
        inputs: np.ndarray,
        y: np.ndarray,
        precision: float,
    ) -> None:
        self.outer, self.fixed, self.inputs = outer, tuple(fixed), inputs
        # Weighted, a sample's error is about that in y, with less say for the largest values.
        target = outer.undo(y)
        step = 1e-6 * (np.abs(target) + np.median(np.abs(target)))
        slopes = np.abs(outer.apply(np, target + step) - outer.apply(np, target - step)) / step
        weights = np.nan_to_num(slopes / (np.abs(y) + np.abs(y).mean()), posinf=0)
        weights = np.minimum(weights, np.quantile(weights, 0.8)) * np.isfinite(target)
        target = np.where(weights > 0, target, 0)
        self.weights = weights / (np.linalg.norm(weights * target) or 1)
        self.target, self.precision = self.weights * target, precision
        self.known = _basis(self._columns(self.fixed))

    def start(self) -> Form:
        """The fixed terms alone."""
        return self._form(())

    def grow(self, pool: Pool, width: int) -> Iterator[list[Form]]:
        """The best few forms with one term of the pool, then with two, and so on."""
        columns = pool.columns * self.weights
        sizes = np.einsum("ij,ij->i", columns, columns)
        columns -= (columns @ self.known) @ self.known.T
        left = np.einsum("ij,ij->i", columns, columns)
        columns *= np.where(left > _DEPENDENT**2 * sizes, left**-0.5, 0)[:, None]
        sums = [self._sum(())]
        while sums := self._extended(sums, pool.terms, columns, width):
            outlines = {frozenset(term.outline for term in s.terms): s for s in reversed(sums)}
            tunable = [s for s in outlines.values() if any(term.tuned for term in s.terms)]
            tuned = [self._tuned(s) for s in sorted(tunable, key=_cost)[:_TUNED]]
            sums = sorted(sums + tuned, key=_cost)
            yield [self._form(best.terms) for best in sums[:2]]

    def _extended(
        self, sums: list[_Sum], terms: list[Term], columns: np.ndarray, width: int
    ) -> list[_Sum]:
        """The best `width` sums that have one more term."""
        vectors = np.stack([np.column_stack([s.rest, s.basis]).T for s in sums])
        overlaps = (vectors.reshape(-1, vectors.shape[2]) @ columns.T).reshape(
            *vectors.shape[:2], -1
        )
        new = 1 - np.einsum("ijk,ijk->ik", overlaps[:, 1:], overlaps[:, 1:])
        errors = np.square(overlaps[:, 0])
        errors /= -np.where(new > _DEPENDENT**2, new, np.inf)
        errors += np.square(vectors[:, 0]).sum(axis=1, keepdims=True)
        # No sum may fill the beam with its own extensions.
        each = min(len(terms), width if len(sums) == 1 else max(2, width // 4))
        if not each:
            return []
        best = np.argpartition(errors, each - 1, axis=1)[:, :each]
        order = np.argsort(np.take_along_axis(errors, best, axis=1), axis=None)
        found: dict[frozenset[Term], tuple[Term, ...]] = {}
        for parent, place in zip(*np.unravel_index(order, best.shape), strict=True):
            longer = (*sums[parent].terms, terms[best[parent, place]])
            if len(set(longer)) == len(longer) and len(found) < width:
                found.setdefault(frozenset(longer), longer)
        return sorted(map(self._sum, found.values()), key=_cost)

    def _columns(self, terms: Sequence[Term]) -> np.ndarray:
        """(samples, terms), weighted. A term that is undefined somewhere counts as zero."""
        columns = np.reshape([column(t, self.inputs) for t in terms], (-1, len(self.weights)))
        columns[~(np.abs(columns) < 1e100).all(axis=1)] = 0
        return (columns * self.weights).T

    def _sum(self, terms: tuple[Term, ...]) -> _Sum:
        basis = _basis(np.hstack([self.known, self._columns(terms)]))
        rest = self.target - basis @ (self.target @ basis)
        return _Sum(terms, basis[:, self.known.shape[1] :], rest)

    def _tuned(self, start: _Sum) -> _Sum:
        """Least squares in the slopes and shifts, with the weights solved for at each step."""
        from scipy.optimize import leastsq

        def changed(changes: np.ndarray) -> tuple[Term, ...]:
            values = iter(changes.tolist())
            return tuple(
                term._replace(
                    slope=term.slope * (next(values) if term.tuned else 1),
                    shift=term.shift + (next(values) - 1 if term.tuned > 1 else 0),
                )
                for term in start.terms
            )

        ones = np.ones(sum(term.tuned for term in start.terms))
        if len(ones) > len(self.target):
            return start
        options = {"full_output": True, "ftol": 1e-3, "xtol": 1e-12, "maxfev": 12 * len(ones) + 12}
        best = leastsq(
            lambda changes: self._sum(changed(changes)).rest, ones, factor=0.5, **options
        )
        return self._sum(changed(best[0]))

    def _form(self, terms: tuple[Term, ...]) -> Form:
        """Without the terms that the samples do not call for, and with round powers if they do."""
        terms = self.fixed + terms
        columns = self._columns(terms)
        scales = np.linalg.norm(columns, axis=0) + np.finfo(float).tiny

        def solved(settled: dict[int, float]) -> tuple[np.ndarray, float]:
            weights = np.array([settled.get(i, 0.0) for i in range(len(terms))])
            free = [i for i in range(len(terms)) if i not in settled]
            rest = self.target - columns @ weights
            weights[free] = np.linalg.lstsq((columns / scales)[:, free], rest)[0] / scales[free]
            return weights, float(np.square(self.target - columns @ weights).sum())

        settled: dict[int, float] = {}
        weights, error = solved(settled)
        allowance = INSIGNIFICANT * error / len(self.target) + self.precision**2
        for i in np.argsort(np.abs(weights * scales)).tolist():
            if self.outer is PRODUCT and terms[i] == Term():
                continue  # To drop it would be to snap the product's coefficient to 1.
            halves = [round(2 * weights[i]) / 2] if terms[i].is_factor else []
            for value in dict.fromkeys([0.0, *halves]):
                trial, trial_error = solved(settled | {i: value})
                if trial_error <= error + allowance:
                    weights, error, settled[i] = trial, trial_error, value
                    break
        kept = np.flatnonzero(weights)
        return Form(self.outer, tuple(terms[i] for i in kept), weights[kept])


def _cost(candidate: _Sum) -> float:
    return candidate.cost


def _basis(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns)[0]
