"""The logistic regression inside our estimators."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(inverse_penalty: float, **options: Any) -> LogisticRegression:
    """scikit-learn 1.10 deprecates `C` for its inverse, `alpha`, which earlier versions lack."""
    model = LogisticRegression(**options)
    if "alpha" in model.get_params():
        return model.set_params(alpha=1 / inverse_penalty)
    return model.set_params(C=inverse_penalty)
