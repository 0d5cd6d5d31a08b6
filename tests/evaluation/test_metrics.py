import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

from mammojax.evaluation import Scorer, estimate, resample_metrics, score_models


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_learn_under_any_weights(seed, classes):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=120)
    p = rng.integers(1, 4, (120, classes)) + np.eye(classes)[y]  # Many ties.
    p /= p.sum(axis=1, keepdims=True)
    positive, predicted = seed % classes, p.argmax(axis=1)
    weights = rng.poisson(1, (2, 120)).astype(float)
    found = Scorer(y, p, positive)(weights)
    sick, called, score = y == positive, predicted == positive, p[:, positive]
    for row, w in enumerate(weights):
        kw = {"sample_weight": w}
        weighted = sk.precision_recall_fscore_support(y, predicted, average="weighted", **kw)
        truth = np.eye(classes)[y]
        naive = np.tile(np.average(truth, axis=0, weights=w), (120, 1))
        false_rate, true_rate, _ = sk.roc_curve(sick, score, drop_intermediate=False, **kw)
        expected = {
            "sensitivity_at_90_specificity": true_rate[false_rate <= 0.1].max(),
            "sensitivity_at_95_specificity": true_rate[false_rate <= 0.05].max(),
            "accuracy": sk.accuracy_score(y, predicted, **kw),
            "error_rate": sk.zero_one_loss(y, predicted, **kw),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, **kw),
            "sensitivity": sk.recall_score(sick, called, **kw),
            "specificity": sk.recall_score(~sick, ~called, **kw),
            "false_negative_rate": sk.recall_score(sick, ~called, **kw),
            "false_positive_rate": sk.recall_score(~sick, called, **kw),
            "precision": sk.precision_score(sick, called, **kw),
            "negative_predictive_value": sk.precision_score(~sick, ~called, **kw),
            "f1": sk.f1_score(sick, called, **kw),
            "weighted_precision": weighted[0],
            "weighted_recall": weighted[1],
            "weighted_f1": weighted[2],
            "kappa": sk.cohen_kappa_score(y, predicted, **kw),
            "auc": sk.roc_auc_score(sick, score, **kw),
            "macro_auc": sk.roc_auc_score(
                y, p[:, 1] if classes == 2 else p, multi_class="ovr", **kw
            ),
            "average_precision": sk.average_precision_score(sick, score, **kw),
            "log_loss": sk.log_loss(y, p, **kw),
            "brier": sk.brier_score_loss(y, p, **kw),
            "relative_absolute_error": sk.mean_absolute_error(truth, p, **kw)
            / sk.mean_absolute_error(truth, naive, **kw),
            "relative_root_error": np.sqrt(w @ (score - sick) ** 2 / (w @ sick)),
        }
        assert {key: values[row] for key, values in found.items()} == pytest.approx(expected)


def table(sick, p, groups, model="m", repeat=0):
    columns = {"group": groups, "label": np.where(sick, "a", "b"), "p_a": p, "p_b": 1 - p}
    return pd.DataFrame(columns).assign(model=model, repeat=repeat)


def score(*tables):
    draws = resample_metrics(pd.concat(tables), ["a", "b"], "a")
    return {model: {key: estimate(v) for key, v in draws[model].items()} for model in draws}


RNG = np.random.default_rng(0)
SICK = RNG.random(300) < 0.4
P = np.clip(RNG.normal(0.35 + 0.3 * SICK, 0.2), 0.01, 0.99)
ROWS = np.arange(300)


def test_interval_matches_scipys_bootstrap():
    correct = ((P > 0.5) == SICK).astype(float)
    expected = stats.bootstrap([correct], np.mean, method="percentile", rng=0).confidence_interval
    found = score(table(SICK, P, ROWS))["m"]["accuracy"]
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=0.007)


def test_copies_and_repeats_do_not_narrow_an_interval():
    once = score(table(SICK, P, ROWS))["m"]["auc"]
    copied = score(*[table(SICK, P, ROWS)] * 5)["m"]["auc"]
    repeated = score(*(table(SICK, P, ROWS, repeat=n) for n in range(3)))["m"]["auc"]
    assert copied == pytest.approx(once, abs=0.003)
    assert repeated == pytest.approx(once)


def test_all_models_see_the_same_resamples():
    draws = resample_metrics(
        pd.concat([table(SICK, P, ROWS), table(SICK, P, ROWS, "twin")[::-1]]), ["a", "b"], "a"
    )
    np.testing.assert_allclose(draws["m"]["auc"], draws["twin"]["auc"])


def test_undefined_metrics_are_none():
    scores = score(table(np.zeros(5, bool), np.full(5, 0.2), np.arange(5)))["m"]
    assert scores["accuracy"]["value"] == 1
    for metric in ("auc", "sensitivity", "precision", "kappa"):
        assert scores[metric] == {"value": None, "low": None, "high": None}


def test_a_model_without_errors_gets_the_exact_interval_of_its_groups():
    sick = np.arange(120) < 40
    perfect = table(sick, np.where(sick, 0.9, 0.1), np.arange(120) // 2)
    scores = score_models(perfect.assign(predicted=perfect["label"]), ["a", "b"], "a")[0]["m"]
    for metric, groups in (("accuracy", 60), ("sensitivity", 20), ("specificity", 40)):
        exact = stats.binomtest(groups, groups).proportion_ci()
        assert (scores[metric]["low"], scores[metric]["high"]) == pytest.approx(tuple(exact))
