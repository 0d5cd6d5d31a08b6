"""A Kolmogorov-Arnold network with one hidden layer of 16, as in Al Muttaki et al. 2025.

python main.py --config=configs/kan.py [--data=TABLE]
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.models.kan = {
        "estimator": "KANClassifier",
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
