import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from mammojax.evaluation.levels import combine_probabilities

NOISE = {
    "uniform": lambda rng, n: rng.random(n),
    "rare disease": lambda rng, n: expit(rng.normal(-4, 1.5, n)),
    "a forest's votes": lambda rng, n: rng.binomial(100, rng.beta(0.7, 30, n)) / 100,
    "five neighbours": lambda rng, n: rng.binomial(5, 0.2, n) / 5,
}


def both(p):
    return np.column_stack([1 - np.array(p), p])


@pytest.mark.parametrize("noise", NOISE)
def test_a_count_of_views_predicts_nothing(noise):
    rng, sick = np.random.default_rng(0), np.arange(6000) % 2 == 0
    breasts = np.repeat(
        np.arange(6000), np.where(sick, *rng.integers([[3], [1]], [[9], [3]], (2, 6000)))
    )
    p = NOISE[noise](rng, len(breasts))
    _, combined = combine_probabilities(both(p), {"breast": breasts}, "breast")
    assert roc_auc_score(sick, combined[:, 1]) == pytest.approx(0.5, abs=0.025)
    assert roc_auc_score(sick, pd.Series(p).groupby(breasts).max()) > 0.7


def test_a_breast_counts_once_in_its_exam_and_a_lone_view_stands():
    hierarchy = {
        "breast": np.array([7, 7, 2, 7, 5]),
        "exam": None,
        "patient": np.array([1, 1, 1, 1, 0]),
    }
    views = both([0.8, 0.7, 0.2, 1.0, 0.0])
    rows, breasts = combine_probabilities(views, hierarchy, "breast")
    assert rows.tolist() == [0, 2, 4]
    np.testing.assert_allclose(breasts, both([0.8, 0.2, 0.0]), atol=1e-12)
    rows, patients = combine_probabilities(views, hierarchy, "patient")
    assert rows.tolist() == [0, 4]
    np.testing.assert_allclose(patients, both([0.5, 0.0]), atol=1e-12)


def test_views_that_contradict_each_other_give_even_odds():
    _, combined = combine_probabilities(np.eye(3), {"breast": np.zeros(3, int)}, "breast")
    np.testing.assert_allclose(combined, 1 / 3)


def test_the_tiniest_probabilities_keep_their_order():
    p = 10.0 ** -np.array([200, 190, 90, 80, 40, 30])
    _, combined = combine_probabilities(both(p), {"exam": np.array([0, 0, 1, 1, 2, 3])}, "exam")
    assert (np.diff(combined[:, 1]) > 0).all()
