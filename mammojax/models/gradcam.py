"""Grad-CAM (Selvaraju et al. 2017): where in an image the evidence for a class lies.

Each position is weighted by its own gradient (Draelos and Carin 2020). Under an averaging head,
that is Grad-CAM itself. Under a dense layer, the mean gradient would point to wrong positions.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from sklearn.pipeline import Pipeline

from mammojax.data.images.collection import Images
from mammojax.estimators.bases.image_network import ImageNetworkClassifier
from mammojax.models.inputs import ImageInput
from mammojax.models.inspection import classifier_inputs, leading_member
from mammojax.models.saving import Model
from mammojax.networks.backbones.weights import load_backbone
from mammojax.networks.transfer import Transfer, under_backbone
from mammojax.training import Network, Variables


def grad_cams(
    model: Model, samples: Images, X: Any, classes: np.ndarray
) -> Iterator[np.ndarray] | None:
    """A coarse map for each image's class, or None if the model has no gradient to any maps.

    Args:
        X: the samples as the model's pipeline gets them.
    """
    member, inputs = leading_member(model.pipeline), model.inputs
    assert isinstance(inputs, ImageInput)
    if isinstance(member, ImageNetworkClassifier):
        network, variables = member._task().network, jax.device_put(member.variables_)
        contrasts = _contrasts(len(model.classes))[classes]
        # Two classes have one logit, that of the second.
        directions = contrasts[:, 1:] if len(model.classes) == 2 else contrasts
    elif _is_linear_on_one_backbone(model.pipeline, inputs):
        ((name, path),) = inputs.backbones.items()
        backbone, weights = load_backbone(name, path)
        network, variables = Transfer(backbone), jax.device_put(under_backbone(weights))
        directions = _feature_weights(model.pipeline, np.asarray(X[:1]))[classes]
    else:
        return None
    images = replace(inputs, features=None).of(samples)
    return (
        np.asarray(_grad_cam(network, variables, np.asarray(images[np.array([row])]), direction))
        for row, direction in enumerate(directions.astype(np.float32))
    )


@functools.partial(jax.jit, static_argnames="network")
def _grad_cam(
    network: Network, variables: Variables, image: jax.Array, direction: jax.Array
) -> jax.Array:
    """The last maps, weighted by the gradient of the outputs along `direction`."""
    maps = jnp.asarray(
        network.apply(variables, image, jnp.ones(1, bool), False, method="maps"), "f4"
    )

    def evidence(maps: jax.Array) -> jax.Array:
        return jnp.asarray(network.apply(variables, maps, False, method="head"))[0] @ direction

    return nn.relu(jnp.sum(maps * jax.grad(evidence)(maps), axis=-1)[0])


def _contrasts(classes: int) -> np.ndarray:
    """Each class's logit against the mean of all."""
    return np.eye(classes) - 1 / classes


def _is_linear_on_one_backbone(pipeline: Pipeline, inputs: ImageInput) -> bool:
    one_backbone = len(inputs.names) == len(inputs.backbones) == 1 and inputs.pooled
    return one_backbone and "encode" not in pipeline.named_steps and hasattr(pipeline[-1], "coef_")


def _feature_weights(pipeline: Pipeline, sample: np.ndarray) -> np.ndarray:
    """(classes, features): how a linear pipeline's evidence for each class follows the features."""
    steps = np.vstack([sample, sample + np.eye(sample.shape[1])])
    logits = classifier_inputs(pipeline, steps) @ pipeline[-1].coef_.T
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    return _contrasts(logits.shape[1]) @ (logits[1:] - logits[0]).T
