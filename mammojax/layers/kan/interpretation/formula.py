"""A formula, and the samples that it is fitted to and judged on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan.curves import Array
from mammojax.layers.kan.interpretation.constants import fit_constants, snap_constants
from mammojax.layers.kan.interpretation.shortening import shortened

if TYPE_CHECKING:
    import sympy

# The errors that rounding can leave, as shares of y's root mean square.
_FLOAT64_TOLERANCE, _FLOAT32_TOLERANCE = 1e-12, 1e-6
_HELD_OUT_SHARE, _FEWEST_HELD_OUT = 0.25, 4
# Any smooth function can be matched to many digits, given constants enough. For each of its inputs
# and each so many digits that it matches, an exact formula may have one constant that is not plain.
_DIGITS_PER_CONSTANT = 2
# A plain constant is a fraction whose numerator times denominator is at most this.
_PLAIN = 12


class Formula(NamedTuple):
    """One output of a network in closed form. Calling it evaluates it on (samples, in).

    Attributes:
        expression: in SymPy.
        symbols: one for each input.
        error: root mean squared error on all the samples.
        held_out_error: the same on those that neither the search nor the constants saw. NaN if
            there were too few to hold any out.
        exact: whether that error is only rounding. If not, the formula is a fit.
    """

    expression: "sympy.Expr"
    symbols: tuple["sympy.Symbol", ...]
    error: float
    held_out_error: float = np.nan
    exact: bool = False

    def __call__(self, x: Array) -> np.ndarray:
        import sympy

        rows = np.asarray(x, float)
        if rows.shape[-1:] != (len(self.symbols),):
            raise InputError(f"Expected shape (..., {len(self.symbols)}), got {rows.shape}.")
        # Users' names stay out of the code that lambdify writes.
        plain = {symbol: sympy.Symbol(f"x{i}", real=True) for i, symbol in enumerate(self.symbols)}
        function = sympy.lambdify(list(plain.values()), self.expression.xreplace(plain), "numpy")
        return function(*np.moveaxis(rows, -1, 0)) + np.zeros(rows.shape[:-1])

    def __str__(self) -> str:
        verdict = "exact" if self.exact else "a fit"
        return f"{self.expression}  ({verdict}; held-out RMSE {self.held_out_error:.2g})"


class Samples:
    """`x` and `y` are the shuffled share that formulas are fitted to; the rest judges them.

    Args:
        tolerance: the error that counts as none, as a share of y's root mean square. None takes it
            from the samples' precision.
    """

    def __init__(
        self, x: np.ndarray, y: np.ndarray, symbols: Sequence[Any], tolerance: float | None
    ) -> None:
        self.symbols, self._x, self._y = tuple(symbols), x, y
        # Copies of a sample stay on one side.
        points = np.unique(x, axis=0, return_inverse=True)[1].ravel()
        rng, count = np.random.default_rng(0), points.max() + 1
        held = int(_HELD_OUT_SHARE * count)
        self._is_held_out = rng.permutation(count)[points] < held * (held >= _FEWEST_HELD_OUT)
        fitted = rng.permutation(np.flatnonzero(~self._is_held_out))
        self.x, self.y = x[fitted], y[fitted]
        if tolerance is None:
            is_single = _is_rounded_to_float32(y) or _is_rounded_to_float32(x)
            tolerance = _FLOAT32_TOLERANCE if is_single else _FLOAT64_TOLERANCE
        self.precision, self.tolerance = tolerance, tolerance * root_mean_square(y)

    def fitted(self, expression: Any) -> Formula:
        """With its constants fitted; and snapped, if that leaves it exact."""
        problem = (self.symbols, self.x, self.y, self.tolerance)
        fit = self._judged(fit_constants(expression, *problem))
        if fit.held_out_error <= self.tolerance:
            snapped = self._judged(
                shortened(snap_constants(fit.expression, *problem), *problem[:2])
            )
            if snapped.held_out_error <= 2 * self.tolerance and self._has_few_constants(snapped):
                return snapped._replace(exact=True)
        return fit

    def _has_few_constants(self, formula: Formula) -> bool:
        import sympy

        digits = -np.log10(max(formula.held_out_error / (self._y.std() or 1.0), 1e-16))
        numbers = formula.expression.atoms(sympy.Number)
        count = sum(not n.is_Rational or abs(n.p * n.q) > _PLAIN for n in numbers)
        inputs = len(formula.expression.free_symbols)
        return bool(not inputs or count * _DIGITS_PER_CONSTANT <= digits * inputs)

    def _judged(self, expression: Any) -> Formula:
        import sympy

        if expression.has(sympy.nan, sympy.zoo, sympy.I):
            return Formula(sympy.nan, self.symbols, np.inf)
        errors = Formula(expression, self.symbols, np.nan)(self._x) - self._y
        held_out = errors[self._is_held_out]
        held_out_error = root_mean_square(held_out) if held_out.size else np.nan
        return Formula(expression, self.symbols, root_mean_square(errors), held_out_error)


def root_mean_square(values: np.ndarray) -> float:
    """Infinite where any value is NaN."""
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(values))), nan=np.inf, posinf=np.inf))


def _is_rounded_to_float32(values: np.ndarray) -> bool:
    """Whole numbers and the like fit in float32 without having been rounded."""
    return bool((values.astype(np.float32) == values).all() and (values * 256 % 1).any())
