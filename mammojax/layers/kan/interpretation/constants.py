"""Fitting and rounding the constants of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# With more constants than this, a formula is left as its edges were fitted.
_MOST_CONSTANTS = 60
_MOST_SAMPLES = 2000
# Rounding a constant may add this many variances to the squared error: three standard errors.
_INSIGNIFICANT = 9.0
# Errors below this share of the target's spread are rounding noise.
_NOISE_FLOOR = 1e-7
# A constant is rounded only to a value this near, beside 0.
_NEAR = 0.02


def tidy_constants(expression: Any, symbols: Sequence[Any], x: np.ndarray, y: np.ndarray) -> Any:
    """Fit all constants of `expression` to the samples, then round those that the fit allows."""
    import sympy
    from scipy.optimize import least_squares

    slots: dict[Any, float] = {}

    def with_slots(node: Any) -> Any:
        if node.is_Float:
            slots[slot := sympy.Dummy()] = float(node)
            return slot
        return node.func(*map(with_slots, node.args)) if node.args else node

    template = with_slots(expression)
    if not 0 < len(slots) <= min(_MOST_CONSTANTS, len(y) - 1):
        return expression
    function = sympy.lambdify([list(slots), symbols], template, dummify=True, cse=True)
    step = -(-len(y) // _MOST_SAMPLES)
    columns, y, spread = x[::step].T.copy(), y[::step], y.std() or 1.0

    def residuals(values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            errors = (function(values, columns) - y) / spread
        return np.clip(np.nan_to_num(errors, nan=1e3), -1e3, 1e3)

    def refit(values: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        def filled(part: np.ndarray) -> np.ndarray:
            whole = values.copy()
            whole[free] = part
            return whole

        if free.any():
            options = {"x_scale": "jac", "max_nfev": 20, "ftol": 1e-5, "gtol": 1e-14}
            values = filled(
                least_squares(lambda p: residuals(filled(p)), values[free], **options).x
            )
        return values, float(np.square(residuals(values)).sum())

    free = np.ones(len(slots), bool)
    values, error = refit(np.array(list(slots.values())), free)
    allowance = _INSIGNIFICANT * error / len(y) + len(y) * _NOISE_FLOOR**2
    exact: dict[int, Any] = {}
    # The smallest first: a term that vanishes sharpens the rest.
    for index in np.argsort(np.abs(values)):
        free[index] = False
        for candidate in _round_numbers(values[index]):
            trial = values.copy()
            trial[index] = float(candidate)
            trial, trial_error = refit(trial, free)
            if trial_error <= error + allowance:
                values, error, exact[index] = trial, trial_error, candidate
                break
        else:
            free[index] = True
    return template.xreplace(
        {slot: exact.get(i, sympy.Float(values[i])) for i, slot in enumerate(slots)}
    )


def _round_numbers(value: float) -> list[Any]:
    """Zero, then the nearest half and the nearest half of pi if they are near."""
    import sympy

    nearest = [sympy.Rational(round(2 * value / float(unit)), 2) * unit for unit in (1, sympy.pi)]
    near = [n for n in nearest if abs(float(n) - value) < _NEAR * min(abs(value), 3)]
    return [sympy.Integer(0), *sorted(near, key=lambda n: abs(float(n) - value))]
