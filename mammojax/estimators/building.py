"""From a model's entry in a config to a fitted estimator."""

from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from mammojax.data.splits import groups_required
from mammojax.errors import InputError, listing
from mammojax.estimators.cnn import CNNClassifier
from mammojax.estimators.kan import KANClassifier

MAX_IMAGE_SIZE = 1024
ESTIMATORS: dict[str, type[BaseEstimator]] = {
    cls.__name__: cls for cls in (KANClassifier, CNNClassifier)
}


def build_estimator(name: str, entry: dict[str, Any], seed: int) -> BaseEstimator:
    """`entry` holds the `estimator`'s class name, its parameters and, for images, `image_size`."""
    params = dict(entry)
    kind = params.pop("estimator", None)
    image_size = params.pop("image_size", None)
    if kind not in ESTIMATORS:
        raise InputError(f"models.{name}.estimator is {kind!r}; choose from {listing(ESTIMATORS)}.")
    estimator = ESTIMATORS[kind]()
    defaults = {"random_state": seed, "progress": True}
    accepted = {key: defaults[key] for key in defaults.keys() & estimator.get_params().keys()}
    try:
        estimator.set_params(**accepted | params)._validate_params()
    except ValueError as error:
        raise InputError(f"models.{name}: {error}") from error
    if get_tags(estimator).input_tags.three_d_array:
        if not (isinstance(image_size, int) and 0 < image_size <= MAX_IMAGE_SIZE):
            raise InputError(f"models.{name}.image_size must lie between 1 and {MAX_IMAGE_SIZE}.")
        return estimator
    if image_size is not None:
        raise InputError(f"models.{name}: {kind} takes a table, so it has no image_size.")
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return Pipeline([("impute", imputer), ("classify", estimator)])


def fit_by_group(estimator: BaseEstimator, X: Any, y: np.ndarray, groups: np.ndarray) -> None:
    """Fit so that `groups` reach every inner split; one that they miss raises an error."""
    with sklearn.config_context(enable_metadata_routing=True), groups_required():
        wanted = get_routing_for_object(estimator).consumes("fit", ["groups"])
        estimator.fit(X, y, **({"groups": groups} if wanted else {}))


def parameter_count(estimator: BaseEstimator) -> int | None:
    """Number of trained weights, for a network."""
    final = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return getattr(final, "n_parameters_", None)
