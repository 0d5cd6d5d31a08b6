"""An RBF network: directly on a table, and after FC-CSO segmentation and texture on images.

python main.py --config=configs/rbfnn.py [--data=TABLE_OR_FOLDER]

On images, regions have measures of shape, contrast and margin beside the texture of Madugula et al.
2025. For ultrasound without masks, add --config.models.rbfnn.regions.modality=ultrasound.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.models.rbfnn = {
        "estimator": "RBFNNClassifier",
        "image_size": 1024,
        "regions": {"modality": "auto", "shape": True, "class_weight": "balanced"},
        "centres": 32,
        "kernel": "gaussian",
        "normalise": False,
        "width": None,
        "ridge": 0.01,
        "epochs": 30,
        "batch_size": 128,
        "learning_rate": 0.01,
        "calibration_fraction": 0.15,
    }
    return config
