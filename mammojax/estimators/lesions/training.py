"""What the heads learn from: labels on every image, and lesions on those that have them marked."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mammojax.estimators.lesions.codes import CodeFile
from mammojax.estimators.lesions.recipes import Recipe
from mammojax.networks.lesion_heads import LesionHeads, Scores
from mammojax.training import Settings, Task, Variables, train

# A target is a row of bytes: these three, then each place's share of lesion in 255ths.
_LABEL, _FOLD, _KNOWN, _MASK = range(4)
MOST_KINDS = 256
_DRAFT_WEIGHT = 0.5


@dataclass(frozen=True)
class Loss:
    recipe: Recipe

    def __call__(self, scores: Scores, targets: jax.Array) -> jax.Array:
        """Each image's loss, summed over the heads that may learn from its fold."""
        recipe, (images, heads) = self.recipe, scores.classes.shape[:2]
        labels = jnp.broadcast_to(targets[:, _LABEL, None].astype(jnp.int32), (images, heads))
        label = optax.softmax_cross_entropy_with_integer_labels(scores.classes, labels)
        shares = targets[:, _MASK:].reshape(images, 1, *scores.lesions.shape[2:]) / 255
        lesion = self._of_map(scores.lesions, shares, recipe.detail**2)
        for draft in scores.drafts:
            blocks = shares.reshape(images, 1, draft.shape[2], recipe.detail, -1, recipe.detail)
            lesion += _DRAFT_WEIGHT * self._of_map(draft, blocks.mean(axis=(3, 5)), 1)
        loss = jnp.where(targets[:, _KNOWN, None] > 0, recipe.label_weight * label + lesion, label)
        return jnp.sum(loss * (targets[:, _FOLD, None] != jnp.arange(heads)), axis=1)

    def _of_map(self, logits: jax.Array, shares: jax.Array, places_per_patch: int) -> jax.Array:
        logits, shares = (own.reshape(*own.shape[:2], -1) for own in (logits, shares))
        found, area, slack = jax.nn.sigmoid(logits), shares.sum(axis=-1), places_per_patch
        dice = 1 - (2 * (found * shares).sum(axis=-1) + slack) / (found.sum(axis=-1) + area + slack)
        pixel = optax.sigmoid_binary_cross_entropy(logits, shares).mean(axis=-1)
        place = -(jax.nn.log_softmax(logits) * shares).sum(axis=-1) / jnp.maximum(area, 1e-6)
        recipe = self.recipe
        return recipe.pixel_weight * pixel + (area > 0) * dice + recipe.place_weight * place


def train_heads(
    recipe: Recipe,
    network: LesionHeads,
    codes: CodeFile,
    columns: tuple[np.ndarray, np.ndarray, np.ndarray],
    masks: np.ndarray,
    epochs: int | None,
    seed: int,
    start: Variables | None,
) -> Variables:
    """Train head k on every fold but k, all in the same passes over the codes.

    Args:
        codes, masks: every image's first view, then every image's second.
        columns: each image's class and fold, and whether its mask is known.
    """
    count = len(columns[0])
    views = len(codes) // count
    leading = np.tile(np.column_stack(columns).astype(np.uint8), (views, 1))
    targets = np.hstack([leading, masks.reshape(len(codes), -1)])
    if epochs is None:
        steps = math.ceil(count / recipe.batch_size)
        epochs = int(np.clip(recipe.least_steps // steps, recipe.epochs, 5 * recipe.epochs))
    settings = Settings(
        math.ceil(epochs / views),
        recipe.batch_size,
        recipe.learning_rate,
        weight_decay=0.05,
        seed=seed,
        progress=True,
    )
    task = Task(network, Loss(recipe))  # type: ignore[arg-type]
    return train(task, settings, codes, targets, np.ones(len(codes)), pretrained=start).variables


def transferable(variables: Variables, classes: int) -> Variables:
    """A trained model's parameters, without those that speak of another number of classes."""
    params = variables["params"]
    stale = () if params["votes_bias"].shape[-1] == classes else ("votes", "peak")
    return {"params": {name: own for name, own in params.items() if not name.startswith(stale)}}
