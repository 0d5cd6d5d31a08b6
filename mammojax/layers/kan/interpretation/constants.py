"""Fitting the constants of a formula, and snapping those of an exact one."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from mammojax.layers.kan.interpretation.search.beam import INSIGNIFICANT

# With more constants than this, a formula is left as its edges were fitted.
_MOST_CONSTANTS = 60
_MOST_SAMPLES = 2000
# A fraction is simple while its numerator times its denominator is at most the first of these.
_SIMPLE, _CHANCE = 1000, 0.1
# A constant is snapped to a half, or a half of pi, from this far: another may make up for it.
_NEAR_A_HALF = 0.02


def fit_constants(
    expression: Any, symbols: Sequence[Any], x: np.ndarray, y: np.ndarray, tolerance: float
) -> Any:
    """Fit all constants to the samples, and drop those that they cannot tell from zero.

    Args:
        tolerance: a root mean squared error that counts as none.
    """
    return _settled(expression, symbols, x, y, tolerance, lambda _: [0])


def snap_constants(
    expression: Any, symbols: Sequence[Any], x: np.ndarray, y: np.ndarray, tolerance: float
) -> Any:
    """Replace the constants of an exact formula by round ones, wherever it stays exact."""
    near = 1e3 * max(tolerance, 1e-300) / (np.sqrt(np.mean(np.square(y))) or 1.0)
    return _settled(expression, symbols, x, y, tolerance, lambda v: _round_numbers(v, near))


def _settled(
    expression: Any,
    symbols: Sequence[Any],
    x: np.ndarray,
    y: np.ndarray,
    tolerance: float,
    candidates: Callable[[float], list[Any]],
) -> Any:
    """Give each constant the first of its candidates that fits as well, with the rest refitted."""
    import sympy
    from scipy.optimize import leastsq

    slots: dict[Any, float] = {}

    def with_slots(node: Any) -> Any:
        if node.is_Float:
            slots[slot := sympy.Symbol(f"c{len(slots)}")] = float(node)
            return slot
        if node.is_Symbol:
            return inputs[node]
        return node.func(*map(with_slots, node.args)) if node.args else node

    # Users' names stay out of the code that lambdify writes.
    inputs = {symbol: sympy.Symbol(f"x{i}", real=True) for i, symbol in enumerate(symbols)}
    template = with_slots(expression)
    if not 0 < len(slots) <= min(_MOST_CONSTANTS, len(y) - 1):
        return expression
    function = sympy.lambdify([list(slots), list(inputs.values())], template, "numpy")
    columns, y, spread = x[:_MOST_SAMPLES].T.copy(), y[:_MOST_SAMPLES], y.std() or 1.0

    def residuals(values: np.ndarray) -> np.ndarray:
        errors = (function(values, columns) - y) / spread
        return np.clip(np.where(np.isfinite(errors), errors, 1e3), -1e3, 1e3)

    def refit(values: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        def moved(steps: np.ndarray) -> np.ndarray:
            whole = values.copy()
            whole[free] += (steps - 1) * units[free]
            return whole

        if free.any():
            options = {"ftol": 1e-5, "xtol": 1e-15, "maxfev": 20 * (int(free.sum()) + 1)}
            start = np.ones(free.sum())
            values = moved(
                leastsq(lambda p: residuals(moved(p)), start, full_output=True, **options)[0]
            )
        return values, float(np.square(residuals(values)).mean())

    # Constants come in any units. Each is stepped in those that move the formula by y's spread.
    values = np.array(list(slots.values()))
    nudges, before = 1e-6 * np.abs(values), residuals(values)
    effects = np.array([np.abs(residuals(values + n) - before).mean() for n in np.diag(nudges)])
    units = nudges / np.maximum(effects, 1e-15)

    free = np.ones(len(slots), bool)
    values, error = refit(values, free)
    floor = (tolerance / spread) ** 2
    settled: dict[int, Any] = {}
    # The faintest first: a term that vanishes sharpens the rest.
    for index in np.argsort(effects).tolist():
        free[index] = False
        for candidate in candidates(values[index]):
            trial = values.copy()
            trial[index] = float(candidate)
            trial, trial_error = refit(trial, free)
            if trial_error <= max(error * (1 + INSIGNIFICANT / len(y)), floor):
                values, error, settled[index] = trial, trial_error, candidate
                break
        else:
            free[index] = True
    numbers = {slot: sympy.S(settled.get(i, float(values[i]))) for i, slot in enumerate(slots)}
    return template.xreplace(numbers | {own: symbol for symbol, own in inputs.items()})


def _round_numbers(value: float, near: float) -> list[Any]:
    """Simple fractions, with powers of pi and square roots, and then short decimals."""
    import sympy

    found = []
    for root in (1, 2):
        for power in (0, 1, -1, 2, -2, 3, -3):
            size = min(abs(value), 1e9) ** root / np.pi**power
            fraction = Fraction(size).limit_denominator(_SIMPLE)
            length = fraction.numerator * fraction.denominator * root**2 * (1 + abs(power))
            # The vaguer the value, the more fractions it would match by chance.
            is_simple = 0 < length <= min(_SIMPLE, _CHANCE / near)
            is_decimal = (root, power) == (1, 0) and fraction.denominator % 10 == 0
            if is_simple and not is_decimal and abs(fraction - size) <= near * size:
                number = sympy.root(sympy.Rational(fraction) * sympy.pi**power, root)
                found.append((length, number if value > 0 else -number))
    numbers = [number for _, number in sorted(found, key=lambda pair: pair[0])]
    for unit in (1, sympy.pi):
        half = sympy.Rational(round(2 * value / float(unit)), 2) * unit
        if abs(float(half) - value) < _NEAR_A_HALF * min(abs(value), 3) < abs(value) < _SIMPLE:
            numbers.append(half)
    decimals = (float(f"{value:.{digits}g}") for digits in range(1, 8))
    numbers += [number for number in decimals if abs(number - value) <= near * abs(value)][:2]
    return list(dict.fromkeys(numbers))
