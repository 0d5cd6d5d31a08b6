"""Reading a formula off a network, edge by edge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Curves
from mammojax.layers.kan.interpretation.shapes import best_shape
from mammojax.layers.kan.products import multiplied, node_of_each_sum

# A formula with more edges could not be read, and SymPy would take minutes to build it.
MOST_TERMS = 200


def count_terms(layers: list[Curves], live: list[np.ndarray]) -> int:
    """In all outputs' formulas. A hidden node's is repeated on each edge that leaves it."""
    terms: np.ndarray = np.zeros(layers[0].in_features)
    for curves, edges in zip(layers, live, strict=True):
        ends = node_of_each_sum(curves.out_features, curves.products)
        terms = np.bincount(ends, (1 + terms) @ edges)
    return int(terms.sum())


def read_edges(
    layers: list[Curves],
    values: list[np.ndarray],
    live: list[np.ndarray],
    inputs: Sequence[Any],
    functions: Sequence[str],
) -> list[Any]:
    """Each output in SymPy, where each live curve becomes c f(a x + b) + d.

    Args:
        layers, values: as `host.activations` gives them.
        live: (in, out) booleans for each layer.
        inputs: what the network takes, in SymPy.
    """
    import sympy

    nodes = list(inputs)
    for curves, samples, edges in zip(layers, values, live, strict=False):
        sums = np.array([sympy.Float(bias) for bias in np.asarray(curves.bias)], object)
        for i, outputs in enumerate(host.all_edges(curves, samples)):
            for o, output in enumerate(outputs.T):
                shape = best_shape(samples[:, i], output, functions) if edges[i, o] else None
                sums[o] += shape(nodes[i]) if shape else output.mean()
        nodes = list(multiplied(sums, curves.products, curves.product_bias))
    return nodes
