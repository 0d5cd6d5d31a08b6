"""FC-CSO, texture and an RBF network (Madugula et al. 2025), with the paper's three baselines.

python main.py --config=configs/papers/madugula2025.py --data=MIAS_FOLDER [--config.protocol=paper]

The paper gives no settings, so these are ours. `rbfnn`, XGBoost and the SVM classify the same
regions by the paper's texture. `rbfnn_context` adds our measures of shape, contrast, margin,
spiculation and calcification, and weighs the classes of film equally, which the paper does not.
The CNN sees whole mammograms.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config, load_config
from mammojax.estimators.regions.classifier import REGION_NETWORK

RBFNN = {"estimator": "RBFNNClassifier", "ridge": 0.01, **REGION_NETWORK}
REGION_MODELS = {
    "rbfnn": RBFNN,
    "rbfnn_context": RBFNN,
    "xgboost": {"estimator": "XGBClassifier", "n_estimators": 100},
    "svm": {"estimator": "SVC", "kernel": "rbf", "C": 1.0, "class_weight": "balanced"},
}
DEMONSTRATION = {"folds": 2, "models.*.epochs": 3}


def get_config() -> ConfigDict:
    config = base_config()
    config.test_size = 0.3
    for name, entry in REGION_MODELS.items():
        is_ours = name == "rbfnn_context"
        weight = "balanced" if is_ours else placeholder(str)
        regions = {"modality": "auto", "shape": is_ours, "class_weight": weight}
        config.models[name] = {"image_size": 1024, "regions": regions, **entry}
    config.models.cnn = load_config("cnn").models.cnn.to_dict() | {"epochs": 10}
    return config
