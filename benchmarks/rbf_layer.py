"""Time `RBFLayer` beside a PyTorch layer on `torch.cdist`: `python benchmarks/rbf_layer.py`.

Both compute Gaussians of learned centres and widths in float32. The backward pass gives the
gradients of the weights and of the inputs. PyTorch has the faster of `cdist`'s two modes.
"""

import statistics
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from common import (
    print_header,
    print_row,
    print_setting,
    race,
    ratio,
    torch_device,
    torch_waiting,
    use_full_precision,
    waiting,
)

from mammojax.layers.rbf import RBFLayer

# (batch, in, centres)
SHAPES = [
    (1, 30, 32),
    (128, 16, 32),
    (455, 30, 64),
    (4096, 2, 100),
    (1024, 64, 256),
    (256, 784, 128),
    (8192, 32, 512),
    (1024, 512, 1024),
]
MODES = ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
# With more differences than this, the mode without a matrix product is many times slower.
MOST_DIFFERENCES = 10**6


def contenders(batch: int, inputs: int, features: int) -> dict[str, Callable[[], object]]:
    x = np.random.default_rng(0).normal(size=(batch, inputs)).astype(np.float32)
    layer = RBFLayer(features)
    variables = layer.init(jax.random.key(0), x)
    gradients = jax.value_and_grad(lambda *a: jnp.square(layer.apply(*a)).sum(), argnums=(0, 1))
    ours = waiting(gradients, variables, jnp.asarray(x))
    if not torch_device():
        return {"ours": ours}
    import torch

    arrays = (x, variables["params"]["centres"], variables["params"]["log_widths"])
    leaves = [
        torch.tensor(np.asarray(array), requires_grad=True, device=torch_device())
        for array in arrays
    ]

    def pytorch(mode: str) -> object:
        distances = torch.cdist(*leaves[:2], compute_mode=mode)
        y = torch.exp(distances.square() * (-0.5 * torch.exp(-2 * leaves[2])))
        return torch.autograd.grad(y.square().sum(), leaves)

    np.testing.assert_allclose(ours()[1][1], pytorch(MODES[0])[0].cpu(), rtol=1e-2, atol=1e-3)
    modes = MODES if x.size * features <= MOST_DIFFERENCES else MODES[:1]
    return {"ours": ours} | {mode: torch_waiting(lambda mode=mode: pytorch(mode)) for mode in modes}


def main() -> None:
    use_full_precision()
    print_setting("torch")
    print_header("Batch, in, centres", "mammojax ms", "PyTorch ms", "Ratio")
    ratios = []
    for shape in SHAPES:
        ours, *theirs = race(contenders(*shape), seconds=0.1).values()
        ratios.append(ratio(theirs, ours))
        print_row(shape, f"{ours * 1e3:.3f}", f"{ratios[-1] * ours * 1e3:.3f}", f"{ratios[-1]:.1f}")
    if torch_device():
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
