"""Priyadarshni et al. 2024: two backbones' maps, a stacked autoencoder and enhanced classifiers.

python main.py --config=configs/autoencoder.py [--data=FOLDER] [--only=fused_erf]

VGG-16 and ResNet-101 give 37,376 features of a 100 x 100 image, and the autoencoder 64. Each of
three classifiers runs plain, with weights on features (`fused_erf`), and with weights on samples
(`fused_erf_samples`). They share each fold's autoencoder.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config

ENHANCED = {
    "erf": ("forest", {"estimator": "RandomForestClassifier", "n_estimators": 100}),
    "edt": ("tree", {"estimator": "DecisionTreeClassifier", "criterion": "entropy"}),
    "elr": ("logistic", {"estimator": "LogisticRegression", "max_iter": 1000}),
}
FEATURES = {
    "image_size": 100,
    "image_features": ("vgg16", "resnet101"),
    "image_weights": (None, None),
    "image_pooled": False,
    "encoder": {
        "estimator": "StackedAutoencoder",
        "hidden": (256, 128),
        "code": 64,
        "pretraining_epochs": 20,
        "epochs": 20,
        "classification_weight": 1.0,
        "weight_decay": 0.01,
    },
}
DEMONSTRATION = {"folds": 2, "only": ("fused_tree", "fused_edt", "fused_erf", "fused_elr")}


def get_config() -> ConfigDict:
    config = base_config()
    for name, (plain_name, plain) in ENHANCED.items():
        enhanced = FEATURES | {"estimator": "EnhancedClassifier", "classifier": plain}
        config.models[f"fused_{plain_name}"] = FEATURES | plain
        config.models[f"fused_{name}"] = enhanced | {"reading": "features"}
        config.models[f"fused_{name}_samples"] = enhanced | {"reading": "samples"}
    return config
