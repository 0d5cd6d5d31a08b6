"""Reading a model that was trained with pykan."""

from typing import Any

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan.curves import Curves


def from_pykan(model: Any) -> list[Curves]:
    """The layers of a `kan.KAN`, with its knots, masks and node scales. They give its outputs.

    After pykan's `prune_input`, they take the remaining columns, in the data's order. Edges fixed
    to a symbolic function, multiplication nodes and base functions other than SiLU are refused.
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
        if model.width[index + 1][1]:
            raise InputError(
                f"Layer {index} ends in multiplication nodes, which are not supported."
            )
        node_scale = state[f"node_scale_{index}"]
        scale = mask * state[f"subnode_scale_{index}"] * node_scale
        rows = np.argsort(np.asarray(model.input_id.cpu())) if index == 0 else slice(None)
        curves = Curves(
            coef.transpose(0, 2, 1)[rows],
            (spline * scale)[rows],
            (base * scale)[rows],
            bias=state[f"subnode_bias_{index}"] * node_scale + state[f"node_bias_{index}"],
            knots=grid[rows],
            mask=(mask != 0).astype(coef.dtype)[rows],
            spline_order=grid.shape[1] - coef.shape[2] - 1,
            outside="zero",
        )
        layers.append(curves)
    return layers
