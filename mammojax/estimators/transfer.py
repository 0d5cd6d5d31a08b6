"""Fine-tuning a pretrained backbone."""

from typing import Any, ClassVar, Self

import numpy as np

from mammojax.estimators.bases.image_network import ImageNetworkClassifier
from mammojax.networks.backbones import BACKBONES, Backbone, from_json, to_json
from mammojax.networks.backbones.weights import load_backbone
from mammojax.networks.transfer import Transfer, under_backbone
from mammojax.training import Variables


class FineTunedClassifier(ImageNetworkClassifier):
    """A pretrained backbone and a new linear head, trained together.

    The other arguments and the fitted attributes are those of `CNNClassifier`.

    Args:
        backbone: a short name, a name on the Hugging Face hub, or a safetensors file or its folder.
        weights: a file or folder to read in place of a download.

    Attributes:
        architecture_: the backbone's, as JSON.
    """

    architecture_: str | None = None  # Models of format 1 have none, and a short name.

    constraints: ClassVar = {
        **ImageNetworkClassifier.constraints,
        "backbone": [str],
        "weights": [str, None],
    }

    def __init__(
        self,
        backbone: str = "resnet18",
        *,
        weights: str | None = None,
        dropout: float = 0.2,
        rotation: float = 20.0,
        flip: bool = True,
        zoom: float = 0.2,
        intensity: float = 0.1,
        epochs: int = 5,
        batch_size: int | None = 16,
        learning_rate: float = 3e-4,
        weight_decay: float | None = 0.01,
        schedule: str = "cosine",
        validation_fraction: float = 0.15,
        patience: int | None = 3,
        refit: bool = False,
        class_weight: str | None = None,
        compute_dtype: str = "float32",
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def pretrained_source(self) -> tuple[str, str | None]:
        """The arguments of `load_backbone`."""
        return self.backbone, self.weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on images. The validation split is by `groups`."""
        self.architecture_ = to_json(load_backbone(*self.pretrained_source).network)
        return super().fit(X, y, sample_weight, groups)

    def _backbone(self) -> Backbone:
        stored = self.architecture_
        return from_json(stored) if stored else BACKBONES[self.backbone].network

    def _smallest_image(self) -> int:
        return self._backbone().smallest_image

    def _network(self, outputs: int) -> Transfer:
        return Transfer(self._backbone(), outputs, self.dropout, dtype=self.compute_dtype)

    def _pretrained(self) -> Variables:
        return under_backbone(load_backbone(*self.pretrained_source).weights)
