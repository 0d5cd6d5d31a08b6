"""Intervals hold the truth as often as they claim, and would not without any one correction."""

import functools

import numpy as np
import pandas as pd
import pytest
from simulation import coverage, forest, nearest_mean, paired_coverage, simulate
from sklearn.naive_bayes import GaussianNB
from small import quick

from mammojax import evaluate, run
from mammojax.evaluation import comparisons, intervals, score_models
from mammojax.evaluation.breakdowns import score_subgroups
from mammojax.report.studies import study_of
from mammojax.report.terminal import print_run

PAIR = {"mean": nearest_mean, "bayes": lambda X, y: GaussianNB().fit(X, y).predict_proba}
# Models, patients, the positive ones among them, distance between the classes, and studies.
SETTINGS = {
    "weak signal": ({"mean": nearest_mean}, 120, 48, 0.6, 200),
    "three positives": ({"mean": nearest_mean, "forest": forest(5)}, 100, 3, 0, 40),
    "three negatives": ({"mean": nearest_mean}, 100, 97, 1.5, 40),
    "strong signal": ({"mean": nearest_mean}, 40, 12, 4.5, 40),
    "pair": (PAIR, 100, 30, 1.5, 100),
    "small pair": (PAIR, 60, 10, 2.5, 100),
}
MEASURES = {
    "auc": lambda studies: coverage(studies)["auc"].min(),
    "sensitivity": lambda studies: coverage(studies)["sensitivity"].min(),
    "headlines": lambda studies: coverage(studies).to_numpy().mean(),
    "difference": paired_coverage,
}


@functools.cache
def studies(setting):
    return simulate(*SETTINGS[setting])


@pytest.mark.parametrize(
    ("setting", "measure", "least", "module", "correction", "off"),
    [
        ("weak signal", "headlines", 0.94, intervals, "REFITTING", 1),
        ("weak signal", "auc", 0.94, intervals, "_AT_CHANCE", 0),
        ("three positives", "auc", 0.9, intervals, "_PRIOR_GROUPS", 0),
        ("three negatives", "auc", 0.9, intervals, "_PRIOR_GROUPS", 0),
        ("strong signal", "sensitivity", 0.9, intervals, "betaincinv", lambda *_: np.nan),
        ("pair", "difference", 0.925, comparisons, "_PAIRED_REFITTING", 1),
        ("small pair", "difference", 0.95, comparisons, "_for_few_groups", lambda _: 1),
    ],
)
def test_coverage_needs_each_correction(
    setting, measure, least, module, correction, off, monkeypatch
):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    assert MEASURES[measure](studies(setting)) >= least
    monkeypatch.setattr(module, correction, off)
    assert MEASURES[measure](studies(setting)) < least


def test_an_ordinary_auc_is_about_as_sure_as_hanley_and_mcneil_say():
    sick = np.arange(600) < 200
    p = 1 / (1 + np.exp(-np.random.default_rng(0).normal(1.5 * sick)))
    names = np.where(sick, "a", "b")
    table = pd.DataFrame({"group": range(600), "label": names, "predicted": names, "p_a": p})
    table = table.assign(p_b=1 - p, model="m", repeat=0)
    scores = score_models(table, ["a", "b"], "a", cross_validated=True)[0]["m"]
    area, low, high = scores["auc"].values()
    pairs = 199 * (area / (2 - area) - area**2) + 399 * (2 * area**2 / (1 + area) - area**2)
    error = np.sqrt((area * (1 - area) + pairs) / (200 * 400))
    assert 0.9 < (high - low) / (2 * 1.96 * error) < 1.2
    assert scores["macro_auc"] == scores["auc"]


def clinic(sick, seed=0):
    """30 patients with three rows each."""
    patient = np.arange(90) // 3
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(90, 3)), columns=list("abc"))
    return table.assign(patient=patient, label=np.where(patient < sick, "malignant", "benign"))


def test_too_few_groups_get_no_interval_and_a_reason(save, tmp_path, capsys):
    def assert_said(results, words):
        print_run(results.metrics, results.workdir)
        assert words in capsys.readouterr().out
        assert words in (results.workdir / "report.html").read_text()

    results = run(
        quick("classical", only=["naive_bayes", "svm"]), save(clinic(9)), tmp_path / "run"
    )
    assert_said(
        results, "cannot be compared: one class has only 9 group(s), and an interval needs 10"
    )
    (pair,) = results.metrics["comparisons"]["pairs"]
    assert pair["auc"]["low"] is None and pair["delong_p"] is None
    assert results.metrics["models"]["svm"]["auc"]["low"] < 0.5

    for sick in (1, 29):
        data = save(clinic(sick, seed=1), f"{sick}.csv")
        results = evaluate(tmp_path / "run/models/svm", data, tmp_path / str(sick))
        assert_said(results, "The AUC has no interval: one class has only 1 group(s)")
        for part in results.metrics, results.metrics["per_patient"]:
            auc = part["models"]["svm"]["auc"]
            assert auc["value"] is not None and auc["low"] is None and "only 1" in auc["note"]


def test_a_subgroup_with_one_positive_group_gets_no_interval(save, tmp_path, no_report):
    results = run(quick("classical", only=["naive_bayes"]), save(clinic(9)), tmp_path / "run")
    table, classes = results.predictions, ["benign", "malignant"]
    table["site"] = np.where(table["patient"].between(8, 20), "small", "large")

    def score(rows, classes):
        return score_models(rows, classes, "malignant")[0]

    subgroups = score_subgroups(table, ["site"], classes, "malignant", score)
    lows = {
        name: own["models"]["naive_bayes"]["auc"]["low"] for name, own in subgroups["site"].items()
    }
    assert lows["small"] is None and lows["large"] is not None
    said = " ".join(study_of(results.metrics | {"subgroups": subgroups}).answer())
    assert "In 1 subgroup(s) the AUC has no interval" in said
