"""Write pykan_products.json: trained pykan networks with multiplication nodes, and their outputs.

Run it with the Python of `make bench-install`.
"""

import json
from pathlib import Path

if __name__ == "__main__":
    import torch
    from kan import KAN

    cases = []
    for width, arity in [([3, [1, 2], [0, 1]], 2), ([3, [1, 2], 2], [[], [3, 2], []])]:
        model = KAN(width, grid=2, mult_arity=arity, affine_trainable=True, auto_save=False)
        x = torch.randn(100, 3)
        y = x.prod(dim=1, keepdim=True) + 1
        data = {"train_input": x, "train_label": y, "test_input": x, "test_label": y}
        model.fit(data, opt="Adam", lr=0.03, steps=20, update_grid=True)
        state = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
        case = {"width": model.width, "mult_arity": arity, "state": state}
        cases.append(case | {"x": x[:16].tolist(), "y": model(x[:16]).tolist()})
    Path(__file__).with_name("pykan_products.json").write_text(json.dumps(cases) + "\n")
