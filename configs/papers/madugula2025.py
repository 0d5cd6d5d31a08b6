"""FC-CSO, texture and an RBF network (Madugula et al. 2025), with the paper's three baselines.

python main.py --config=configs/papers/madugula2025.py --data=MIAS_FOLDER [--config.protocol=paper]

The paper gives no settings, so these are ours. `rbfnn`, XGBoost and the SVM classify the same
regions by the paper's texture. `rbfnn_context` adds our measures of shape, contrast, margin,
spiculation and calcification. The CNN sees whole mammograms.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config, load_config
from mammojax.estimators.regions.classifier import REGION_NETWORK

RBFNN = {"estimator": "RBFNNClassifier", **REGION_NETWORK}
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
        regions = {"modality": "auto", "shape": name == "rbfnn_context", "class_weight": "balanced"}
        config.models[name] = {"image_size": 1024, "regions": regions, **entry}
    cnn = load_config("cnn").models.cnn.to_dict()
    config.models.cnn = cnn | {"epochs": 10, "class_weight": "balanced"}
    return config
