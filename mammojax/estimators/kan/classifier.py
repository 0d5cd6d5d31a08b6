"""A Kolmogorov-Arnold network for tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from mammojax.errors import InputError
from mammojax.estimators.bases.network import NetworkClassifier, at_least, widths
from mammojax.estimators.bases.table_network import TableNetworkClassifier
from mammojax.layers import Curves, Formula, contributions, fit_formulas
from mammojax.layers.kan import host
from mammojax.networks.kan import KAN

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class KANClassifier(TableNetworkClassifier):
    """A KAN that takes unscaled columns and gives calibrated probabilities.

    Each column is standardised and passed through asinh, which draws long tails into the
    splines' grid.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KANClassifier(random_state=0).fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])

    Args:
        hidden: widths of the hidden layers; `()` gives an additive model.
        grid_size: intervals of each spline.
        spline_order: polynomial degree of each spline.
        epochs: passes over the data, at most.
        batch_size: samples per step, or None for all of them.
        learning_rate: AdamW's peak rate.
        weight_decay: AdamW's decoupled decay. None gives 500 / samples, at most 1.
        schedule: "cosine" or "constant".
        validation_fraction: share held out for early stopping and calibration. With 0, or when
            that is under 20 samples, all the data trains and neither is done.
        patience: validation checks worse than the best before training stops.
        refit: whether to train again on all the data, up to the epoch that was picked.
        random_state: seed of the weights, the batches and the inner split.
        progress: whether to draw a progress bar.

    Attributes:
        classes_: the class labels.
        variables_: the network's weights.
        temperature_: what the logits are divided by.
        epochs_: the epoch that was kept.
        history_: training and validation loss at each check.
        n_parameters_: number of trained weights.
    """

    constraints: ClassVar = {
        **NetworkClassifier.constraints,
        "hidden": [tuple, list, at_least(1)],
        "grid_size": [at_least(1)],
        "spline_order": [at_least(1)],
    }
    _prediction_batch = 128

    def __init__(
        self,
        hidden: int | tuple[int, ...] = (16,),
        *,
        grid_size: int = 5,
        spline_order: int = 3,
        epochs: int = 40,
        batch_size: int | None = 128,
        learning_rate: float = 0.03,
        weight_decay: float | None = None,
        schedule: str = "cosine",
        validation_fraction: float = 0.15,
        patience: int | None = 10,
        refit: bool = True,
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on (samples, features). The validation split is by `groups`."""
        self._fit_network(*self._fit_columns(X, y, sample_weight, groups))
        return self

    def curves(self) -> list[Curves]:
        """The layers, for the tools of `mammojax.layers`. They take the scaled columns."""
        check_is_fitted(self, "variables_")
        return self._network(self.variables_["params"]["bias"].size).curves(self.variables_)

    def contributions(self, X: Any) -> np.ndarray:
        """Each input's signed contribution to the predicted class's logit: (samples, inputs).

        A row sums to that logit, calibrated, less its value at the training columns' means. With
        two classes, the logit is the log-odds of the predicted one.
        """
        predicted = self.predict_proba(X).argmax(axis=1)
        means = np.zeros(self.n_features_in_)
        weights = self._logit_weights()[predicted] / self.temperature_
        return contributions(self.curves(), self._network_inputs(X), means, weights)

    def formula(
        self, X: Any, y: Any = None, names: Sequence[str] | None = None, target: int = -1
    ) -> Formula:
        """A formula in the unscaled columns for the calibrated logit of `classes_[target]`.

        With two classes that is the class's log-odds; with more, the softmax of all classes' logits
        gives the probabilities. It is fitted to the network's own logits on `X`, so `y` is ignored.
        """
        *hidden, last = map(host.on_host, self.curves())
        X = validate_data(self, X, dtype=np.float64, reset=False)
        names = getattr(self, "feature_names_in_", None) if names is None else names
        classes = len(self.classes_)
        if target not in range(-classes, classes):
            raise InputError(f"target is an index into the {classes} classes, got {target!r}.")
        output = 0 if classes == 2 else target
        scale = self._logit_weights()[target, output] / self.temperature_
        last = last.replace(
            coef=last.coef * scale,
            scale_base=last.scale_base * scale,
            bias=np.asarray(last.bias) * scale,
        )

        def scaling(library: Any, columns: np.ndarray) -> np.ndarray:
            # The scale of a column that never varied is infinite.
            asinh = np.arcsinh if library is np else np.frompyfunc(library.asinh, 1, 1)
            return asinh((columns - self.mean_) * (1 / self.scale_))

        return fit_formulas([*hidden, last], X, names=names, outputs=[output], scaling=scaling)[0]

    def figures(self, X: Any, names: Sequence[str] | None = None) -> dict[str, "Figure"]:
        """The most important inputs, their effects and the learned curves, by caption."""
        from mammojax.estimators.kan.figures import kan_figures  # Imports matplotlib.

        network, columns = self.curves(), validate_data(self, X, dtype=np.float64, reset=False)
        names = getattr(self, "feature_names_in_", None) if names is None else names
        return kan_figures(network, self._scaled(columns), columns, names)

    def _logit_weights(self) -> np.ndarray:
        """(classes, outputs): each class's logit in the network's outputs."""
        classes = len(self.classes_)
        return np.array([[-1.0], [1.0]]) if classes == 2 else np.eye(classes)

    def _network(self, outputs: int) -> KAN:
        hidden = widths("hidden", self.hidden)
        return KAN((*hidden, outputs), self.grid_size, self.spline_order)
