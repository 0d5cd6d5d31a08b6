"""A trained KAN as a formula."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mammojax.errors import InputError, listing
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Network
from mammojax.layers.kan.interpretation.attribution import importance
from mammojax.layers.kan.interpretation.constants import tidy_constants
from mammojax.layers.kan.interpretation.plots import input_names
from mammojax.layers.kan.interpretation.shapes import SHAPES, best_shape

if TYPE_CHECKING:
    import sympy

# A formula with more edges could not be read, and SymPy would take minutes to build it.
MOST_EDGES = 200


class Formula(NamedTuple):
    """One output of a network in closed form. Calling it evaluates it on (samples, in).

    Attributes:
        expression: in SymPy.
        symbols: one for each input.
        error: root mean squared error on the samples that it was fitted to.
    """

    expression: "sympy.Expr"
    symbols: tuple["sympy.Symbol", ...]
    error: float

    def __call__(self, x: Array) -> np.ndarray:
        import sympy

        rows = np.asarray(x, float)
        if rows.shape[-1:] != (len(self.symbols),):
            raise InputError(f"Expected shape (..., {len(self.symbols)}), got {rows.shape}.")
        function: Callable = sympy.lambdify(self.symbols, self.expression, dummify=True)
        return function(*np.moveaxis(rows, -1, 0)) + np.zeros(rows.shape[:-1])


def fit_formulas(
    network: Network,
    x: Array,
    y: Array | None = None,
    names: Sequence[str] | None = None,
    functions: Sequence[str] = tuple(SHAPES),
) -> list[Formula]:
    """A `Formula` for each output of a network, which is best pruned first.

    Each curve becomes c f(a x + b) + d, with the simplest f that fits it. The constants of the
    whole formula are then fitted together, and rounded where the samples cannot tell them from a
    simple fraction or a multiple of pi.

    Args:
        x: (samples, in).
        y: (samples, out), what the formulas should give; by default, the network's outputs.
        names: of the inputs; by default x0, x1 and so on.
        functions: the choices for f.
    """
    import sympy  # Slow to import.

    layers, values = host.activations(network, x)
    names = input_names(names, layers[0].in_features)
    if len(set(names)) != len(names):
        raise InputError(f"The inputs' names must differ, got {listing(names)}.")
    if not functions or set(functions) - set(SHAPES):
        raise InputError(f"functions is {functions!r}; choose from {listing(SHAPES, 40)}.")
    targets = values[-1] if y is None else np.asarray(y, float)
    if targets.size != values[-1].size or not np.isfinite(targets).all():
        raise InputError(f"Expected finite y of shape {values[-1].shape}, got {targets.shape}.")
    live = [shares > 0 for shares in importance(layers, x).edges]
    # A hidden node's formula is repeated on each edge that leaves it.
    terms = np.zeros(len(names))
    for edges in live:
        terms = (1 + terms) @ edges
    if terms.sum() > MOST_EDGES:
        raise InputError(
            f"The formulas would have {terms.sum():.0f} terms, and the most is {MOST_EDGES}. "
            "Prune the network first."
        )

    symbols = tuple(sympy.Symbol(name, real=True) for name in names)
    nodes: list[Any] = list(symbols)
    for curves, inputs, edges in zip(layers, values, live, strict=False):
        sums = [sympy.Float(bias) for bias in np.asarray(curves.bias)]
        for i, outputs in enumerate(host.all_edges(curves, inputs)):
            for o, output in enumerate(outputs.T):
                shape = best_shape(inputs[:, i], output, functions) if edges[i, o] else None
                sums[o] += shape(nodes[i]) if shape else output.mean()
        nodes = sums

    formulas = []
    for node, target in zip(nodes, targets.reshape(values[-1].shape).T, strict=True):
        formula = Formula(tidy_constants(node, symbols, values[0], target), symbols, np.nan)
        with np.errstate(all="ignore"):
            error = np.sqrt(np.mean(np.square(formula(values[0]) - target)))
        formulas.append(formula._replace(error=float(error)))
    return formulas
