"""Matching one curve with an elementary function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_MOST_POINTS = 200
# A function must halve the error for each step of complexity, and gains nothing below this share
# of the curve's own spread.
_GOOD_ENOUGH = 1e-3


class Shape(NamedTuple):
    """f, and where to look for a and b in f(a u + b), with u scaled to [-1, 1].

    `function` takes NumPy or SymPy, and the argument.
    """

    function: Callable[[Any, Any], Any]
    complexity: float
    slopes: Sequence[float] = (1.0,)
    shifts: Sequence[float] = (0.0,)


_ACROSS = np.linspace(-3, 3, 25).tolist()
_BEYOND = (1 + np.geomspace(1e-3, 10, 20)).tolist()
_SLOPES = np.geomspace(0.2, 12, 16).tolist()
_WIDELY = np.linspace(-8, 8, 33).tolist()

SHAPES = {
    "x": Shape(lambda _, z: z, 0),
    "x^2": Shape(lambda _, z: z**2, 1, shifts=_ACROSS),
    "x^3": Shape(lambda _, z: z**3, 2, shifts=_ACROSS),
    "x^4": Shape(lambda _, z: z**4, 2.5, shifts=_ACROSS),
    "1/x": Shape(lambda _, z: 1 / z, 1.5, (1, -1), _BEYOND),
    "sqrt": Shape(lambda m, z: m.sqrt(z), 1.5, (1, -1), _BEYOND),
    "log": Shape(lambda m, z: m.log(z), 1.5, (1, -1), _BEYOND),
    "exp": Shape(lambda m, z: m.exp(z), 1.2, [*_SLOPES, *(-a for a in _SLOPES)]),
    "abs": Shape(lambda _, z: abs(z), 1.5, shifts=np.linspace(-1, 1, 21).tolist()),
    "sin": Shape(
        lambda m, z: m.sin(z),
        2,
        np.arange(0.5, 20, 0.5).tolist(),
        np.arange(-1.5, 1.6, 0.3).tolist(),
    ),
    "tanh": Shape(lambda m, z: m.tanh(z), 2.2, _SLOPES, _WIDELY),
    "gaussian": Shape(lambda m, z: m.exp(-(z**2)), 2.4, _SLOPES, _WIDELY),
}


def best_shape(x: np.ndarray, y: np.ndarray, names: Sequence[str]) -> Callable[[Any], Any]:
    """The c f(a x + b) + d that best trades error against complexity, as a function in SymPy."""
    import sympy

    middle, radius = (x.max() + x.min()) / 2, np.ptp(x) / 2
    points = np.argsort(x)[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).astype(int)]
    u, v = (x[points] - middle) / radius, y[points]
    with np.errstate(all="ignore"):
        fits = {name: _fitted(SHAPES[name], u, v) for name in names}
    name = min(
        fits, key=lambda n: (fits[n][0] + _GOOD_ENOUGH * v.std()) * 2 ** SHAPES[n].complexity
    )
    _, a, b, c, d = fits[name]
    a, b = a / radius, b - a * middle / radius
    if name == "sin":
        turns = round(b / np.pi)
        b, c = b - turns * np.pi, c * (-1) ** turns

    def formula(node: Any) -> Any:
        argument = float(a) * node + float(b)
        if name.startswith("x^") and node.is_Symbol:
            return sympy.expand(float(c) * SHAPES[name].function(sympy, argument)) + float(d)
        return float(c) * SHAPES[name].function(sympy, argument) + float(d)

    return formula


def _fitted(shape: Shape, u: np.ndarray, v: np.ndarray) -> tuple[float, ...]:
    """The error, a, b, c and d: a search over a and b, then least squares from the best."""
    from scipy.optimize import least_squares

    def solve(a: Any, b: Any) -> tuple[np.ndarray, ...]:
        f = shape.function(np, a * u + b)
        centred = f - f.mean(axis=-1, keepdims=True)
        c = centred @ v / np.square(centred).sum(axis=-1)
        residuals = v - v.mean() - c[..., None] * centred
        is_sound = np.isfinite(residuals).all(axis=-1, keepdims=True)
        return np.where(is_sound, residuals, v.std()), c, v.mean() - c * f.mean(axis=-1)

    starts = np.reshape(np.meshgrid(shape.slopes, shape.shifts), (2, -1))
    best = starts[:, np.square(solve(*starts[..., None])[0]).sum(axis=1).argmin()]
    # Where f only scales with a, or with b, that one is left alone.
    free = np.array([len(shape.slopes) > 2, len(shape.shifts) > 1])

    def filled(values: np.ndarray) -> np.ndarray:
        both = best.copy()
        both[free] = values
        return both

    if free.any():
        scale = v.std() or 1.0
        best = filled(
            least_squares(lambda p: solve(*filled(p))[0] / scale, best[free], max_nfev=30).x
        )
    residuals, c, d = solve(*best)
    if not np.isfinite(c + d):
        return v.std(), *best, 0.0, v.mean()
    return np.sqrt(np.square(residuals).mean()), *best, float(c), float(d)
