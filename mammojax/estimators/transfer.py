"""Fine-tuning a pretrained backbone."""

from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from mammojax.estimators.bases.image_network import ImageNetworkClassifier
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import load_weights
from mammojax.networks.transfer import Transfer, under_backbone
from mammojax.training import Variables


class FineTunedClassifier(ImageNetworkClassifier):
    """An ImageNet backbone and a new linear head, trained together.

    The other arguments and the fitted attributes are those of `CNNClassifier`.

    Args:
        backbone: a name in `mammojax.networks.backbones.BACKBONES`.
        weights: timm's safetensors file for it; by default, from the Hugging Face hub.
    """

    _parameter_constraints: ClassVar = {
        **ImageNetworkClassifier._parameter_constraints,
        "backbone": [StrOptions(set(BACKBONES))],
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
        compute_dtype: str = "float32",
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _smallest_image(self) -> int:
        return BACKBONES[self.backbone].network.smallest_image

    def _network(self, outputs: int) -> Transfer:
        return Transfer(
            BACKBONES[self.backbone].network, outputs, self.dropout, dtype=self.compute_dtype
        )

    def _pretrained(self) -> Variables:
        return under_backbone(load_weights(self.backbone, self.weights))
