import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from mammojax.evaluation.bands import in_bands
from mammojax.evaluation.calibration import score_calibration
from mammojax.evaluation.curves import reliability, roc_band


def study(seed, size=400, copies=1):
    """Log-odds whose true slope is 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 2, size)
    truth = rng.random(size) < expit(0.5 * x - 0.4)
    table = pd.DataFrame({"x": x, "p_a": expit(x), "truth": truth, "group": range(size)})
    return pd.concat([table.assign(label=np.where(truth, "a", "b"))] * copies)


def test_calibration_slope_and_intercept_are_logistic_regressions():
    rows = study(0)
    found = score_calibration(rows, "a")
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(rows[["x"]], rows["truth"])
    shift = optimize.brentq(lambda a: expit(rows["x"] + a).mean() - rows["truth"].mean(), -5, 5)
    assert found["calibration_slope"]["value"] == pytest.approx(fit.coef_[0, 0], abs=1e-5)
    assert found["calibration_intercept"]["value"] == pytest.approx(shift, abs=1e-5)


def test_the_slopes_interval_holds_the_truth_though_samples_are_copied():
    slopes = [
        score_calibration(study(seed, 150, 3), "a")["calibration_slope"] for seed in range(200)
    ]
    assert 0.91 < np.mean([own["low"] < 0.5 < own["high"] for own in slopes]) < 0.99


def test_classes_that_do_not_overlap_have_no_slope():
    rows = study(0)
    rows["label"] = np.where(rows["x"] > 0, "a", "b")
    assert score_calibration(rows, "a")["calibration_slope"]["value"] is None


@pytest.mark.parametrize("copies", [1, 4])
def test_the_calibration_curves_intervals_are_exact_binomial_ones_by_group(copies):
    truth, p, groups = study(1, 200, copies)[["truth", "p_a", "group"]].T.to_numpy()
    truth, p = truth.astype(bool), p.astype(float)
    found = reliability(truth, p, groups, by_quantile=True)
    np.testing.assert_allclose(found[1::-1], calibration_curve(truth, p, strategy="quantile"))
    for _, share, low, high in zip(*found, strict=True):
        assert (low, high) == pytest.approx(stats.binomtest(round(40 * share), 40).proportion_ci())


@pytest.mark.parametrize("digits", [1, 9])
def test_the_roc_band_matches_a_plain_bootstrap(digits):
    rows, rng = study(2), np.random.default_rng(0)
    truth, p = rows["truth"].to_numpy(), rows["p_a"].round(digits).to_numpy()
    band = roc_band(truth, p, np.arange(400))

    def height(picks):
        return np.interp(band.x + 1e-12, *roc_curve(truth[picks], p[picks])[:2])

    np.testing.assert_allclose(band.y, height(np.arange(400)), atol=1e-8)
    expected = np.percentile(
        [height(rng.integers(400, size=400)) for _ in range(500)], [2.5, 97.5], axis=0
    )
    assert np.abs([band.low, band.high] - expected).mean() < 0.01


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (np.arange(40.0, 80), "under 50"),
        (np.linspace(0.001, 0.009, 50), "under 0.002"),
        (np.linspace(-300, 300, 50), "under -200"),
        (np.append(np.zeros(500), np.arange(1.0, 9)), "under 2"),
        (np.array([1.0, 2, 2, 4]), "1"),
    ],
)
def test_numbers_fall_into_a_few_ordered_bands(values, first):
    bands = in_bands(np.append(values, np.nan))
    assert (bands[0], bands[-1]) == (first, "")
    assert 3 <= len(bands.categories) - 1 <= 6
    assert (np.diff(bands.codes) >= 0).all()
