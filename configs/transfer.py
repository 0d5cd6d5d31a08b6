"""Pretrained backbones: frozen under a logistic regression or a KAN, and fine-tuned.

python main.py --config=configs/transfer.py [--data=FOLDER] [--only=resnet18]

The weights come from the Hugging Face hub, unless `image_weights` or `weights` names a file.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config

DEMONSTRATION = {"folds": 2, "models.*.epochs": 2, "models.*.image_size": 112}


def get_config() -> ConfigDict:
    config = base_config()
    for backbone in ("resnet18", "resnet50", "efficientnet_b0", "dinov2"):
        config.models[backbone] = {
            "estimator": "LogisticRegression",
            "image_size": 224,
            "image_features": backbone,
            "image_weights": placeholder(str),
            "scale": True,
            "max_iter": 1000,
            "search": {"C": (0.001, 0.01, 0.1, 1.0)},
        }
    config.models.cnn_kan = {
        "estimator": "KANClassifier",
        "image_size": 224,
        "image_features": "resnet18",
        "image_weights": placeholder(str),
        "scale": True,
        "image_components": 100,
    }
    config.models.fine_tuned = {
        "estimator": "FineTunedClassifier",
        "image_size": 128,
        "backbone": "resnet18",
        "weights": placeholder(str),
        "epochs": 5,
        "batch_size": 16,
        "learning_rate": 3e-4,
    }
    return config
