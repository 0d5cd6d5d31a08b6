"""Layers for any Flax model. Importing them loads nothing heavier than JAX and Flax."""

from mammojax.layers.kan.curves import Curves
from mammojax.layers.kan.forward import kan_forward
from mammojax.layers.kan.grids import adapt_grid, refine_grid
from mammojax.layers.kan.interpretation.attribution import Importance, contributions, importance
from mammojax.layers.kan.interpretation.formula import Formula
from mammojax.layers.kan.interpretation.plots import plot_network
from mammojax.layers.kan.interpretation.pruning import keep_edges, prune
from mammojax.layers.kan.interpretation.symbolic import fit_formulas
from mammojax.layers.kan.linen import KANConv, KANLayer
from mammojax.layers.kan.models import adapt_grids, refine_grids, to_linen, trace_layers
from mammojax.layers.kan.penalties import (
    edge_sizes,
    entropy_penalty,
    l1_penalty,
    smoothness_penalty,
)
from mammojax.layers.kan.pykan import from_pykan
from mammojax.layers.rbf import RBFLayer, rbf_forward

__all__ = [
    "Curves",
    "Formula",
    "Importance",
    "KANConv",
    "KANLayer",
    "RBFLayer",
    "adapt_grid",
    "adapt_grids",
    "contributions",
    "edge_sizes",
    "entropy_penalty",
    "fit_formulas",
    "from_pykan",
    "importance",
    "kan_forward",
    "keep_edges",
    "l1_penalty",
    "plot_network",
    "prune",
    "rbf_forward",
    "refine_grid",
    "refine_grids",
    "smoothness_penalty",
    "to_linen",
    "trace_layers",
]
