"""The 8,482,369-parameter CNN of Al Muttaki et al. 2025, on 128 x 128 images.

python main.py --config=configs/cnn.py [--data=FOLDER]

That count is for two classes; each class has an output of its own when there are more.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config

DEMONSTRATION = {"folds": 2, "models.cnn.epochs": 10}


def get_config() -> ConfigDict:
    config = base_config()
    config.models.cnn = {
        "estimator": "CNNClassifier",
        "image_size": 128,
        "filters": (32, 64, 128),
        "dense": 256,
        "dropout": 0.5,
        "batch_norm": False,
        "rotation": 20.0,
        "flip": True,
        "zoom": 0.2,
        "intensity": 0.1,
        "epochs": 15,
        "batch_size": 32,
        "learning_rate": 5e-4,
        "weight_decay": 0.01,
        "schedule": "cosine",
        "validation_fraction": 0.15,
        "patience": 5,
        "refit": False,
    }
    return config
