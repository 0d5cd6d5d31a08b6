"""Writing a formula with fewer operations."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

# Rewriting a longer formula is slow, and would not make it readable.
_MOST_OPERATIONS = 60


def shortened(expression: Any, symbols: Sequence[Any], x: np.ndarray) -> Any:
    """An equal expression, given that the inputs that are positive in `x` always are."""
    import sympy

    if sympy.count_ops(expression) > _MOST_OPERATIONS:
        return expression
    positive = {
        symbol: sympy.Dummy(positive=True)
        for symbol, column in zip(symbols, x.T, strict=True)
        if (column > 0).all()
    }
    restored = {dummy: symbol for symbol, dummy in positive.items()}

    def length(candidate: Any) -> int:
        return sympy.count_ops(candidate.xreplace(restored))

    best = expression.xreplace(positive)
    while length(shorter := min(_rewritten(best), key=length)) < length(best):
        best = shorter
    best = best.xreplace(restored)
    joined = best.replace(lambda node: node.is_Mul, lambda node: _under_one_root(node, positive))
    return min(expression, best, joined, key=sympy.count_ops)


def _under_one_root(product: Any, positive: Container[Any]) -> Any:
    """sqrt(a) / sqrt(b) as sqrt(a / b), where a and b are among the `positive` symbols."""
    import sympy

    roots = [f for f in product.args if f.is_Pow and f.base in positive and abs(2 * f.exp) == 1]
    rest = [factor for factor in product.args if factor not in roots]
    return sympy.Mul(*rest, sympy.sqrt(sympy.Mul(*(root**2 for root in roots))))


def _rewritten(expression: Any) -> Iterator[Any]:
    """The expression, and those that differ from it in how one sum is written."""
    import sympy

    yield expression
    yield sympy.factor_terms(expression)
    for node in sympy.preorder_traversal(expression):
        if node.is_Add:
            ways = [sympy.factor_terms(node), sympy.together(node)]
            # Factorising takes floats for fractions, and can take very long over them.
            ways += [] if node.has(sympy.Float) else [sympy.factor(node)]
            ways += [sympy.collect(node, s) for s in sympy.ordered(node.free_symbols)]
            yield from (expression.xreplace({node: way}) for way in ways)
