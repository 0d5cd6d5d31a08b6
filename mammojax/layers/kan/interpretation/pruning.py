"""Cutting a KAN down to what matters."""

from collections.abc import Sequence

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Curves, Network, layers_of
from mammojax.layers.kan.interpretation.attribution import importance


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
    bring it back. A layer that loses every node keeps one, with no edges.
    """
    layers, values = host.activations(network, x)
    if [np.shape(edges) for edges in keep] != [curves.scale_base.shape for curves in layers]:
        raise InputError("keep must hold one array of shape (in, out) for each layer.")
    live = [
        np.asarray(edges, bool) & (np.asarray(curves.mask) != 0)
        for edges, curves in zip(keep, layers, strict=True)
    ]
    for index in range(1, len(live)):
        live[index] &= live[index - 1].any(axis=0)[:, None]
    for index in range(len(live) - 1, 0, -1):
        live[index - 1] &= live[index].any(axis=1)
    hidden = [
        np.flatnonzero(edges.any(axis=0)) if edges.any() else np.arange(1) for edges in live[:-1]
    ]
    nodes = [np.arange(layers[0].in_features), *hidden, np.arange(layers[-1].out_features)]

    pruned = []
    for index, (curves, original) in enumerate(zip(layers, layers_of(network), strict=True)):
        means = np.stack([edge.mean(axis=0) for edge in host.all_edges(curves, values[index])])
        mask, rows, columns = live[index] * curves.mask, nodes[index], nodes[index + 1]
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
        pruned.append(host.like(original, **arrays))
    return pruned
