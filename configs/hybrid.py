"""Both descriptions of the hybrid in Al Muttaki et al. 2025, on 128 x 128 images.

python main.py --config=configs/hybrid.py [--data=FOLDER] [--only=hybrid]

`hybrid` is a CNN of 35,109,377 parameters, voting with a forest and XGBoost on its 1,024 features.
`hybrid_resnet` is a fine-tuned ResNet-18, voting with naive Bayes and a forest on its features.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config

FOREST = {"estimator": "RandomForestClassifier", "n_estimators": 50, "n_jobs": -1}
DEMONSTRATION = {"folds": 2, "models.*.epochs": 2, "models.*.image_size": 64}


def get_config() -> ConfigDict:
    config = base_config()
    config.models.hybrid = {
        "estimator": "HybridClassifier",
        "image_size": 128,
        "network": {
            "estimator": "CNNClassifier",
            "filters": (64, 128, 256, 512),
            "batch_norm": True,
            "dense": 1024,
            "epochs": 15,
            "patience": 5,
            "learning_rate": 1e-4,
        },
        "heads": {"forest": FOREST, "xgboost": {"estimator": "XGBClassifier", "n_estimators": 100}},
    }
    config.models.hybrid_resnet = {
        "estimator": "HybridClassifier",
        "image_size": 128,
        "network": {
            "estimator": "FineTunedClassifier",
            "backbone": "resnet18",
            "weights": placeholder(str),
            "epochs": 5,
        },
        "heads": {"naive_bayes": {"estimator": "GaussianNB"}, "forest": FOREST},
    }
    return config
