"""A stacked model: a saved table model on its members' logits, with the members in its folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import logit

from mammojax.data.tables.features import Features

IMAGES, CLINICAL = "images", "clinical"
# A clinical model also keeps the fingerprints of its samples' images, under this prefix.
OF_IMAGES = "images."
# A member that answers 0 or 1, as a tree does, must not overrule the other by its scale.
_LEAST_PROBABILITY = 1e-5


def member_logits(probabilities: dict[str, np.ndarray], classes: Sequence[str]) -> Features:
    """The stack's inputs, from each member's (samples, classes) probabilities."""
    values = np.hstack(list(probabilities.values()), dtype=float)
    names = (f"{role} {name}" for role in probabilities for name in classes)
    clipped = values.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return Features(logit(clipped), dict.fromkeys(names))


def member_folders(folder: Path) -> dict[str, Path]:
    """By role. A model that is no stack has none."""
    roles = (IMAGES, CLINICAL) if (folder / "members").exists() else ()
    return {role: folder / "members" / role for role in roles}


def add_members(folder: Path, members: dict[str, Path]) -> None:
    for role, source in members.items():
        shutil.copytree(source, folder / "members" / role)
