"""A frozen backbone's features, as fast as the device gives them."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np

from mammojax.networks.backbones import Backbone
from mammojax.networks.backbones.base import DERIVED
from mammojax.networks.backbones.vit import VisionTransformer
from mammojax.networks.backbones.weights import Weights
from mammojax.networks.transfer import Transfer, under_backbone
from mammojax.platforms import expects_cpu
from mammojax.training import Variables
from mammojax.training.batches import padded
from mammojax.training.compilation import jit_with_effort
from mammojax.training.devices import Devices

# A CPU is fastest while a batch's activations stay in its cache.
_CPU_BATCH, _ACCELERATOR_BATCH = 4, 32
_BATCHES_PER_CALL = 4


def precision_settings() -> dict[str, Any]:
    """Those of JAX's settings for the precision of arithmetic that the user has changed."""
    names = ("jax_default_matmul_precision", "jax_enable_x64")
    return {name: jax.config.values[name] for name in names if jax.config.values[name]}


def fastest_dtype() -> str:
    """For a frozen backbone's products: bfloat16 on a CPU that multiplies it in hardware."""
    with suppress(OSError):
        if expects_cpu() and "avx512_bf16" in Path("/proc/cpuinfo").read_text():
            return "bfloat16"
    return "float32"


class FrozenBackbone:
    """Grey (images, height, width) in [0, 1] -> (images, features).

    Batches are split over this host's devices. On a lone CPU, each core takes images of its own,
    which is faster than all sharing each layer.
    """

    def __init__(
        self, backbone: Backbone, weights: Weights, pooled: bool = True, dtype: str = "float32"
    ) -> None:
        self.network = Transfer(backbone, pooled=pooled, dtype=dtype)
        self.devices = Devices.of(this_host=True)
        self.variables = self.devices.copied(under_backbone(weights))
        on_cpu, count = jax.default_backend() == "cpu", jax.local_device_count()
        cpu_batch = 1 if isinstance(backbone, VisionTransformer) else _CPU_BATCH
        self.batch = count * (cpu_batch if on_cpu else _ACCELERATOR_BATCH)
        self.streams = joblib.cpu_count() if on_cpu and count == 1 else 1
        self._derived: dict[tuple[int, ...], Variables] = {}

    @property
    def images_at_once(self) -> int:
        """As many as keep every stream busy."""
        return self.streams * _BATCHES_PER_CALL * self.batch

    def __call__(self, images: np.ndarray) -> np.ndarray:
        count, shape = len(images), images.shape[1:]
        batches = padded(images, count + -count % self.batch).reshape(-1, self.batch, *shape)
        if len(batches) > 1 and shape not in self._derived:
            self._derived[shape] = _derive(self.network, self.variables, batches[0])
        variables = self.variables | self._derived.get(shape, {})

        def features(part: np.ndarray) -> np.ndarray:
            stack = self.devices.split(padded(part, _BATCHES_PER_CALL), axis=1)
            return np.asarray(_features(self.network, variables, stack, len(part)))[: len(part)]

        calls = self.streams * math.ceil(count / self.images_at_once)
        with ThreadPoolExecutor(self.streams) as pool:
            parts = list(pool.map(features, np.array_split(batches, min(calls, len(batches)))))
        return np.concatenate(parts).reshape(len(batches) * self.batch, -1)[:count]


def _apply(network: Transfer, variables: Variables, images: jax.Array) -> tuple[Any, Any]:
    """The features, and what follows from the weights alone, unless `variables` has that."""
    return network.apply(variables, images, jnp.ones(len(images), bool), False, mutable=DERIVED)


@jit_with_effort(0, static_argnames="network")
def _derive(network: Transfer, variables: Variables, images: jax.Array) -> Variables:
    return _apply(network, variables, images)[1]


@jit_with_effort(1, static_argnames="network")
def _features(network: Transfer, variables: Variables, stack: jax.Array, count: int) -> jax.Array:
    """The features of a stack's first `count` batches."""
    features = jax.jit(lambda images: _apply(network, variables, images)[0])
    one = jax.eval_shape(features, stack[0])
    return jax.lax.fori_loop(
        0,
        count,
        lambda index, done: done.at[index].set(features(stack[index])),
        jnp.zeros((len(stack), *one.shape), one.dtype),
    )
