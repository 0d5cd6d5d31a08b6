"""All the searches for one target, advanced side by side so that short formulas come first."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mammojax.layers.kan.interpretation.search.beam import Beam
from mammojax.layers.kan.interpretation.search.forms import OUTERS, PLAIN, PRODUCT, Form, can_give
from mammojax.layers.kan.interpretation.search.pools import Pools
from mammojax.layers.kan.interpretation.search.terms import Term

_MOST_SAMPLES, _SAMPLES_PER_TERM = 160, 4
# Beam widths and the most terms: among monomials, binomials, all terms and all factors.
_MONOMIALS, _BINOMIALS, _TERMS, _FACTORS = (40, 7), (150, 4), (12, 5), (24, 4)
# Inside an outer function beyond the commonest, a sum of functions has this many terms at most.
_COMMON_OUTERS, _INSIDE_RARE_OUTERS = 3, 2
_MOST_IN_A_POLYNOMIAL, _BESIDE_A_POLYNOMIAL = 36, 3


def rounds(
    x: np.ndarray, y: np.ndarray, ranked: Sequence[int], precision: float
) -> Iterator[list[Form]]:
    """Candidates with ever more terms. Call it with NumPy's floating-point warnings off.

    Args:
        x: (samples, in), in random order.
        ranked: the inputs to use, the most important first.
        precision: the relative error that rounding leaves in y.
    """
    inputs, y = np.ascontiguousarray(x[:_MOST_SAMPLES].T), y[:_MOST_SAMPLES]
    pools, constant = Pools(inputs, ranked), [Term()]
    if not np.ptp(y) or not len(ranked):
        yield [Form(PLAIN, (Term(),), y.mean(keepdims=True))]
        return
    product = Beam(PRODUCT, constant + pools.single_factors.terms, inputs, y, precision)
    sums = [Beam(outer, constant, inputs, y, precision) for outer in OUTERS if can_give(outer, y)]
    # Adding one term at a time misses those that only make sense together. These two start with all
    # the terms of a polynomial, and drop the idle ones at the end.
    most = min(_MOST_IN_A_POLYNOMIAL, len(y) // _SAMPLES_PER_TERM)
    polynomials = [pools.polynomial(0), pools.polynomial(most)]
    dense = [
        Beam(PLAIN, terms, inputs, y, precision) for terms in polynomials if len(terms) <= most
    ]
    yield [beam.start() for beam in (sums[0], product, *dense)]

    def limited(search: Iterator[list[Form]], most: int) -> Iterator[list[Form]]:
        return itertools.islice(search, min(most, max(1, len(y) // _SAMPLES_PER_TERM)))

    def among_functions() -> Iterator[list[Form]]:
        searches = [limited(product.grow(pools.factors, _FACTORS[0]), _FACTORS[1])]
        for beam in sums:
            most = _TERMS[1] if beam.outer in OUTERS[:_COMMON_OUTERS] else _INSIDE_RARE_OUTERS
            searches.append(limited(beam.grow(pools.terms, _TERMS[0]), most))
        searches += [
            limited(beam.grow(pools.terms, _TERMS[0]), _BESIDE_A_POLYNOMIAL) for beam in dense
        ]
        yield from _side_by_side(searches)

    small = [limited(beam.grow(pools.monomials, _MONOMIALS[0]), _MONOMIALS[1]) for beam in sums]
    small.append(limited(product.grow(pools.binomials, _BINOMIALS[0]), _BINOMIALS[1]))
    among_monomials = _side_by_side(small)
    # These are cheap, and a formula of a few monomials is short, so they have a head start.
    yield from itertools.islice(among_monomials, 3)
    yield from _side_by_side([among_monomials, among_functions()])


def _side_by_side(searches: list[Iterator[list[Form]]]) -> Iterator[list[Form]]:
    for steps in itertools.zip_longest(*searches, fillvalue=()):
        yield [form for step in steps for form in step]
