"""What all network classifiers share: the inner split, training and calibration."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from mammojax import training
from mammojax.errors import InputError
from mammojax.estimators.bases.classifier import Classifier
from mammojax.selection import splits
from mammojax.selection.sklearn_private import (
    Interval,
    StrOptions,
    check_parameters,
    checked_weights,
)

# With fewer held-out samples than this, early stopping and calibration would follow noise.
_FEWEST_HELD_OUT = 20
# An earlier epoch wins only if the held-out samples' total log-likelihood is higher by this much.
_EVIDENCE = 5.0
# Standard deviation of the prior on the temperature's logarithm.
_TEMPERATURE_PRIOR = 0.25


def at_least(least: int) -> Interval:
    return Interval(Integral, least, None, closed="left")


def widths(name: str, value: Any) -> tuple[int, ...]:
    """A parameter that gives one width, or several."""
    items = np.atleast_1d(value).tolist()
    if not all(isinstance(width, int) and width > 0 for width in items):
        raise InputError(f"{name} must hold positive whole numbers, got {value!r}.")
    return tuple(items)


class NetworkClassifier(Classifier):
    """Base of the classifiers that train a Flax network.

    Part of the training data is held out, by group. It picks the epoch to keep, and then the
    temperature that calibrates the probabilities. With `refit`, the network then trains again on
    all the data, up to that epoch. Two classes take one logit.
    """

    # Under metadata routing, groups reach `fit` without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}
    constraints: ClassVar[dict[str, list[Any]]] = {
        "epochs": [at_least(1)],
        "batch_size": [at_least(1), None],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "weight_decay": [Interval(Real, 0, None, closed="left"), None],
        "schedule": [StrOptions({"cosine", "constant"})],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="both")],
        "patience": [at_least(1), None],
        "refit": ["boolean"],
        "random_state": ["random_state"],
        "progress": ["boolean"],
    }
    _prediction_batch: ClassVar[int]

    def _pretrained(self) -> training.Variables | None:
        return None

    def _network(self, outputs: int) -> nn.Module:
        raise NotImplementedError

    def _network_inputs(self, X: Any) -> training.Rows:
        """Check `X` against the fit, and give it the form that the network takes."""
        raise NotImplementedError

    def _task(self) -> training.Task:
        return training.Task(self._network(_logit_count(len(self.classes_))), cross_entropy)

    def _check_targets(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Set `classes_`, and return class numbers, weights and group numbers."""
        check_parameters(self)
        check_consistent_length(X, y, groups)
        check_classification_targets(y)
        self.classes_, targets = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"Training needs two classes or more, but y has one class: {y[0]!r}.")
        weights = checked_weights(sample_weight, targets)
        if groups is not None:
            groups = np.unique(column_or_1d(groups), return_inverse=True)[1]
        return targets.astype(np.int32), weights, groups

    def _fit_network(
        self, inputs: Any, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Train, and return the rows that it never trained on, with their probabilities."""
        seed = int(check_random_state(self.random_state).randint(2**31))
        fitted, held_out = np.arange(len(targets)), np.arange(0)
        if self.validation_fraction * len(targets) >= _FEWEST_HELD_OUT:
            fitted, held_out = splits.inner_split(targets, groups, self.validation_fraction, seed)
        held_out_inputs = inputs[held_out]

        def calibrate(logits: np.ndarray) -> tuple[float, float]:
            return _best_temperature(logits, targets[held_out], weights[held_out])

        task, pretrained, decay = self._task(), self._pretrained(), self.weight_decay
        settings = training.Settings(
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=min(1.0, 500 / len(targets)) if decay is None else decay,
            schedule=self.schedule,
            patience=self.patience,
            tolerance=_EVIDENCE / max(1, len(held_out)),
            seed=seed,
            progress=self.progress,
        )

        def validate(variables: training.Variables) -> float:
            # The loss is judged after calibration, which would mend mere overconfidence anyway.
            return calibrate(self._logits(variables, held_out_inputs))[1]

        self.variables_, self.epochs_, self.history_ = training.train(
            task,
            settings,
            inputs[fitted],
            targets[fitted],
            weights[fitted],
            validate if len(held_out) else None,
            pretrained,
        )
        self.n_parameters_ = sum(leaf.size for leaf in jax.tree.leaves(self.variables_["params"]))
        self.temperature_ = 1.0
        if not len(held_out):
            return None
        logits = self._logits(self.variables_, held_out_inputs)
        self.temperature_ = calibrate(logits)[0]
        if not self.refit:
            return held_out, self._probabilities(logits)
        settings = replace(settings, stop_epoch=self.epochs_)
        again = training.train(task, settings, inputs, targets, weights, None, pretrained)
        self.variables_ = again.variables
        return None

    def _logits(self, variables: training.Variables, inputs: training.Rows) -> np.ndarray:
        network = self._task().network
        return logits_by_class(training.forward(network, variables, inputs, self._prediction_batch))

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits / self.temperature_, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, (samples, classes), in the order of `classes_`."""
        check_is_fitted(self, "variables_")
        return self._probabilities(self._logits(self.variables_, self._network_inputs(X)))


def logits_by_class(outputs: np.ndarray) -> np.ndarray:
    """One column for each class, also where two classes have one output."""
    logits = outputs.astype(float)
    return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def _logit_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    if logits.shape[1] == 1:
        margins = jnp.where(targets == 1, logits[:, 0], -logits[:, 0])
        return optax.sigmoid_binary_cross_entropy(margins, jnp.ones_like(margins))
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(targets, logits.shape[1]))


def _best_temperature(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The temperature that best explains held-out samples, and the mean loss under it.

    A prior around 1 keeps a small set without errors from driving it to zero.
    """
    if not np.isfinite(logits).all():
        return 1.0, np.nan
    shares = weights / weights.sum()

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(logits * np.exp(-log_temperature), axis=1)
        prior = (log_temperature / _TEMPERATURE_PRIOR) ** 2 / (2 * len(targets))
        return float(prior - shares @ log_p[np.arange(len(targets)), targets])

    best = minimize_scalar(loss, bounds=(-3, 6), options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
