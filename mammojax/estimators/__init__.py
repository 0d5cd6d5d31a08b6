"""Every method as a scikit-learn estimator."""

from mammojax.estimators.kan import KANClassifier

__all__ = ["KANClassifier"]
