"""Figures of a KAN and its learned curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Network
from mammojax.layers.kan.interpretation.attribution import importance
from mammojax.layers.kan.products import node_of_each_sum

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In inches.
_PANEL, _ROW, _COLUMN, _FACTOR = 0.42, 0.52, 2.6, 0.3


def input_names(names: Sequence[str] | None, count: int) -> list[str]:
    """The inputs' names as text; by default x0, x1 and so on."""
    labels = [f"x{i}" for i in range(count)] if names is None else [str(name) for name in names]
    if len(labels) != count:
        raise InputError(f"Need a name for each of {count} inputs, got {len(labels)}.")
    return labels


def plot_network(
    network: Network, x: Array, names: Sequence[str] | None = None, most_nodes: int = 5
) -> "Figure":
    """Draw the network from left to right, with each edge's curve over the range of `x`.

    An edge is the darker the higher its `importance`; a pruned one is left out. A multiplication
    node has a cross, and the edges of each of its factors meet just before it.

    Args:
        names: of the inputs.
        most_nodes: how many nodes of a layer to draw; the most important are chosen.
    """
    from matplotlib.figure import Figure  # Slow to import.

    if most_nodes < 1:
        raise InputError(f"most_nodes must be at least 1, got {most_nodes}.")
    layers, values = host.activations(network, x)
    labels, shares = input_names(names, layers[0].in_features), importance(layers, x)
    shown = [np.sort(np.argsort(-nodes, kind="stable")[:most_nodes]) for nodes in shares.nodes]
    ends = [node_of_each_sum(curves.out_features, curves.products) for curves in layers]
    sums = [np.flatnonzero(np.isin(*both)) for both in zip(ends, shown[1:], strict=True)]
    drawn = [
        [(i, o) for i in shown[depth] for o in sums[depth] if edges[i, o] > 0]
        for depth, edges in enumerate(shares.edges)
    ]
    height = _ROW * max(2, *map(len, drawn), *map(len, shown))
    left = 0.4 + 0.085 * max(len(labels[i]) for i in shown[0])
    width = left + _COLUMN * len(layers) + 0.6
    figure = Figure(figsize=(width, height + 0.4))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, width - left), ylim=(-0.4, height))
    axes.set_axis_off()

    def heights(count: int) -> np.ndarray:
        return height * (1 - (np.arange(count) + 0.5) / max(count, 1))

    levels = [dict(zip(nodes, heights(len(nodes)), strict=True)) for nodes in shown]
    for depth, (curves, edges) in enumerate(zip(layers, shares.edges, strict=True)):
        columns = _COLUMN * (depth + np.array([0, 0.5, 0.5, 1])) + [0, -_PANEL, _PANEL, 0]
        for (i, o), level in zip(drawn[depth], heights(len(drawn[depth])), strict=True):
            strength = 0.15 + 0.85 * np.sqrt(edges[i, o] / edges.max())
            node, factors = levels[depth + 1][ends[depth][o]], ends[depth] == ends[depth][o]
            path = [*zip(columns, [levels[depth][i], level, level, node], strict=True)]
            if factors.sum() > 1:
                offset = o - np.flatnonzero(factors).mean()
                path.insert(3, (columns[3] - _FACTOR, node - offset * _FACTOR / 2))
            axes.plot(*zip(*path, strict=True), color="0.2", alpha=strength, linewidth=1, zorder=1)
            points = np.linspace(values[depth][:, i].min(), values[depth][:, i].max(), 80)
            curve = host.edges(curves, i, points)[:, o]
            box = np.array([-0.5, 0.5]) * _PANEL
            axes.fill_between(columns[1:3], *(level + box), facecolor="white", edgecolor="0.7")
            curve = 0.85 * _PANEL * ((curve - curve.min()) / (np.ptp(curve) or 1) - 0.5)
            across = np.linspace(columns[1] + 0.03, columns[2] - 0.03, len(points))
            axes.plot(across, level + curve, color="C0", alpha=strength, zorder=3)
    for depth, nodes in enumerate(levels):
        axes.plot([_COLUMN * depth] * len(nodes), list(nodes.values()), "o", color="0.2")
        for node, level in nodes.items():
            if depth and (ends[depth - 1] == node).sum() > 1:
                axes.plot(_COLUMN * depth, level, "o", color="0.2", markersize=12)
                axes.plot(_COLUMN * depth, level, "x", color="white")
        if len(nodes) < len(shares.nodes[depth]):
            caption = f"{len(nodes)} of {len(shares.nodes[depth])}"
            axes.text(_COLUMN * depth, -0.25, caption, ha="center", color="0.4")
    for i, level in levels[0].items():
        axes.text(-0.12, level, labels[i], ha="right", va="center", parse_math=False)
    return figure
