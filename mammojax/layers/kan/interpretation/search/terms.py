"""The parts that formulas are built from. Each evaluates in NumPy and in SymPy alike."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

# Pairs of an input's index and its power, which is a multiple of 1/2.
Monomial = tuple[tuple[int, float], ...]
# Pairs of a sign and a monomial, to be summed.
Argument = tuple[tuple[int, Monomial], ...]


class Function(NamedTuple):
    """`apply` takes NumPy or SymPy, and z = slope * argument + shift.

    Attributes:
        operations: about how many it adds to a formula.
        tuned: how many of slope and shift, in that order, are fitted.
    """

    apply: Callable[[Any, Any], Any]
    operations: int
    tuned: int = 1


FUNCTIONS = {
    "sin": Function(lambda m, z: m.sin(z), 2, tuned=2),
    "sin^2": Function(lambda m, z: m.sin(z) ** 2, 3, tuned=2),
    "exp": Function(lambda m, z: m.exp(z), 2),
    "exp-1": Function(lambda m, z: m.exp(z) - 1, 3),
    "exp+1": Function(lambda m, z: m.exp(z) + 1, 3),
    "tanh": Function(lambda m, z: m.tanh(z), 3, tuned=2),
    "cosh": Function(lambda m, z: m.cosh(z), 3),
    "log": Function(lambda m, z: m.log(z), 1, tuned=0),
    "square": Function(lambda _, z: z**2, 1, tuned=0),
    "1+z": Function(lambda _, z: 1 + z, 2),
    "1/(1+z)": Function(lambda _, z: 1 / (1 + z), 3),
    "sqrt(1+z)": Function(lambda m, z: m.sqrt(1 + z), 3),
    "log(1+z)": Function(lambda m, z: m.log(1 + z), 3),
}


class Term(NamedTuple):
    """monomial * function(slope * argument + shift).

    A formula adds its terms, each with a weight, and multiplies by its factors, each to a power.
    """

    monomial: Monomial = ()
    function: str | None = None
    argument: Argument = ()
    slope: float = 1.0
    shift: float = 0.0
    is_factor: bool = False

    @property
    def tuned(self) -> int:
        return FUNCTIONS[self.function].tuned if self.function else 0

    @property
    def outline(self) -> tuple:
        """All but its constants."""
        return self.monomial, self.function, self.argument, self.is_factor

    @property
    def operations(self) -> int:
        monomials = [self.monomial, *(monomial for _, monomial in self.argument)]
        own = FUNCTIONS[self.function].operations if self.function else 0
        return 1 + own + sum(1 + (abs(power) != 1) for m in monomials for _, power in m)

    def value(self, library: Any, inputs: Any) -> Any:
        value = monomial_value(self.monomial, library, inputs)
        if self.function is None:
            return value
        z = argument_value(self.argument, library, inputs)
        z = self.slope * z if self.tuned else z
        return value * FUNCTIONS[self.function].apply(library, z + self.shift if self.shift else z)


def raised(base: Any, power: float, library: Any) -> Any:
    """Whole and half powers stay exact in SymPy."""
    if power % 1 == 0:
        return base ** int(power)
    return library.sqrt(base) ** int(2 * power) if power % 0.5 == 0 else base**power


def monomial_value(monomial: Monomial, library: Any, inputs: Any) -> Any:
    return math.prod(raised(inputs[i], power, library) for i, power in monomial)


def argument_value(argument: Argument, library: Any, inputs: Any) -> Any:
    return sum(sign * monomial_value(monomial, library, inputs) for sign, monomial in argument)
