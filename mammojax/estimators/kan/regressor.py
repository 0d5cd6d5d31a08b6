"""A Kolmogorov-Arnold network for regression."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from mammojax.errors import InputError
from mammojax.estimators.bases.columns import distinct_rows, mean_and_scale
from mammojax.estimators.bases.network import at_least, widths
from mammojax.estimators.kan.refinement import Refinement, rescaled, straight_network
from mammojax.layers import Curves, Formula, fit_formulas
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import FIXED, TRAINED
from mammojax.selection.sklearn_private import (
    Estimator,
    Interval,
    StrOptions,
    check_parameters,
    checked_weights,
)
from mammojax.selection.splits import inner_split


class KANRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """A KAN that fits noisy tables and exact functions alike, in their own units.

    It starts with a strong smoothness penalty on the first grid, then weakens the penalty and
    refines the grid while the validation error falls. The knots follow the data, there is no SiLU
    term, and a curve extrapolates linearly beyond its samples.

    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> y = np.sin(np.pi * X[:, 0]) + X[:, 1] ** 2
    >>> KANRegressor(hidden=(), random_state=0).fit(X, y).formula(X, y).expression
    x1**2 + sin(pi*x0)

    Args:
        hidden: widths of the hidden layers; `()` gives an additive model.
        grid_sizes: the intervals of each spline, stage by stage. A later grid is left out if it
            would have more coefficients than there are targets.
        spline_order: polynomial degree of each spline.
        sparsity: the share of y's variance that a hidden node or an edge must explain on the first
            grid, or be pruned. 0 prunes nothing; 0.001 suits the search for a formula.
        solver: "gauss-newton", "lbfgs", or "auto" for the first while the network is small.
        validation_fraction: share held out to choose the stage. The last solve uses all samples.
        random_state: seed of the weights and the inner split.

    Attributes:
        layers_: the arrays of each layer; `curves()` gives them as `Curves`.
        history_: the grid size, edges, penalty and held-out error of each stage. That error is a
            share of y's variance.
        n_parameters_: number of trained coefficients.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden": [tuple, list, at_least(1)],
        "grid_sizes": [tuple, list, at_least(1)],
        "spline_order": [at_least(1)],
        "sparsity": [Interval(Real, 0, 1, closed="both")],
        "solver": [StrOptions({"auto", "gauss-newton", "lbfgs"})],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        hidden: int | tuple[int, ...] = (5,),
        *,
        grid_sizes: int | tuple[int, ...] = (5, 10, 20, 40),
        spline_order: int = 3,
        sparsity: float = 0.0,
        solver: str = "auto",
        validation_fraction: float = 0.15,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden, self.grid_sizes, self.spline_order = hidden, grid_sizes, spline_order
        self.sparsity, self.solver = sparsity, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on (samples, features). The validation split is by `groups`."""
        check_parameters(self)
        hidden, sizes = widths("hidden", self.hidden), widths("grid_sizes", self.grid_sizes)
        if not sizes:
            raise InputError("grid_sizes must hold at least one size.")
        X, y = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        check_consistent_length(X, groups)
        if groups is not None:
            groups = np.unique(column_or_1d(groups), return_inverse=True)[1]
        rows, weights = distinct_rows(X, y, checked_weights(sample_weight, y), groups)
        self._target_shape = y.shape[1:]
        X, y = X[rows], y[rows].reshape(len(rows), -1).astype(np.float64)

        rng = check_random_state(self.random_state)
        held_out, groups = np.zeros(len(X), bool), None if groups is None else groups[rows]
        seed = int(rng.randint(2**31))
        held_out[inner_split(np.zeros(len(X)), groups, self.validation_fraction, seed)[1]] = True
        (x_mean, x_scale), (y_mean, y_scale) = (mean_and_scale(part, weights) for part in (X, y))
        X, y = (X - x_mean) / x_scale, (y - y_mean) / y_scale

        self.history_: list[dict[str, float]] = []
        network = straight_network(X, (*hidden, y.shape[1]), self.spline_order, rng)
        refinement = Refinement(X, y, weights, held_out, self.solver, self.history_)
        network = refinement.fit(network, sizes, self.sparsity)
        # The scale of a column that never varied is infinite.
        network[0] = rescaled(network[0], inputs=(np.nan_to_num(x_scale, posinf=1), x_mean))
        network[-1] = rescaled(network[-1], outputs=(np.nan_to_num(y_scale, posinf=0), y_mean))
        self.layers_ = [curves.arrays(TRAINED + FIXED) for curves in network]
        self.n_parameters_ = sum(int(a["mask"].sum()) * a["coef"].shape[1] for a in self.layers_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """(samples,), or (samples, targets) where `y` had two dimensions."""
        network = self.curves()
        outputs = host.activations(network, validate_data(self, X, reset=False))[1][-1]
        return outputs.reshape(-1, *self._target_shape)

    def curves(self) -> list[Curves]:
        """The layers, for the tools of `mammojax.layers`. They take X and give y, unscaled."""
        check_is_fitted(self, "layers_")
        order = self.layers_[0]["knots"].shape[1] - self.layers_[0]["coef"].shape[1] - 1
        return [Curves(**arrays, spline_order=order, outside="linear") for arrays in self.layers_]

    def formula(
        self,
        X: Any,
        y: Any = None,
        names: Sequence[str] | None = None,
        target: int = 0,
        *,
        tolerance: float | None = None,
    ) -> Formula:
        """`mammojax.layers.fit_formulas` for one target. Without `y`, it fits the predictions."""
        network = self.curves()
        names = getattr(self, "feature_names_in_", None) if names is None else names
        X = validate_data(self, X, reset=False)
        return fit_formulas(network, X, y, names, outputs=[target], tolerance=tolerance)[0]
