from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pytest

from mammojax.errors import TrainingError
from mammojax.training import Settings, Task, forward, train


class Linear(nn.Module):
    @nn.compact
    def __call__(self, x, mask, train):
        return nn.Dense(1)(x)


def squared_error(outputs, targets):
    return (outputs[:, 0] - targets) ** 2


TASK = Task(Linear(), squared_error)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(101, 3)).astype(np.float32)
Y = (X @ [1, -2, 3] + 4 + RNG.normal(size=101)).astype(np.float32)
ONES = np.ones(101)


@pytest.mark.parametrize("batch_size", [None, 32, 500])
def test_padded_weighted_batches_reach_the_least_squares_solution(batch_size):
    weights = np.random.default_rng(1).exponential(size=101)
    trained = train(TASK, Settings(400, batch_size, 0.1), X, Y, weights)
    design = np.column_stack([X, ONES])
    root = np.sqrt(weights)
    solution = np.linalg.lstsq(design * root[:, None], Y * root)[0]
    found = forward(TASK.network, trained.variables, X, 64)[:, 0]
    np.testing.assert_allclose(found, design @ solution, atol=0.02)


def test_early_stopping_keeps_the_best_weights():
    losses = iter([3.0, 1.0, 2.0, 2.0, 0.0])
    settings = Settings(100, 10, 0.01, patience=2)
    stopped = train(TASK, settings, X, Y, ONES, validate=lambda _: next(losses))
    assert (stopped.epoch, len(stopped.history)) == (2, 4)
    two_epochs = train(TASK, replace(settings, stop_epoch=2), X, Y, ONES)
    jax.tree.map(np.testing.assert_array_equal, stopped.variables, two_epochs.variables)


def test_a_later_epoch_within_the_tolerance_is_kept():
    losses = iter([1.0, 1.05, 1.2])
    settings = Settings(3, 10, 0.01, tolerance=0.1)
    assert train(TASK, settings, X, Y, ONES, validate=lambda _: next(losses)).epoch == 2


def test_folds_of_any_size_and_any_rates_share_one_compilation():
    traces = []

    def counted(outputs, targets):
        traces.append(outputs.shape)
        return squared_error(outputs, targets)

    for seed, count in enumerate([101, 80, 33, 5]):
        settings = Settings(2 + seed, 32, 0.1 / count, weight_decay=seed, seed=seed)
        train(Task(Linear(), counted), settings, X[:count], Y[:count], ONES[:count])
    assert traces == [(32, 1)]


def test_divergence_stops_with_advice():
    with pytest.raises(TrainingError, match=r"NaN.*Lower learning_rate"):
        train(TASK, Settings(50, 32, 1e30), X, Y, ONES)


def test_progress_bar_is_drawn_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    train(TASK, Settings(2, 32, 0.1, progress=True), X, Y, ONES)
    assert "Training" in capsys.readouterr().err
