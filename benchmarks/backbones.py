"""Time frozen features beside timm in eager PyTorch: `python benchmarks/backbones.py [NAME...]`.

Both turn 32 grey images of 224 x 224 into pooled features in float32, on random weights. PyTorch
gets channels-last and the best of three batch sizes. Compilation is timed apart.
"""

import sys
import time
from collections.abc import Callable

import jax
import numpy as np
from common import has, print_header, print_row, print_setting, race, ratio, torch_device

from mammojax.features.frozen import FrozenBackbone
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import expected_shapes

RNG = np.random.default_rng(0)
IMAGES = RNG.random((32, 224, 224), np.float32)


def pytorch(name: str) -> dict[str, Callable[[], object]]:
    import timm
    import torch

    model = timm.create_model(name).eval().to(torch_device(), memory_format=torch.channels_last)

    @torch.inference_mode()
    def features(batch: int) -> None:
        for part in torch.from_numpy(IMAGES).to(torch_device()).split(batch):
            x = ((part[:, None] - 0.5) / 0.25).expand(-1, 3, -1, -1)
            x = model.forward_features(x.contiguous(memory_format=torch.channels_last))
            x.mean((2, 3)).cpu()

    batches = (1, 4, 16) if torch_device() == "cpu" else (8, 16, 32)
    return {f"pytorch {batch}": lambda batch=batch: features(batch) for batch in batches}


def compare(name: str) -> None:
    weights = jax.tree.map(
        lambda t: RNG.random(t.shape, np.float32) / t.size**0.5, expected_shapes(name)
    )
    frozen = FrozenBackbone(BACKBONES[name].network, weights)
    start = time.perf_counter()
    frozen(IMAGES)
    first = time.perf_counter() - start
    peers = pytorch(name) if has("timm") and torch_device() else {}
    mine, *theirs = race({"ours": lambda: frozen(IMAGES), **peers}, 0.1, rounds=1, calls=1).values()
    rate, times = len(IMAGES) / mine, ratio(theirs, mine)
    print_row(name, f"{rate:.1f}", f"{rate / times:.1f}", f"{times:.2f}", f"{first - mine:.0f}")


if __name__ == "__main__":
    print_setting("timm", "torch")
    print_header("Backbone", "mammojax images/s", "PyTorch images/s", "Ratio", "Compilation s")
    for backbone in sys.argv[1:] or [name for name in BACKBONES if name != "dinov2"]:
        compare(backbone)
