"""Samples of the work that mammojax gives a device, on seeded random inputs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from mammojax.layers import KANConv, KANLayer, RBFLayer
from mammojax.networks.backbones import BACKBONES, sources
from mammojax.networks.backbones.weights import expected_shapes, load_backbone
from mammojax.networks.cnn import CNN
from mammojax.networks.kan import KAN
from mammojax.training.augmentation import Augmentation
from mammojax.training.batches import Batch
from mammojax.training.trainer import Rates, Task, first_state, take_step


class Workload(NamedTuple):
    """A pure function, and what it is called on.

    Attributes:
        tolerance: the largest relative error that float32 accounts for.
        rounds: whether an accelerator may round its products to TF32 or bfloat16.
        compared: picks the named parts of the result that two devices must agree on.
    """

    description: str
    function: Callable[..., Any]
    arguments: tuple
    tolerance: float = 1e-4
    rounds: bool = False
    compared: Callable[[Any], dict[str, Any]] = dict


def _normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _images(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def _layer(layer: nn.Module, *shape: int, spread: float = 0.5) -> Workload:
    x = spread * _normal(*shape)
    variables = jax.jit(layer.init)(jax.random.key(0), x[:1])
    outputs = jax.eval_shape(layer.apply, variables, x).shape

    def with_gradients(variables: dict, x: jax.Array, cotangent: jax.Array) -> dict[str, Any]:
        def apply(params: dict, x: jax.Array) -> Any:
            return layer.apply({**variables, "params": params}, x)

        values, pull_back = jax.vjp(apply, variables["params"], x)
        return {"values": values, "gradients": pull_back(cotangent)}

    description = f"{type(layer).__name__}, {shape} to {outputs}, with the backward pass"
    return Workload(description, with_gradients, (variables, x, _normal(*outputs, seed=1)))


def _binary_loss(logits: jax.Array, targets: jax.Array) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(logits[:, 0], targets)


def _training_step(task: Task, inputs: np.ndarray, **options: Any) -> Workload:
    seed, count = np.uint32(0), len(inputs)
    state = jax.jit(first_state, static_argnums=0)(task, seed, inputs[:1])
    batch = Batch(inputs, np.arange(count, dtype="f4") % 2, np.full(count, 1 / count, "f4"))
    rates = Rates(*map(jnp.asarray, (1e-3, 0.01, 1.0, seed)))

    def compared(result: tuple) -> dict[str, Any]:
        # Adam's first update is a sign, which rounding may flip. Its moment keeps the gradient.
        return {"values": result[1], "gradients": optax.tree.get(result[0].optimiser, "mu")}

    return Workload(
        f"a training step of {type(task.network).__name__} on {inputs.shape}",
        functools.partial(take_step, task, "constant"),
        (state, batch, rates),
        compared=compared,
        **options,
    )


def _cnn_step() -> Workload:
    task = Task(CNN(batch_norm=True), _binary_loss, Augmentation(rotation=10, flip=True))
    # The last bit can change a pool's winner, and so a whole term of the gradient.
    return _training_step(task, _images(16, 128, 128), tolerance=2e-2, rounds=True)


def _backbone(name: str, *shape: int) -> Workload:
    """With the published weights if they are on disk. Nothing is downloaded."""
    is_here = isinstance(sources.downloaded(name, sources.WEIGHTS), str)
    network = BACKBONES[name].network
    weights = load_backbone(name).weights if is_here else _random_weights(expected_shapes(network))
    return Workload(
        f"{name} on {shape}, with {'published' if is_here else 'random'} weights",
        lambda weights, images: {"values": network.apply(weights, images)},
        (weights, _images(*shape)),
        tolerance=1e-3,
        rounds=True,
    )


def _random_weights(shapes: Any) -> Any:
    """Vectors near 1 and small matrices, so that every layer bears on the result."""
    leaves, structure = jax.tree.flatten(shapes)
    drawn = [0.05 * _normal(*own.shape, seed=n) + (own.ndim == 1) for n, own in enumerate(leaves)]
    return jax.tree.unflatten(structure, drawn)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "kan_layer": lambda: _layer(KANLayer(256), 4096, 256),
    "kan_fine_grid": lambda: _layer(KANLayer(16, 40, outside="linear", adaptive=True), 2048, 16),
    "kan_conv": lambda: _layer(KANConv(16), 16, 32, 32, 4),
    "rbf_layer": lambda: _layer(RBFLayer(256), 4096, 32, spread=1.0),
    "table_step": lambda: _training_step(Task(KAN((16, 1)), _binary_loss), _normal(512, 30)),
    "cnn_step": _cnn_step,
    "backbone": lambda: _backbone("dinov2", 4, 224, 224, 1),
}
