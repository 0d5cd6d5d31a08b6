import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from mammojax.evaluation import compare_models, resample_metrics
from mammojax.evaluation.comparisons import corrected_t_p, holm, simultaneous_intervals

RNG = np.random.default_rng(0)
SICK = RNG.random(240) < 0.4
SCORES = {"good": RNG.normal(1.5 * SICK), "fair": RNG.normal(1.0 * SICK)}


def compare(scores, sick=SICK, groups=None, folds=5):
    groups = np.arange(len(sick)) if groups is None else groups
    parts = []
    for model, score in scores.items():
        p = stats.norm.cdf(score - 0.6)
        columns = {"group": groups, "repeat": 0, "fold": groups % folds, "model": model}
        columns |= {"label": np.where(sick, "a", "b"), "predicted": np.where(p > 0.5, "a", "b")}
        parts.append(pd.DataFrame(columns | {"p_a": p, "p_b": 1 - p}))
    table = pd.concat(parts, ignore_index=True)
    return compare_models(table, resample_metrics(table, ["a", "b"], "a"), "a", 1 / (folds - 1))


def test_delong_matches_its_definition_on_single_samples():
    wins = [np.heaviside(s.round(1)[SICK, None] - s.round(1)[~SICK], 0.5) for s in SCORES.values()]
    gap = wins[0] - wins[1]
    variance = sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1))
    (pair,) = compare({name: s.round(1) for name, s in SCORES.items()})["pairs"]
    assert pair["delong_p"] == pytest.approx(2 * stats.norm.sf(abs(gap.mean()) / variance**0.5))
    assert pair["auc"]["value"] == pytest.approx(gap.mean())


def test_clustered_delong_and_the_interval_agree_with_a_jackknife_over_groups():
    groups = np.arange(240) // 4
    scores = {name: s + 2 * RNG.normal(size=60)[groups] for name, s in SCORES.items()}

    def gap(rows):
        return np.subtract(*(roc_auc_score(SICK[rows], s[rows]) for s in scores.values()))

    error = np.std([gap(groups != group) for group in range(60)]) * 59**0.5
    (pair,) = compare(scores, groups=groups)["pairs"]
    assert abs(pair["auc"]["value"]) / stats.norm.isf(pair["delong_p"] / 2) == pytest.approx(
        error, rel=0.05
    )
    assert pair["auc"]["high"] - pair["auc"]["value"] == pytest.approx(1.96 * error, rel=0.1)


def test_copies_within_a_group_add_no_evidence():
    (once,) = compare(SCORES)["pairs"]
    copies = {name: np.tile(s, 5) for name, s in SCORES.items()}
    (copied,) = compare(copies, np.tile(SICK, 5), np.tile(np.arange(240), 5))["pairs"]
    assert copied["delong_p"] == pytest.approx(once["delong_p"])


def test_wilcoxon_needs_six_folds():
    few = compare(SCORES)
    assert few["pairs"][0]["wilcoxon_p"] is None
    assert "cannot reach p < 0.05 with 5" in few["notes"][0]
    many = compare({"good": 9.0 * SICK, "fair": SCORES["fair"]}, folds=6)
    assert (many["pairs"][0]["wilcoxon_p"], many["notes"]) == (pytest.approx(2 / 2**6), [])


def test_twins_do_not_differ():
    (pair,) = compare({"a": SCORES["good"], "b": SCORES["good"]}, folds=6)["pairs"]
    assert (pair["delong_p"], pair["corrected_t_p"], pair["wilcoxon_p"]) == (1, 1, 1)
    assert pair["accuracy"] == {"value": 0, "low": 0, "high": 0}


def test_corrected_t_shrinks_the_paired_t():
    differences = RNG.normal(0.02, 0.03, 15)
    plain = stats.ttest_1samp(differences, 0)
    assert corrected_t_p(differences, 0) == pytest.approx(plain.pvalue)
    expected = 2 * stats.t.sf(abs(plain.statistic) / (1 + 15 / 4) ** 0.5, 14)
    assert corrected_t_p(differences, 1 / 4) == pytest.approx(expected)


def test_holm():
    adjusted = holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, np.nan, 0.06, 0.06, 0.02])


def test_simultaneous_intervals_match_sidak_for_independent_rows():
    draws = np.column_stack([np.zeros(10), RNG.normal(size=(10, 20_000))])
    expected = stats.norm.isf((1 - 0.95**0.1) / 2)
    np.testing.assert_allclose(simultaneous_intervals(draws)[:, 2], expected, rtol=0.03)


# DeLong, DeLong and Clarke-Pearson (1988): 43 women with ovarian cancer and all three tests.
ALBUMIN = """
    30 32 39 28 32 9 25 16 38 37 32 38 41 36 43 36 23 42 40 35 38 30 45 37 31 41 43 43 32 26
    33 17 37 33 42 35 29 21 28 40 33 37 36"""
PROTEIN = """
    58 63 68 48 58 40 57 56 57 67 54 66 66 57 70 67 44 76 66 58 68 47 74 74 66 82 70 65 51 47
    68 40 61 63 77 62 57 48 62 70 57 69 66"""
KREBS_GOPLERUD = """
    10 5 3 6 3 5 8 5 5 6 4 6 5 5 4 4 6 4 6 6 7 8 5 5 6 6 5 4 5 6
    6 7 5 7 6 5 9 7 8 7 6 5 5"""
BENEFITED = "0110100111111110100110111111110011110101111"


@pytest.mark.parametrize(
    ("marker", "gap", "p"),
    [(ALBUMIN, 0.0108, 0.9102), (PROTEIN, -0.0780, 0.4561)],
    ids=["albumin", "protein"],
)
def test_delong_matches_the_published_example(marker, gap, p):
    """As worked in the SAS/STAT guide to PROC LOGISTIC, "Comparing ROC Curves"."""
    scores = {
        "marker": np.array(marker.split(), float) / 100,
        "score": -np.array(KREBS_GOPLERUD.split(), float) / 10,
    }
    (pair,) = compare(scores, np.array(list(BENEFITED)) == "1")["pairs"]
    assert (pair["auc"]["value"], pair["delong_p"]) == pytest.approx((gap, p), abs=5e-5)
