"""What would stop a run halfway, found before it trains anything."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from mammojax.errors import InputError, first_line, listing
from mammojax.files import require_room
from mammojax.models.recipe import Recipe
from mammojax.networks.backbones.weights import load_backbone

# For the folds, the figures and the report.
_LEAST_BYTES = 5_000_000


def require_devices() -> None:
    try:
        for device in jax.local_devices():
            jax.device_put(np.zeros(1), device).block_until_ready()
    except (RuntimeError, AssertionError) as error:  # JAX asserts that some backend started.
        wanted = jax.config.values["jax_platforms"]
        raise InputError(
            f"JAX cannot use its devices{f' ({wanted})' * bool(wanted)}: {first_line(error)}. "
            "Install JAX for that accelerator, or set JAX_PLATFORMS=cpu."
        ) from error


def require_resources(recipes: Sequence[Recipe], on_images: bool, workdir: Path) -> None:
    """Fetch and check every backbone of these models, and the room for their saved copies."""
    problems, able, size = [], [], _LEAST_BYTES * bool(recipes)

    @functools.cache
    def bytes_of(backbone: str, file: str | None) -> int | None:
        try:
            tensors = jax.tree.leaves(load_backbone(backbone, file).weights)
            return sum(tensor.nbytes for tensor in tensors)
        except InputError as error:
            problems.append(str(error))
            return None

    for recipe in recipes:
        sizes = [bytes_of(*own) for own in recipe.weights] if on_images else []
        able += [recipe.name] * (None not in sizes)
        size += sum(filter(None, sizes))
    if problems:
        unable = [recipe.name for recipe in recipes if recipe.name not in able]
        hint = [f"To train the others now, add --only={','.join(able)}"] * bool(able)
        heading = f"Nothing was trained, since weights are missing for {listing(unable)}."
        raise InputError("\n".join([heading, *problems, *hint]))
    require_room(workdir, size, "the models and the results")
