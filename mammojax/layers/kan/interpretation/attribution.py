"""How much each input, edge and node of a KAN matters."""

from typing import NamedTuple

import numpy as np

from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Curves, Network
from mammojax.layers.kan.products import cofactors, node_of_each_sum


class Importance(NamedTuple):
    """Shares of the outputs' variation. Those of one layer sum to 1, unless nothing varies.

    Attributes:
        nodes: (width,) for the inputs, each hidden layer and the outputs.
        edges: (in, out) for each layer, with a column for each factor of a multiplication node.
    """

    nodes: list[np.ndarray]
    edges: list[np.ndarray]

    @property
    def inputs(self) -> np.ndarray:
        return self.nodes[0]


def importance(network: Network, x: Array) -> Importance:
    """Trace the outputs back through the network, on the samples `x`.

    Each output starts with an equal share. A node passes its share on to its incoming edges, in
    proportion to their standard deviations, and has the sum of those that leave it. An edge into a
    multiplication node counts times the root mean square of the node's other factors.
    """
    layers, values = host.activations(network, x)
    outputs = layers[-1].width
    nodes, edges = [np.full(outputs, 1 / outputs)], []
    for curves, inputs in zip(layers[::-1], values[-2::-1], strict=True):
        # Taking the first sample off leaves a constant edge exactly flat.
        sizes = np.stack([(edge - edge[0]).std(axis=0) for edge in host.all_edges(curves, inputs)])
        if curves.products:
            others = cofactors(host.sums(curves, inputs), curves.products)
            sizes *= np.sqrt(np.square(others).mean(axis=0))
        ends = node_of_each_sum(curves.out_features, curves.products)
        totals = np.bincount(ends, sizes.sum(axis=0))[ends]
        edges.append(sizes / np.where(totals > 0, totals, 1) * nodes[-1][ends])
        nodes.append(edges[-1].sum(axis=1))
    return Importance(nodes[::-1], edges[::-1])


def contributions(network: Network, x: Array, reference: Array, weights: Array) -> np.ndarray:
    """Split the change in a weighted sum of the outputs, from `reference` to `x`, among the inputs.

    Each curve is replaced by its chord between the two points, which is DeepLIFT's rescale rule
    (Shrikumar et al. 2017, arXiv:1704.02685). A product's change is split among its factors by
    their Shapley values. A sample's contributions sum to its change exactly.

    Args:
        x: (samples, in).
        reference: (in,).
        weights: (out,) or (samples, out).

    Returns:
        (samples, in).
    """
    layers, values = host.activations(network, x)
    starts = host.activations(layers, reference)[1]
    slopes = np.broadcast_to(np.asarray(weights, float), values[-1].shape)
    for curves, inputs, start in zip(layers[::-1], values[-2::-1], starts[-2::-1], strict=True):
        if curves.products:
            ends = node_of_each_sum(curves.out_features, curves.products)
            slopes = slopes[:, ends] * _mean_cofactors(curves, start, inputs)
        pairs = zip(host.all_edges(curves, inputs), host.all_edges(curves, start), strict=True)
        changes = np.column_stack([((end - begin) * slopes).sum(axis=1) for end, begin in pairs])
        slopes = changes / np.where(inputs == start, np.inf, inputs - start)
    return changes


def _mean_cofactors(curves: Curves, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Along the straight line between the sums at two inputs. Gauss's rule is exact for that."""
    first, last = host.sums(curves, start), host.sums(curves, end)
    points, weights = np.polynomial.legendre.leggauss(max(curves.products))
    along = first + (1 + points[:, None, None]) / 2 * (last - first)
    return np.tensordot(weights / 2, cofactors(along, curves.products), 1)
