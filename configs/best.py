"""The model to use when you have not tuned any: one recipe for images, and one for tables.

python main.py --config=configs/best.py [--data=TABLE_OR_FOLDER]

Images go to `LesionClassifier`, which also learns to outline lesions where the data marks some.
A table goes to a soft vote of a logistic regression, a KAN and an RBF network.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.models.best = {
        "estimator": "LesionClassifier",
        "image_size": 256,
        "tile_size": 280,
        "weights": placeholder(str),
        "films": placeholder(bool),
        "heads": 4,
        "epochs": placeholder(int),
        "use_lesions": True,
        "on_tables": {
            "estimator": "AveragingClassifier",
            "scale": True,
            "members": {
                "logistic": {"estimator": "LogisticRegression", "max_iter": 1000},
                "kan": {"estimator": "KANClassifier"},
                "rbfnn": {"estimator": "RBFNNClassifier"},
            },
        },
    }
    return config
