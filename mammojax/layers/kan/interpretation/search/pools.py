"""The terms that a search chooses from, with their values on the samples.

Constants inside a function start at round numbers and at sizes that suit the samples, so that the
inputs' units do not matter. The search tunes them from there.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mammojax.layers.kan.interpretation.search.terms import (
    Argument,
    Monomial,
    Term,
    argument_value,
)

# How many inputs can meet in one term. The others enter by themselves.
MOST_INTERACTING = 6
_HIGHEST_DEGREE = 5
_ROUND_FREQUENCIES = (0.5, 1.0, 2.0, np.pi, 2 * np.pi)
_SINE_AND_COSINE = (0.0, np.pi / 2)


class Pool(NamedTuple):
    """`columns` is (terms, samples); a factor's is the logarithm of its size."""

    terms: list[Term]
    columns: np.ndarray


def column(term: Term, inputs: np.ndarray) -> np.ndarray:
    value = term.value(np, inputs) + np.zeros(inputs.shape[1])
    return np.log(np.abs(value)) if term.is_factor else value


def joined(*pools: Pool) -> Pool:
    return Pool(
        [term for pool in pools for term in pool.terms], np.vstack([p.columns for p in pools])
    )


class Pools:
    """For `inputs` of shape (in, samples). `ranked` has those to use, the most important first."""

    def __init__(self, inputs: np.ndarray, ranked: Sequence[int]) -> None:
        self.inputs, self.ranked = inputs, list(ranked)
        self.core = sorted(self.ranked[:MOST_INTERACTING])

    @cached_property
    def single_factors(self) -> Pool:
        """Each input as a factor."""
        return self._pool(Term(((i, 1),), is_factor=True) for i in self.core)

    def polynomial(self, most: int) -> list[Term]:
        """All the terms of one, up to the greatest degree at which there are at most `most`."""
        terms = [Term(), *(Term(((i, 1),)) for i in self.ranked)]
        for degree in range(2, _HIGHEST_DEGREE + 1):
            groups = itertools.combinations_with_replacement(self.core, degree)
            more = [Term(tuple(Counter(group).items())) for group in groups]
            if len(terms) + len(more) > most:
                break
            terms += more
        return terms

    @cached_property
    def monomials(self) -> Pool:
        alone = [((i, power),) for i in self.ranked[MOST_INTERACTING:] for power in (1, 2)]
        monomials = [*self._monomials(1400, highest=5), *self._roots(), *alone]
        return self._pool(map(Term, monomials))

    @cached_property
    def terms(self) -> Pool:
        """Monomials, functions, and products of a short monomial with a short function."""
        short = [*self._arguments(45), *self._sums()]
        waves = [term for argument in short for term in self._round_waves(argument)]
        others = [Term((), "square", argument) for argument in self._sums()]
        others += [Term((), "log", argument) for argument in short]
        others += [Term((), "exp", a, slope) for a in short for slope in (-1.0, 1.0)]
        outer = self._pool(map(Term, [*self._monomials(45), *self._roots(signs=[1])]))
        inner = self._pool(waves + others)
        products = Pool(
            [Term(first.monomial, *second[1:]) for first in outer.terms for second in inner.terms],
            (outer.columns[:, None] * inner.columns).reshape(-1, self.inputs.shape[1]),
        )
        alone = [term for a in self._arguments(130) + self._sums() for term in self._functions(a)]
        return joined(self.monomials, self._pool(alone + others), products)

    @cached_property
    def binomials(self) -> Pool:
        """The factors 1 + m and 1 - m for short monomials: few enough to try most pairs."""
        return self._pool(
            Term((), "1+z", argument, slope, is_factor=True)
            for argument in self._unpaired(self._arguments(200))
            for slope in (1.0, -1.0)
        )

    @cached_property
    def factors(self) -> Pool:
        """Factors, and the terms that are common in an exponential."""
        factors = [
            Term((), "1+z", argument, slope, is_factor=True)
            for argument in self._unpaired(self._arguments(700, highest=4))
            for slope in self._slopes_beside_one(argument)
        ]
        for argument in self._arguments(85, highest=1) + self._arguments(45) + self._sums():
            functions = [*self._waves(argument), Term((), "log", argument)]
            for name in ("exp-1", "exp+1", "tanh", "cosh"):
                functions += [Term((), name, argument, slope) for slope in self._rates(argument)]
            factors += [term._replace(is_factor=True) for term in functions]
        exponents = [
            Term(m, "square", a) for m in [(), *self._monomials(130)] for a in self._sums()
        ]
        exponents += [term for argument in self._arguments(45) for term in self._waves(argument)]
        return joined(self.monomials, self._pool(factors + exponents))

    def _pool(self, terms: Iterable[Term]) -> Pool:
        """Those that are defined on every sample."""
        distinct = list(dict.fromkeys(terms))
        columns = np.reshape([column(t, self.inputs) for t in distinct], (-1, self.inputs.shape[1]))
        sound = np.flatnonzero((np.abs(columns) < 1e100).all(axis=1))
        return Pool([distinct[i] for i in sound], columns[sound])

    def _monomials(self, most: int, highest: int = 2) -> list[Monomial]:
        """Up to the greatest degree at which there are at most `most`. Powers may be negative."""
        found: list[Monomial] = []
        for degree in range(1, highest * len(self.core) + 1):
            more = list(_of_degree(self.core, degree, highest))
            if len(found) + len(more) > most:
                # However many the inputs, their squares and products stay.
                return found + [m for m in more if degree == 2 and all(p > 0 for _, p in m)]
            found += more
        return found

    def _roots(self, signs: Sequence[int] = (1, -1)) -> list[Monomial]:
        """Square roots of one input or two."""
        groups = (g for size in (1, 2) for g in itertools.combinations(self.core, size))
        return [
            tuple(zip(group, powers, strict=True))
            for group in groups
            for powers in itertools.product([sign / 2 for sign in signs], repeat=len(group))
        ]

    def _arguments(self, most: int, highest: int = 2) -> list[Argument]:
        return [((1, monomial),) for monomial in self._monomials(most, highest)]

    @staticmethod
    def _unpaired(arguments: list[Argument]) -> list[Argument]:
        """One of each monomial and its reciprocal, since 1 + 1/m is a monomial times 1 + m."""
        return [((sign, monomial),) for ((sign, monomial),) in arguments if monomial[0][1] > 0]

    def _sums(self) -> list[Argument]:
        pairs = itertools.combinations(self.core, 2)
        return [((1, ((i, 1),)), (sign, ((j, 1),))) for i, j in pairs for sign in (1, -1)]

    def _values(self, argument: Argument) -> np.ndarray:
        return argument_value(argument, np, self.inputs)

    def _round_waves(self, argument: Argument) -> list[Term]:
        """Few enough to be multiplied by monomials."""
        if any(power != 1 for _, monomial in argument for _, power in monomial):
            return []
        kinds = [*(("sin", slope) for slope in (1.0, 2.0, np.pi)), ("sin^2", 1.0)]
        kinds.append(("sin", 4 / np.ptp(self._values(argument))))
        return [Term((), f, argument, w, shift) for f, w in kinds for shift in _SINE_AND_COSINE]

    def _waves(self, argument: Argument) -> list[Term]:
        values = self._values(argument)
        waves = [(slope, shift) for slope in _ROUND_FREQUENCIES for shift in _SINE_AND_COSINE]
        for slope in np.array([2, 5, 9, 13, 17]) / np.ptp(values):
            waves += [(slope, shift - slope * values.mean()) for shift in _SINE_AND_COSINE]
        return [Term((), "sin", argument, slope, shift) for slope, shift in waves]

    def _rates(self, argument: Argument) -> np.ndarray:
        return np.array([-3, -0.7, 0.7, 3]) / np.quantile(np.abs(self._values(argument)), 0.8)

    def _slopes_beside_one(self, argument: Argument) -> list[float]:
        """For 1 + z: round ones, those that make z about 1, and two with a zero just outside."""
        values = self._values(argument)
        size, gap = np.median(np.abs(values)), 0.05 * np.ptp(values)
        outside = [-1 / (values.max() + gap), -1 / (values.min() - gap)]
        return [1.0, -1.0, 0.3 / size, 1 / size, 3 / size, *outside]

    def _functions(self, argument: Argument) -> Iterator[Term]:
        yield from self._waves(argument)
        for name in ("exp", "tanh"):
            yield from (Term((), name, argument, slope) for slope in self._rates(argument))
        slopes = self._slopes_beside_one(argument)
        for name in ("1/(1+z)", "sqrt(1+z)", "log(1+z)"):
            yield from (Term((), name, argument, slope) for slope in slopes)


def _of_degree(inputs: Sequence[int], degree: int, highest: int) -> Iterator[Monomial]:
    """The monomials whose powers' sizes sum to `degree`, with none above `highest`."""
    if not degree:
        yield ()
        return
    for place, index in enumerate(inputs):
        for size in range(1, min(degree, highest) + 1):
            for rest in _of_degree(inputs[place + 1 :], degree - size, highest):
                yield ((index, size), *rest)
                yield ((index, -size), *rest)
