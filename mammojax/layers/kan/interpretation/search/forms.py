"""A formula's outline: y = sign * factors * outer(sum of terms).

Undoing the outer function leaves a sum that is linear in its weights. For `exp`, it is linear in
the factors' powers too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mammojax.layers.kan.interpretation.search.terms import Term, raised


class Outer(NamedTuple):
    """`apply` takes NumPy or SymPy, and the sum.

    Attributes:
        undo: the sum that gives y.
        is_unsigned: whether `apply` is never negative, so that the formula needs a sign.
    """

    apply: Callable[[Any, Any], Any]
    undo: Callable[[np.ndarray], np.ndarray]
    is_unsigned: bool = False


PLAIN = Outer(lambda _, z: z, lambda y: y)
PRODUCT = Outer(lambda m, z: m.exp(z), lambda y: np.log(np.abs(y)), is_unsigned=True)
OUTERS = [
    PLAIN,
    Outer(lambda m, z: m.sqrt(z), np.square, is_unsigned=True),
    Outer(lambda _, z: 1 / z, lambda y: 1 / y),
    Outer(lambda m, z: 1 / m.sqrt(z), lambda y: y**-2, is_unsigned=True),
    Outer(lambda m, z: m.log(z), np.exp),
    Outer(lambda m, z: np.arcsin(z) if m is np else m.asin(z), np.sin),
    Outer(lambda m, z: np.arccos(z) if m is np else m.acos(z), np.cos),
    Outer(lambda m, z: np.arctan(z) if m is np else m.atan(z), np.tan),
    Outer(lambda m, z: m.tanh(z), np.arctanh),
    Outer(lambda m, z: 1 / (1 + m.exp(-z)), lambda y: np.log(y / (1 - y))),
]


def can_give(outer: Outer, y: np.ndarray) -> bool:
    """Whether the samples are all among the outer function's values, up to one sign."""
    if outer is PRODUCT:
        return True
    y = -y if outer.is_unsigned and y.sum() < 0 else y
    return bool(np.allclose(outer.apply(np, outer.undo(y)), y, rtol=1e-6, atol=0))


class Form(NamedTuple):
    """`weights` has each term's weight, or each factor's power."""

    outer: Outer
    terms: tuple[Term, ...]
    weights: np.ndarray

    @property
    def operations(self) -> int:
        return sum(term.operations for term in self.terms) + 2 * (self.outer is not PLAIN)

    def value(self, library: Any, inputs: Any, samples: np.ndarray, y: np.ndarray) -> Any:
        """In NumPy or SymPy. The signs are those that suit `samples`, (in, count), and `y`."""
        # The library's own zero, so that dividing by an empty sum raises nothing.
        total, product = library.sqrt(0), 1
        for term, weight in zip(self.terms, self.weights.tolist(), strict=True):
            value = term.value(library, inputs)
            if not term.is_factor:
                total += weight * value
                continue
            signs = np.sign(term.value(np, samples))
            if (signs < 0).all():
                value = -value
            elif (signs < 0).any() and weight % 1:
                value = abs(value)
            product *= raised(value, weight, library)
        value = product * self.outer.apply(library, total)
        if not self.outer.is_unsigned:
            return value
        unsigned = self._replace(outer=self.outer._replace(is_unsigned=False))
        agreement = np.nansum(np.sign(unsigned.value(np, samples, samples, y) * y))
        return -value if agreement < 0 else value
