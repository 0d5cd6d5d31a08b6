"""Every model and ablation of Priyadarshni et al. 2024.

python main.py --config=configs/papers/priyadarshni2024.py --data=FOLDER --config.data.task=abnormal

To the models of `configs/autoencoder.py` it adds the enhanced ones on each backbone alone, and on
pixels. The paper takes patches: on MIAS, add `--config.data.crops=true`. It reduces the features
before it splits them; here the autoencoder sees only the training set.
"""

from ml_collections import ConfigDict

from mammojax.config import load_config

ABLATIONS = {"vgg": "vgg16", "resnet": "resnet101", "pixels": "pixels"}
DEMONSTRATION = {"folds": 2, "only": ("fused_edt", "fused_erf", "fused_elr", "pixels_edt")}


def get_config() -> ConfigDict:
    config = load_config("autoencoder")
    config.test_size = 0.2
    for ablation, features in ABLATIONS.items():
        for name in ("erf", "edt", "elr"):
            change = {"image_features": features, "image_weights": None}
            config.models[f"{ablation}_{name}"] = config.models[f"fused_{name}"].to_dict() | change
    return config
