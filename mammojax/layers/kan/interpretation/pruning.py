"""Cutting a KAN down to what matters."""

from collections.abc import Sequence

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Curves, Network, layers_of
from mammojax.layers.kan.interpretation.attribution import importance
from mammojax.layers.kan.products import node_of_each_sum


def prune(network: Network, x: Array, threshold: float = 0.01) -> list[Curves]:
    """A smaller network, without the edges whose `importance` on `x` is below `threshold`.

    Hidden nodes that are left with no way in or out are removed. The inputs and outputs stay.
    """
    if not 0 <= threshold <= 1:
        raise InputError(f"threshold is a share from 0 to 1, got {threshold}.")
    return keep_edges(network, x, [edges >= threshold for edges in importance(network, x).edges])


def keep_edges(network: Network, x: Array, keep: Sequence[Array]) -> list[Curves]:
    """`prune` with the edges chosen: `keep` holds an (in, out) array of booleans for each layer.

    Each edge that goes leaves its mean over `x` in the bias, and is masked so that training cannot
    bring it back. A layer that loses every node keeps one, with no edges. A multiplication node
    stays or goes with all its factors.
    """
    layers, values = host.activations(network, x)
    if [np.shape(edges) for edges in keep] != [curves.scale_base.shape for curves in layers]:
        raise InputError("keep must hold one array of shape (in, out) for each layer.")
    live = [
        np.asarray(edges, bool) & (np.asarray(curves.mask) != 0)
        for edges, curves in zip(keep, layers, strict=True)
    ]
    ends = [node_of_each_sum(curves.out_features, curves.products) for curves in layers]

    def is_fed(index: int) -> np.ndarray:
        return np.bincount(ends[index], live[index].any(axis=0)) > 0

    for index in range(1, len(live)):
        live[index] &= is_fed(index - 1)[:, None]
    for index in range(len(live) - 1, 0, -1):
        live[index - 1] &= live[index].any(axis=1)[ends[index - 1]]
    hidden = [
        np.flatnonzero(is_fed(i)) if live[i].any() else np.arange(1) for i in range(len(live) - 1)
    ]
    nodes = [np.arange(layers[0].in_features), *hidden, np.arange(layers[-1].width)]

    pruned = []
    for index, (curves, original) in enumerate(zip(layers, layers_of(network), strict=True)):
        means = np.stack([edge.mean(axis=0) for edge in host.all_edges(curves, values[index])])
        mask, rows = live[index] * curves.mask, nodes[index]
        columns = np.flatnonzero(np.isin(ends[index], nodes[index + 1]))
        places = nodes[index + 1] - (curves.width - len(curves.products))
        products = tuple(curves.products[place] for place in places[places >= 0])
        kept = np.ix_(rows, columns)
        arrays = {
            "coef": np.asarray(curves.coef)[rows][..., columns],
            "scale_spline": (curves.scale_spline * mask)[kept],
            "scale_base": (curves.scale_base * mask)[kept],
            "bias": (curves.bias + np.sum(means, axis=0, where=~live[index]))[columns],
            "mask": live[index][kept],
        }
        if original.knots is not None:
            arrays["knots"] = np.asarray(curves.knots)[rows]
        if products and curves.product_bias is not None:
            arrays["product_bias"] = np.asarray(curves.product_bias)[places[places >= 0]]
        pruned.append(host.like(original.replace(products=products, product_bias=None), **arrays))
    return pruned
