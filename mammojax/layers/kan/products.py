"""Multiplication nodes (KAN 2.0: Liu et al. 2024, arXiv:2408.10205).

A layer's edges end in sums. Its last sums are multiplied in groups, whose sizes are its `products`;
each of the others is a node as it stands.
"""

import functools
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mammojax.errors import InputError


def count_sums(nodes: int, products: Sequence[int]) -> int:
    """How many sums a layer needs for `nodes` outputs."""
    is_sequence = isinstance(products, Sequence)
    if not is_sequence or not all(isinstance(n, Integral) and n >= 2 for n in products):
        raise InputError(
            "products holds the number of factors of each multiplication node, at least 2, as in "
            f"(2, 2, 3). Got {products!r}."
        )
    if products and len(products) > nodes:
        raise InputError(f"The layer has too few outputs for products={tuple(products)}.")
    return nodes + sum(products) - len(products)


def node_of_each_sum(sums: int, products: Sequence[int]) -> np.ndarray:
    """(sums,): the index of the node that each sum is, or is a factor of."""
    sizes = [1] * (sums - sum(products)) + list(products)
    return np.repeat(np.arange(len(sizes)), sizes)


def multiplied(sums: Any, products: Sequence[int], bias: Any, numpy: Any = np) -> Any:
    """(..., sums) -> (..., nodes), in `numpy` or `jax.numpy`. `bias` is (products,) or None."""
    if not products:
        return sums
    start = sums.shape[-1] - sum(products)
    nodes = [sums[..., :start]]
    for index, size in enumerate(products):
        factors = (sums[..., i : i + 1] for i in range(start, start + size))
        node = functools.reduce(operator.mul, factors)
        nodes.append(node if bias is None else node + bias[index])
        start += size
    return numpy.concatenate(nodes, axis=-1)


def cofactors(sums: np.ndarray, products: Sequence[int]) -> np.ndarray:
    """The slope of each sum's node in that sum: the product of the node's other factors."""
    nodes, slopes = node_of_each_sum(sums.shape[-1], products), np.ones_like(sums)
    for own in range(len(nodes) - sum(products), len(nodes)):
        others = (nodes == nodes[own]) & (np.arange(len(nodes)) != own)
        slopes[..., own] = sums[..., others].prod(axis=-1)
    return slopes
