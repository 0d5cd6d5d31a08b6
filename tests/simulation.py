"""How often intervals hold the truth, over studies of simulated patients with refitted models."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import RandomForestClassifier

from mammojax.evaluation import Scorer, compare_models, resample_metrics, score_models
from mammojax.evaluation.metrics import HEADLINE
from mammojax.selection.splits import assign_folds


def nearest_mean(X, y):
    """Like each `fit` here, it gives a function from samples to probabilities."""
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    offsets = np.log(np.bincount(y)) - np.square(means).sum(axis=1) / 2
    return lambda new: special.softmax(new @ means.T + offsets, axis=1)


def forest(trees):
    return lambda X, y: RandomForestClassifier(trees, random_state=0).fit(X, y).predict_proba


def patients(rng, count, positives, separation):
    """One to four correlated samples each, of six features."""
    groups = np.repeat(np.arange(count), rng.integers(1, 5, count))
    y = (groups < positives).astype(int)
    noise = 0.7 * rng.normal(size=(count, 6))[groups] + 0.7 * rng.normal(size=(len(groups), 6))
    return noise + y[:, None] * separation / 6**0.5, y, groups


def simulate(fits, count, positives, separation, studies, seed=0):
    """Each study's 5-fold predictions, and what each refitted model scores on new patients."""
    rng, names, found = np.random.default_rng([seed, count, positives]), np.array(["a", "b"]), []
    new_X, new_y, _ = patients(rng, 6000, 6000 * positives // count, separation)
    for study in range(studies):
        X, y, groups = patients(rng, count, positives, separation)
        fold_of, tables, truths = assign_folds(y, groups, 5, study), [], {}
        shared = {"group": groups, "label": names[y], "repeat": 0, "fold": fold_of}
        for model, fit in fits.items():
            p = np.empty((len(y), 2))
            for test in fold_of == np.arange(5)[:, None]:
                p[test] = fit(X[~test], y[~test])(X[test])
            own = {"predicted": names[p.argmax(axis=1)], "p_a": p[:, 0], "p_b": p[:, 1]}
            tables.append(pd.DataFrame(shared | own | {"model": model}))
            scorer = Scorer(new_y, fit(X, y)(new_X), 1, headlines_only=True)
            scores = scorer(np.ones((1, len(new_y))))
            truths[model] = {key: scores[key][0] for key in HEADLINE}
        found.append((pd.concat(tables, ignore_index=True), truths))
    return found


def coverage(studies):
    """The share of intervals that hold the truth, by model and metric."""
    covered = []
    for seed, (table, truths) in enumerate(studies):
        scores = score_models(table, ["a", "b"], "b", seed, True, headlines_only=True)[0]
        covered.append(
            [[_holds(scores[m][key], own[key]) for key in HEADLINE] for m, own in truths.items()]
        )
    return pd.DataFrame(np.mean(covered, axis=0), list(truths), HEADLINE)


def paired_coverage(studies):
    """The same for the difference between two models' AUCs."""
    covered = []
    for seed, (table, truths) in enumerate(studies):
        draws = resample_metrics(table, ["a", "b"], "b", seed, True, headlines_only=True)
        (pair,) = compare_models(table, draws, "b", None, cross_validated=True)["pairs"]
        truth = truths[pair["first"]]["auc"] - truths[pair["second"]]["auc"]
        covered.append(_holds(pair["auc"], truth))
    return np.mean(covered)


def _holds(estimate, truth):
    return np.nan if estimate["low"] is None else estimate["low"] <= truth <= estimate["high"]
