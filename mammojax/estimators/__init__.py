"""Every method as a scikit-learn estimator."""

from mammojax.estimators.cnn import CNNClassifier
from mammojax.estimators.kan import KANClassifier

__all__ = ["CNNClassifier", "KANClassifier"]
