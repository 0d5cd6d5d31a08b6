"""Time a training step of the CNN beside eager PyTorch: `python benchmarks/cnn_step.py`.

A step is the forward pass, the backward pass and AdamW, on 32 grey images of 128 x 128 in float32.
PyTorch gets channels-last, its fused optimiser, a one-channel first convolution, and pooling before
the ReLU. Neither augments. Both are timed over eight steps, as many as the trainer takes per call.
"""

from collections.abc import Callable

import jax
import numpy as np
from common import print_header, print_row, print_setting, race, ratio, torch_device, torch_waiting

from mammojax.estimators.bases.network import cross_entropy
from mammojax.networks.cnn import CNN
from mammojax.training import trainer
from mammojax.training.devices import Devices

BATCH, SIZE, STEPS = 32, 128, 8
IMAGES = np.random.default_rng(0).random((BATCH, SIZE, SIZE), np.float32)
LABELS = np.arange(BATCH, dtype=np.int32) % 2


def ours(batch_norm: bool) -> Callable[[], object]:
    task = trainer.Task(CNN(batch_norm=batch_norm), cross_entropy)
    samples = trainer.Batch(IMAGES, LABELS, np.full(BATCH, 1 / BATCH, np.float32))
    stack = trainer.Batches(samples, BATCH, per_epoch=1, seed=0).stacked(range(STEPS))
    stack = jax.device_put(Devices.of().split(stack, axis=1))
    rates = trainer.Rates(*Devices.of().copied([*np.float32([1e-5, 0.01, 1000]), np.uint32(0)]))
    state = trainer._initial_state(task, rates.seed, IMAGES[:1])

    def steps() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(
            trainer._steps(task, "constant", state, stack, STEPS, rates)
        )

    return steps


def pytorch(batch_norm: bool) -> Callable[[], object]:
    import torch
    from torch import nn

    device, layers = torch_device(), []
    for channels, features in ((1, 32), (32, 64), (64, 128)):
        layers.append(nn.Conv2d(channels, features, 3, padding=1))
        layers += [nn.BatchNorm2d(features)] * batch_norm + [nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    head = [nn.Linear(128 * (SIZE // 8) ** 2, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, 1)]
    model = nn.Sequential(*layers, nn.Flatten(), *head).to(
        device, memory_format=torch.channels_last
    )
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    images = torch.tensor(IMAGES)[:, None].to(device, memory_format=torch.channels_last)
    labels = torch.tensor(LABELS, device=device).float()[:, None]

    def steps() -> None:
        for _ in range(STEPS):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(images), labels).backward()
            optimiser.step()

    return torch_waiting(steps)


def main() -> None:
    print_setting("torch")
    print_header("Network", "mammojax ms", "PyTorch ms", "Ratio")
    for name, batch_norm in (("configs/cnn.py", False), ("with batch norm", True)):
        peers = {"pytorch": pytorch(batch_norm)} if torch_device() else {}
        mine, *theirs = race({"ours": ours(batch_norm), **peers}, calls=1).values()
        times, step = ratio(theirs, mine), 1e3 * mine / STEPS
        print_row(name, f"{step:.1f}", f"{step * times:.1f}", f"{times:.2f}")


if __name__ == "__main__":
    main()
