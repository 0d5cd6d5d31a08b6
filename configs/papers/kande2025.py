"""Every model of Kande et al. 2025 (doi 10.18280/mmep.120621): its Tables 3 to 6.

python main.py --config=configs/papers/kande2025.py --data=MIAS --config.data.task=abnormal

The image sizes are those for MIAS. The paper takes BUSI at 128 pixels and CBIS-DDSM at 224: add
`--config.models.*.image_size=128`. It states no split, head, training budget, gain or offset.
Ours are 80/20, a logistic regression on each frozen backbone, and the values below.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.config import base_config, load_config

BACKBONES = ("resnet50", "densenet121", "inception_v3", "efficientnet_b0", "vgg19")
# Darkens the background, and stretches the mid-tones of a fatty breast.
CONTRAST = (1.5, -0.25)

# Each step adds to the one before.
MAMMOGRAM_STEPS = {
    "mammogram_basic": {
        "filters": (32,),
        "pad_first": False,
        "pool": False,
        "dense": None,
        "dropout": 0.0,
        "learning_rate": 3e-4,
    },
    "mammogram_pooled": {"pool": True},
    "mammogram_two_layers": {"filters": (32, 64)},
    "mammogram_dropout": {"dropout": 0.2},
    "mammogram_cnn": {"filters": (32, 64, 64)},
}
ULTRASOUND_STEPS = {
    "ultrasound_basic": {
        "filters": (64,),
        "dense": 256,
        "dropout": 0.0,
        "rotation": 0.0,
        "flip": False,
        "zoom": 0.0,
        "learning_rate": 3e-4,
    },
    "ultrasound_deep": {"filters": (64, 128, 256, 512)},
    "ultrasound_dropout": {"dropout": 0.5},
    "ultrasound_cnn": {"rotation": 20.0, "flip": True, "zoom": 0.2},
}
DEMONSTRATION = {
    "folds": 2,
    "models.*.epochs": 5,
    "only": (
        "random_forest",
        "svm",
        "adaboost",
        "efficientnet_b0",
        "efficientnet_b0_contrast",
        "mammogram_cnn",
        "ultrasound_cnn",
    ),
}


def get_config() -> ConfigDict:
    config = base_config()
    config.test_size = 0.2
    config.models = load_config("classical").models
    del config.models.c45
    for backbone in BACKBONES:
        for name, contrast in {backbone: None, f"{backbone}_contrast": CONTRAST}.items():
            config.models[name] = {
                "estimator": "LogisticRegression",
                "image_size": 128,
                "image_features": backbone,
                "image_weights": placeholder(str),
                "image_contrast": contrast,
                "scale": True,
                "max_iter": 1000,
                "search": {"C": (0.001, 0.01, 0.1)},
            }
    for steps in (MAMMOGRAM_STEPS, ULTRASOUND_STEPS):
        entry = {"estimator": "CNNClassifier", "image_size": 64, "epochs": 30, "intensity": 0.0}
        for name, change in steps.items():
            config.models[name] = entry = entry | change
    return config
