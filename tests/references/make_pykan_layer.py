"""Write pykan_layer.json: weights, outputs and input gradients of pykan's own layer.

Run it with the Python of `make bench-install`.
"""

import json
from pathlib import Path

if __name__ == "__main__":
    import torch
    from kan.KANLayer import KANLayer

    torch.manual_seed(0)
    cases = []
    for order, grid, grid_range in [(3, 5, [-1, 1]), (2, 3, [0, 4]), (1, 12, [-2, 1])]:
        layer = KANLayer(3, 2, num=grid, k=order, grid_range=grid_range)
        layer.coef.data.normal_()
        layer.scale_sp.data.normal_()
        x = (torch.randn(8, 3) * 2 + sum(grid_range) / 2).requires_grad_()
        y = layer(x)[0]
        arrays = {
            "x": x,
            "y": y,
            "gradient": torch.autograd.grad(y.sum(), x)[0],
            "coef": layer.coef.permute(0, 2, 1),
            "scale_spline": layer.scale_sp,
            "scale_base": layer.scale_base,
        }
        settings = {"spline_order": order, "grid_size": grid, "grid_range": grid_range}
        cases.append(settings | {name: array.tolist() for name, array in arrays.items()})
    Path(__file__).with_name("pykan_layer.json").write_text(json.dumps(cases) + "\n")
