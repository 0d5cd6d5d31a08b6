"""The four classifiers of Zaylaa and Kourtian 2024 (Sensors 24(7), 2312), on a Wisconsin table.

python main.py --config=configs/papers/zaylaa2024.py [--data=TABLE] [--config.protocol=paper]

The paper does not say whether it scaled the features; we standardise them for the SVM and kNN.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.test_size = 0.3
    config.models.svm = {"estimator": "SVC", "kernel": "linear", "C": 0.1, "scale": True}
    config.models.naive_bayes = {"estimator": "GaussianNB"}
    config.models.knn = {
        "estimator": "KNeighborsClassifier",
        "n_neighbors": 9,
        "p": 1,
        "weights": "distance",
        "scale": True,
    }
    config.models.c45 = {"estimator": "C45Classifier"}
    return config
