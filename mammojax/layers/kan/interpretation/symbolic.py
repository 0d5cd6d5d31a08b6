"""A trained KAN as a formula."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mammojax.errors import InputError, listing
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Network
from mammojax.layers.kan.interpretation.attribution import importance
from mammojax.layers.kan.interpretation.edgewise import MOST_TERMS, count_terms, read_edges
from mammojax.layers.kan.interpretation.formula import Formula, Samples, root_mean_square
from mammojax.layers.kan.interpretation.plots import input_names
from mammojax.layers.kan.interpretation.search.forms import Form
from mammojax.layers.kan.interpretation.search.rounds import rounds
from mammojax.layers.kan.interpretation.shapes import SHAPES

# Among fits, a formula with this many operations must halve the error of one with none.
_OPERATIONS_TO_HALVE, _OPERATIONS_PER_EDGE = 40, 3
# A fit gains little below these shares of the spread: of given targets, and of a network's outputs.
_NEAR_SAMPLES, _NEAR_A_NETWORK = 1e-3, 2e-2
# A candidate this near, in tolerances, may be exact once its constants are fitted to all samples.
_NEARLY_EXACT = 30
# How many candidates are tried for exactness in each round, and fitted at the end.
_FINALISTS = 4


def fit_formulas(
    network: Network,
    x: Array,
    y: Array | None = None,
    names: Sequence[str] | None = None,
    functions: Sequence[str] | None = None,
    *,
    outputs: Sequence[int] | None = None,
    tolerance: float | None = None,
    scaling: Callable[[Any, Any], Any] | None = None,
) -> list[Formula]:
    """A `Formula` for each output of a network: an exact one if it is found, else the best fit.

    There are two kinds of candidate. A search builds short sums and products of elementary
    functions, in the inputs that matter most to the network. And the network is read edge by edge,
    if it is small enough: each curve becomes c f(a x + b) + d, with the simplest f that fits it.
    A quarter of the samples is held out to judge the result. Only an exact formula has its
    constants snapped to round numbers.

    Args:
        x: (samples, in).
        y: (samples, out), what the formulas should give; by default, the network's outputs.
        names: of the inputs; by default x0, x1 and so on.
        functions: the choices for f. If given, there is no search.
        outputs: the indices of the outputs that are wanted; by default, all.
        tolerance: the error that counts as exact, as a share of y's root mean square. By default
            1e-12, or 1e-6 for samples that were rounded to float32.
        scaling: turns `x` into what the network takes, given NumPy or SymPy and an array.
    """
    import sympy  # Slow to import.

    layers, values = host.activations(network, x if scaling is None else scaling(np, x))
    x = np.asarray(x, float).reshape(values[0].shape)
    names = input_names(names, layers[0].in_features)
    if len(set(names)) != len(names):
        raise InputError(f"The inputs' names must differ, got {listing(names)}.")
    if functions is not None and (not functions or set(functions) - set(SHAPES)):
        raise InputError(f"functions is {functions!r}; choose from {listing(SHAPES, 40)}.")
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance is a share between 0 and 1, got {tolerance}.")
    targets, width = values[-1] if y is None else np.asarray(y, float), layers[-1].width
    if targets.size != values[-1].size or not np.isfinite(targets).all():
        raise InputError(f"Expected finite y of shape {values[-1].shape}, got {targets.shape}.")
    outputs = range(width) if outputs is None else outputs
    if not all(output in range(-width, width) for output in outputs):
        raise InputError(f"The outputs are numbered 0 to {width - 1}, got {listing(outputs)}.")

    shares = importance(layers, values[0])
    live = [edges > 0 for edges in shares.edges]
    terms = count_terms(layers, live)
    if terms > MOST_TERMS and functions is not None:
        raise InputError(
            f"The formulas would have {terms} terms, and the most is {MOST_TERMS}. "
            "Prune the network first."
        )
    symbols = tuple(sympy.Symbol(name, real=True) for name in names)

    @functools.cache
    def from_edges() -> list[Any]:
        inputs = symbols if scaling is None else scaling(sympy, np.array(symbols, object))
        return read_edges(layers, values, live, inputs, functions or tuple(SHAPES))

    # A pruned input comes last, but stays: it may be too faint for the network and yet be needed.
    ranked = [i for i in np.argsort(-shares.inputs, kind="stable").tolist() if np.ptp(x[:, i])]
    formulas = []
    with np.errstate(all="ignore"):
        for output in outputs:
            target = targets.reshape(-1, width)[:, output]
            samples = Samples(x, target, symbols, tolerance)
            floor = target.std() * (_NEAR_A_NETWORK if y is None else _NEAR_SAMPLES)
            rank = functools.partial(_rank, floor)
            found = [] if functions else _searched(samples, ranked, floor, is_hasty=y is None)
            # Reading the edges is slow, so it is left out where it could hardly win.
            at_best = 0.5 * root_mean_square(values[-1][:, output] - target) + floor
            hope = (True, _cost(at_best, _OPERATIONS_PER_EDGE * terms))
            if terms <= MOST_TERMS and all(hope < rank(formula) for formula in found):
                found.append(samples.fitted(from_edges()[output]))
            formulas.append(min(found, key=rank))
    return formulas


def _searched(samples: Samples, ranked: list[int], floor: float, is_hasty: bool) -> list[Formula]:
    """The candidates of the first round that has an exact one, or else the best fits.

    Args:
        floor: the error below which a fit gains little.
        is_hasty: whether to stop at that error, with no hope of an exact formula.
    """
    import sympy

    data = (samples.x.T, samples.y)

    def fitted(form: Form) -> Formula:
        return samples.fitted(sympy.S(form.value(sympy, samples.symbols, *data)))

    seen: list[tuple[float, Form]] = []
    for forms in rounds(samples.x, samples.y, ranked, samples.precision):
        errors = [root_mean_square(form.value(np, data[0], *data) - samples.y) for form in forms]
        pairs = sorted(zip(errors, forms, strict=True), key=lambda pair: pair[1].operations)
        near = [form for error, form in pairs if error <= _NEARLY_EXACT * samples.tolerance]
        found = [fitted(form) for form in near[:_FINALISTS]]
        if any(formula.exact for formula in found):
            return found
        seen += pairs
        if is_hasty and min(errors) < floor / 2:
            break
    best: dict[tuple, Form] = {}
    for _, form in sorted(seen, key=lambda pair: _cost(pair[0] + floor, pair[1].operations)):
        best.setdefault((form.outer, frozenset(term.outline for term in form.terms)), form)
    return [fitted(form) for form in list(best.values())[:_FINALISTS]]


def _rank(floor: float, formula: Formula) -> tuple[bool, float]:
    """Exact formulas by length, then fits by their length and their error on all samples."""
    import sympy

    operations = sympy.count_ops(formula.expression)
    return (
        (False, operations) if formula.exact else (True, _cost(formula.error + floor, operations))
    )


def _cost(error: float, operations: int) -> float:
    return error * (1 + operations / _OPERATIONS_TO_HALVE)
