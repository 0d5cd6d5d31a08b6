"""Reading a model that was trained with pykan."""

from typing import Any

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan.curves import Curves
from mammojax.layers.kan.products import node_of_each_sum


def from_pykan(model: Any) -> list[Curves]:
    """The layers of a `kan.KAN`, with its knots, masks, node scales and multiplication nodes.

    After pykan's `prune_input`, they take the remaining columns, in the data's order. Edges fixed
    to a symbolic function and base functions other than SiLU are refused.
    """
    state = {name: np.array(tensor.cpu()) for name, tensor in model.state_dict().items()}
    layers = []
    for index, layer in enumerate(model.act_fun):
        grid, coef, spline, base, mask = (
            state[f"act_fun.{index}.{name}"]
            for name in ("grid", "coef", "scale_sp", "scale_base", "mask")
        )
        if type(layer.base_fun).__name__ != "SiLU":
            raise InputError(f"Layer {index} has a base function other than SiLU.")
        if model.symbolic_enabled and state[f"symbolic_fun.{index}.mask"].any():
            raise InputError(f"Layer {index} has symbolic edges: call unfix_symbolic_all() first.")
        plain, products = model.width[index + 1][0], _products(model, index + 1)
        # A node's scale goes to its first factor.
        nodes = node_of_each_sum(mask.shape[1], products)
        is_first = np.diff(nodes, prepend=-1) > 0
        node_scale = np.where(is_first, state[f"node_scale_{index}"][nodes], 1)
        node_bias = state[f"node_bias_{index}"]
        bias = state[f"subnode_bias_{index}"] * node_scale
        bias[:plain] += node_bias[:plain]
        scale = mask * state[f"subnode_scale_{index}"] * node_scale
        rows = np.argsort(np.asarray(model.input_id.cpu())) if index == 0 else slice(None)
        curves = Curves(
            coef.transpose(0, 2, 1)[rows],
            (spline * scale)[rows],
            (base * scale)[rows],
            bias=bias,
            knots=grid[rows],
            mask=(mask != 0).astype(coef.dtype)[rows],
            spline_order=grid.shape[1] - coef.shape[2] - 1,
            outside="zero",
            products=products,
            product_bias=node_bias[plain:] if products else None,
        )
        layers.append(curves)
    return layers


def _products(model: Any, depth: int) -> tuple[int, ...]:
    """The number of factors of each multiplication node. pykan has one for all, or lists."""
    count = int(model.width[depth][1])
    if not count:
        return ()
    if isinstance(model.mult_arity, int):
        return (model.mult_arity,) * count
    return tuple(map(int, model.mult_arity[depth]))
