"""Every method as a scikit-learn estimator."""

from mammojax.estimators.c45 import C45Classifier
from mammojax.estimators.cnn import CNNClassifier
from mammojax.estimators.hybrid import HybridClassifier
from mammojax.estimators.kan import KANClassifier
from mammojax.estimators.transfer import FineTunedClassifier

__all__ = [
    "C45Classifier",
    "CNNClassifier",
    "FineTunedClassifier",
    "HybridClassifier",
    "KANClassifier",
]
