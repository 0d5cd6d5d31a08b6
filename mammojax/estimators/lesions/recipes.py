"""The heads and their training, for each modality. docs/best.md tells how they were chosen."""

from dataclasses import dataclass

from mammojax.estimators.lesions.codes import STEPS
from mammojax.networks.lesion_heads import LesionHeads


@dataclass(frozen=True)
class Recipe:
    """A saved model stores its own. See `LesionHeads` for the layout.

    Attributes:
        layers: the blocks whose tokens are used, as shares of the backbone's depth.
        views: 2 adds a flipped and varied view of each image to the training set.
        epochs: passes over the images. A small set gets more, up to `least_steps` steps.
        label_weight, pixel_weight, place_weight: of the losses, beside Dice's of 1. The first
            holds on annotated images; on the others, the label is all there is.
    """

    layers: tuple[float, ...]
    width: int
    dilations: tuple[int, ...]
    detail: int
    attends: bool
    views: int
    epochs: int
    least_steps: int
    batch_size: int
    learning_rate: float
    label_weight: float
    pixel_weight: float
    place_weight: float

    def network(self, heads: int, classes: int) -> LesionHeads:
        layout = self.dilations, self.detail, self.attends
        return LesionHeads(heads, classes, self.width, *layout, STEPS)


_MAMMOGRAMS = Recipe(
    layers=(0.5, 0.75),
    width=16,
    dilations=(),
    detail=1,
    attends=False,
    views=1,
    epochs=6,
    least_steps=150,
    batch_size=16,
    learning_rate=2e-3,
    label_weight=0.3,
    pixel_weight=5.0,
    place_weight=0.3,
)
_SCANS = Recipe(
    layers=(0.5, 0.75),
    width=32,
    dilations=(1, 2),
    detail=2,
    attends=True,
    views=2,
    epochs=6,
    least_steps=300,
    batch_size=8,
    learning_rate=2e-3,
    label_weight=0.3,
    pixel_weight=2.0,
    place_weight=0.0,
)


def recipe_for(modality: str) -> Recipe:
    return _MAMMOGRAMS if modality == "mammogram" else _SCANS
