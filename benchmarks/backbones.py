"""Time frozen features beside timm in PyTorch: `python benchmarks/backbones.py [NAME[:DTYPE]...]`.

Both turn 32 grey images of 224 x 224 into pooled features, on random weights, in float32 or
bfloat16. PyTorch gets channels-last and the best of three batch sizes. With `--compile`, it also
gets `torch.compile` at the middle one. Compilation is timed apart.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from common import has, print_header, print_row, print_setting, race, ratio, torch_device

from mammojax.features.frozen import FrozenBackbone
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import expected_shapes

RNG = np.random.default_rng(0)
IMAGES = RNG.random((32, 224, 224), np.float32)


def pytorch(name: str, dtype: str) -> dict[str, Callable[[], object]]:
    import timm
    import torch

    options = {"model_name": "vit_small_patch14_dinov2", "img_size": 224}
    model = timm.create_model(**options if name == "dinov2" else {"model_name": name}).eval()
    place = torch_device(), getattr(torch, dtype)
    model = model.to(*place, memory_format=torch.channels_last)

    @torch.inference_mode()
    def features(forward: Callable, batch: int) -> None:
        for part in torch.from_numpy(IMAGES).to(*place).split(batch):
            x = ((part[:, None] - 0.5) / 0.25).expand(-1, 3, -1, -1)
            x = forward(x.contiguous(memory_format=torch.channels_last))
            x.mean(1 if name == "dinov2" else (2, 3)).cpu()

    batches = (1, 4, 16) if torch_device() == "cpu" else (8, 16, 32)
    peers = {f"pytorch {n}": partial(features, model.forward_features, n) for n in batches}
    if "--compile" in sys.argv:
        peers["compiled"] = partial(features, torch.compile(model.forward_features), batches[1])
    return peers


def compare(choice: str) -> None:
    name, dtype = f"{choice}:float32".split(":")[:2]
    weights = jax.tree.map(
        lambda t: RNG.random(t.shape, np.float32) / t.size**0.5, expected_shapes(name)
    )
    frozen = FrozenBackbone(BACKBONES[name].network, weights, dtype=dtype)
    start = time.perf_counter()
    frozen(IMAGES)
    first = time.perf_counter() - start
    peers = pytorch(name, dtype) if has("timm") and torch_device() else {}
    mine, *theirs = race({"ours": lambda: frozen(IMAGES), **peers}, 0.1, rounds=1, calls=1).values()
    rate, times = len(IMAGES) / mine, ratio(theirs, mine)
    print_row(choice, f"{rate:.1f}", f"{rate / times:.1f}", f"{times:.2f}", f"{first - mine:.0f}")


if __name__ == "__main__":
    print_setting("timm", "torch")
    print_header("Backbone", "mammojax images/s", "PyTorch images/s", "Ratio", "Compilation s")
    for backbone in [word for word in sys.argv[1:] if word != "--compile"] or BACKBONES:
        compare(backbone)
