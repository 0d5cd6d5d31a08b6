"""A Kolmogorov-Arnold network with one hidden layer of 16, as in Al Muttaki et al. 2025.

python main.py --config=configs/kan.py [--data=TABLE_OR_FOLDER]

On images it sees the 100 leading principal components of the pixels.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.models.kan = {
        "estimator": "KANClassifier",
        "image_size": 128,
        "image_features": "pixels",
        "image_components": 100,
        "hidden": (16,),
        "grid_size": 5,
        "spline_order": 3,
        "epochs": 40,
        "batch_size": 128,
        "learning_rate": 0.03,
        "weight_decay": placeholder(float),
        "schedule": "cosine",
        "validation_fraction": 0.15,
        "patience": 10,
        "refit": True,
    }
    return config
