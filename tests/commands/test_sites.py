import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from small import quick
from studies import site

from mammojax import evaluate, predict, run
from mammojax.errors import InputError
from mammojax.models.recalibration import Recalibration


@pytest.fixture
def config():
    return quick("classical", only=["logistic_regression"])


@pytest.fixture
def model(config, no_report, tmp_path):
    run(config, site(0), tmp_path / "run")
    return tmp_path / "run/models/logistic_regression"


def test_repeated_data_is_pooled_and_each_site_is_held_out(save, cli, tmp_path):
    data = [f"--data={save(site(seed, count=30), f'{seed}.csv')}" for seed in range(3)]
    words = "--config=classical", "--only=naive_bayes", "--config.protocol=sites"
    assert cli(*words, *data, f"--workdir={tmp_path / 'run'}")[0] == 0
    table = pd.read_csv(tmp_path / "run/predictions.csv")
    assert table["id"].str[0].astype(int).tolist() == table["fold"].tolist()
    assert (len(table), table["patient"].nunique()) == (180, 90)


@pytest.mark.usefixtures("no_report")
def test_other_sites_are_another_run(config, tmp_path):
    config.protocol, config.data.site, table = "sites", "hospital", site(0, count=60)
    run(config, table.assign(hospital=np.repeat(["x", "y"], 60)), tmp_path)
    with pytest.raises(InputError, match="the data differs"):
        run(config, table.assign(hospital=np.repeat(["x", "y"], [40, 80])), tmp_path)


def test_recalibration_is_platt_scaling():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=80)
    y = (rng.random(80) < expit(2 * logits - 1)).astype(int)
    found = Recalibration.fit(expit(np.outer(logits, [-1, 1])), y)
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((1 - y).sum() + 2))
    reference = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.tile(logits, 2)[:, None], np.repeat([1, 0], 80), np.append(targets, 1 - targets)
    )
    expected = reference.coef_.item(), reference.intercept_.item()
    assert (found.slope, found.intercepts[1]) == pytest.approx(expected, abs=1e-4)


def test_recalibration_undoes_a_known_distortion_of_three_classes():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = Recalibration.fit(softmax(2 * (logits - [0, 1, -1]), axis=1), y)
    assert [found.slope, *found.intercepts] == pytest.approx([0.5, 0, 1, -1], abs=0.06)


def test_a_new_site_gets_its_sensitivity_back(model, save, cli, tmp_path):
    data = save(site(1, shift=-1, count=900))
    frozen = evaluate(model, data, tmp_path / "frozen").metrics["models"][model.name]
    words = f"--model={model}", f"--data={data}", f"--workdir={tmp_path / 'new'}"
    status, printed = cli("evaluate", *words, "--recalibrate=0.4")
    metrics = json.loads((tmp_path / "new/metrics.json").read_text())
    scores, facts = metrics["models"][model.name], metrics["external"]["recalibration"]
    assert (status, facts["groups"], metrics["data"]["groups"]) == (0, 360, 540)
    assert "720 samples in 360 groups, which are not scored" in printed
    assert frozen["screening_sensitivity"]["value"] < 0.7
    assert scores["screening_sensitivity"]["value"] == pytest.approx(0.95, abs=0.04)
    assert scores["log_loss"]["value"] < 0.7 * frozen["log_loss"]["value"]

    table = pd.read_csv(tmp_path / "new/predictions.csv")
    before = logit(predict(model, data)["p_malignant"][table["id"] - 1])
    expected = expit(facts["slope"] * before + facts["intercepts"]["malignant"])
    np.testing.assert_allclose(table["p_malignant"], expected, atol=1e-6)
    assert "holds a different run" in cli("evaluate", *words, "--recalibrate=0.5")[1]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (1, "between 0 and 1"),
        ("half", "COLUMN=VALUE"),
        (0.02, "1 group.s. with malignant"),
        ("year=2019", "its columns are"),
        ("diagnosis=benign", "0 group.s. with malignant"),
    ],
)
def test_a_part_that_cannot_recalibrate_is_refused(part, message, model, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate(model, site(1), tmp_path / "new", recalibrate=part)
