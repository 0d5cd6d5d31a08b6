"""What a report shows of a fitted KAN."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mammojax.layers import Curves, importance, plot_network
from mammojax.layers.kan import host
from mammojax.layers.kan.interpretation.plots import input_names

_MOST_SAMPLES, _MOST_BARS, _MOST_PANELS, _CURVES_PER_PANEL = 2000, 12, 6, 4


def kan_figures(
    network: list[Curves], x: np.ndarray, columns: np.ndarray, names: Sequence[str] | None
) -> dict[str, Figure]:
    """Figures by caption. `x` is what the network takes, and `columns` the same in their units."""
    step = -(-len(x) // _MOST_SAMPLES)
    x, columns, labels = x[::step], columns[::step], input_names(names, x.shape[1])
    shares = importance(network, x)
    ranked = np.argsort(-shares.inputs, kind="stable")

    top = ranked[:_MOST_BARS]
    bars = Figure(figsize=(6.4, 0.8 + 0.26 * len(top)), layout="constrained")
    axes = bars.add_subplot(xlabel="Share of the output's variation")
    axes.barh(-np.arange(len(top)), shares.inputs[top])
    axes.set_yticks(-np.arange(len(top)), [labels[i] for i in top], parse_math=False)

    top, first = ranked[:_MOST_PANELS], host.on_host(network[0])
    across = min(3, len(top))
    down = -(-len(top) // across)
    panels = Figure(figsize=(2.6 * across, 2.1 * down), layout="constrained")
    for place, i in enumerate(top):
        axes = panels.add_subplot(down, across, place + 1)
        axes.set_xlabel(labels[i], parse_math=False)
        rows = np.unique(x[:, i], return_index=True)[1]
        # Evenly along the axis, so that a sparse tail keeps all its samples.
        along = np.linspace(x[rows[0], i], x[rows[-1], i], 200)
        rows = rows[np.unique(np.searchsorted(x[rows, i], along).clip(max=len(rows) - 1))]
        curves = host.edges(first, i, x[rows, i].astype(float))
        for o in np.argsort(-shares.edges[0][i], kind="stable")[:_CURVES_PER_PANEL]:
            axes.plot(columns[rows, i], curves[:, o] - curves[:, o].mean(), color=f"C{o % 10}")
        axes.plot(
            columns[rows, i],
            [0.02] * len(rows),
            "|",
            color="0.6",
            transform=axes.get_xaxis_transform(),
        )
    return {
        "The most important inputs": bars,
        "Learned curves: the strongest edges from each of the most important inputs": panels,
        "The most important nodes, and the curve on each edge": plot_network(network, x, labels, 3),
    }
