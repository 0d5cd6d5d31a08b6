"""Every model of Al Muttaki et al. 2025 (doi 10.1101/2025.10.08.25337620), at 128 x 128.

python main.py --config=configs/papers/almuttaki2025.py --data=FOLDER [--config.protocol=paper]

The paper tells cancer from the rest; on three classes, add `--config.data.task=malignant`. It
tunes XGBoost's depth and rate without naming the values, so that grid is ours.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config, load_config

ON_PIXELS = {
    "knn": {"estimator": "KNeighborsClassifier", "n_neighbors": 5},
    "svm": {"estimator": "SVC", "kernel": "linear"},
    "naive_bayes": {"estimator": "GaussianNB"},
    "random_forest": {"estimator": "RandomForestClassifier", "n_estimators": 100, "n_jobs": -1},
    "xgboost": {
        "estimator": "XGBClassifier",
        "n_estimators": 100,
        "search": {"max_depth": (3, 6), "learning_rate": (0.1, 0.3)},
    },
}
DEMONSTRATION = {
    "folds": 2,
    "models.cnn.epochs": 5,
    "models.hybrid_resnet.network.epochs": 2,
    "only": ("knn", "svm", "naive_bayes", "random_forest", "kan", "cnn", "hybrid_resnet"),
}


def get_config() -> ConfigDict:
    config = base_config()
    config.test_size = 0.2
    for name, entry in ON_PIXELS.items():
        config.models[name] = {"image_size": 128, "image_features": "pixels", **entry}
    for method in ("kan", "cnn", "hybrid"):
        for name, entry in load_config(method).models.items():
            config.models[name] = entry
    return config
