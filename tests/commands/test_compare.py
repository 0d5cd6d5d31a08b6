import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score, roc_curve

from mammojax import run
from mammojax.commands.compare import compare
from mammojax.config import base_config
from mammojax.errors import InputError

OTHER = {"benign": "malignant", "malignant": "benign"}
GRADES = np.array(["2", "3", "4a", "4b", "4c", "5"])


def linear(**data):
    config = base_config()
    config.data.update(data)
    config.models.linear = {"estimator": "LogisticRegression", "scale": True}
    return config


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A synthetic table with a reader's grades, and a run that did not see them."""
    root, rng = tmp_path_factory.mktemp("compare"), np.random.default_rng(0)
    is_sick = rng.random(200) < 0.4
    rank = np.digitize(rng.normal(1.5 * is_sick), [-0.5, 0.2, 0.8, 1.4, 2])
    table = pd.DataFrame(
        {
            "id": [f"scans/case{own:03d}.png" for own in range(200)],
            "patient_id": [f"P{own // 2}" for own in range(200)],
            "size": rng.normal(is_sick).round(4),
            "birads": GRADES[rank],
            "grade": rank,
            "unsure": np.where(
                np.arange(200) < 20, "0", np.where(np.arange(200) < 25, "", GRADES[rank])
            ),
            "label": np.where(is_sick, "malignant", "benign"),
        }
    )
    table.to_csv(root / "table.csv", index=False)
    results = run(linear(features=("size",)), root / "table.csv", root / "run")
    p = results.predictions.set_index("id")["p_malignant"][table["id"]].to_numpy()
    logit = rng.normal(2 * is_sick - 1).round(3)
    return root, table.assign(
        sick=is_sick, rank=rank, p=p, logit=logit, outside=expit(logit).round(4)
    )


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr("mammojax.commands.compare.write_results", lambda *args: None)
    monkeypatch.setattr("mammojax.evaluation.intervals.RESAMPLES", 20)


def auc_of(results, name):
    return results.metrics["models"][name]["auc"]["value"]


def test_a_reading_gives_an_auc_and_cuts_and_no_probabilities(study, tmp_path):
    root, table = study
    results = compare([root / "run"], ["BIRADS"], tmp_path)
    metrics, sick = json.loads((tmp_path / "metrics.json").read_text()), table["sick"]
    scores = metrics["models"]["BIRADS"]
    assert scores["auc"]["value"] == pytest.approx(roc_auc_score(sick, table["rank"]))
    assert scores["sensitivity"]["value"] == pytest.approx((table["rank"][sick] >= 2).mean())
    assert all(scores[key]["value"] is None for key in ("log_loss", "brier", "calibration_slope"))
    own = json.loads((root / "run/metrics.json").read_text())["models"]["linear"]
    assert metrics["models"]["linear"]["auc"]["value"] == own["auc"]["value"]
    written = pd.read_csv(tmp_path / "predictions.csv").query("model == 'BIRADS'")
    assert written["p_malignant"].isna().all() and written["score"].notna().all()

    cuts = metrics["readers"]["BIRADS"]["cuts"]
    assert [cut["at_least"] for cut in cuts] == list(GRADES[1:])
    false_rate, true_rate, _ = roc_curve(sick, table["p"], drop_intermediate=False)
    for rank, cut in enumerate(cuts, start=1):
        sensitivity, specificity = (
            (table["rank"][sick] >= rank).mean(),
            (table["rank"][~sick] < rank).mean(),
        )
        matched = 1 - false_rate[true_rate >= sensitivity - 1e-12].min()
        found = [cut["sensitivity"], cut["specificity"], *cut["models"]["linear"].values()]
        assert [own["value"] for own in found] == pytest.approx(
            [sensitivity, specificity, matched, matched - specificity]
        )
        assert all(own["low"] <= own["value"] <= own["high"] for own in found)
    assert "as a feature" not in str(results.metrics["compared"]["notes"])
    assert "From 4a up" in (tmp_path / "report.html").read_text()


def test_category_0_is_ranked_and_left_out_and_unread_samples_are_named(study, tmp_path, quickly):
    root, table = study
    results = compare([root / "run"], ["unsure"], tmp_path)
    read, graded = table[table["unsure"] != ""], table[25:]
    ranks = read["rank"].where(read["unsure"] != "0", -1)
    assert auc_of(results, "unsure") == pytest.approx(roc_auc_score(read["sick"], ranks))
    assert auc_of(results, "linear") == pytest.approx(roc_auc_score(read["sick"], read["p"]))
    without = results.metrics["readers"]["unsure"]["without_0"]["models"]["unsure"]["auc"]
    assert without["value"] == pytest.approx(roc_auc_score(graded["sick"], graded["rank"]))
    recalled = (read["unsure"] == "0") | (read["rank"] >= 2)
    recall = results.metrics["readers"]["unsure"]["recall"]
    assert recall["specificity"]["value"] == pytest.approx(1 - recalled[~read["sick"]].mean())
    (lacking,) = results.metrics["compared"]["lacking_ids"].values()
    assert sorted(lacking) == table["id"][20:25].tolist()
    assert lacking[0] in results.metrics["compared"]["notes"][0]


FILES = {
    "classes": lambda t: {"id": t["id"], "p_benign": 1 - t["outside"], "p_malignant": t["outside"]},
    "other class": lambda t: {
        "ID": t["id"],
        "P(Benign)": 1 - t["outside"],
        "label": t["label"].str.upper(),
    },
    "paths": lambda t: {
        "file": "C:\\data\\" + t["id"].str.replace("/", "\\"),
        "prob": t["outside"],
        "pred": 1 * t["sick"],
    },
    "stems": lambda t: {
        "image": t["id"].str[6:-4],
        "y_true": 1 * t["sick"],
        "y_score": t["outside"],
    },
    "logits": lambda t: {"id": t["id"], "logit": t["logit"]},
    "percent": lambda t: {"id": t["id"], "malignant": (100 * t["outside"]).map("{:.2f}%".format)},
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "saving", [{"index": True}, {"sep": ";", "decimal": ",", "encoding": "utf-16"}]
)
def test_outside_predictions_as_users_save_them(study, save, tmp_path, quickly, kind, saving):
    root, table = study
    path = save(pd.DataFrame(FILES[kind](table))[::-1], "torch.csv", **saving)
    results = compare([root / "run", path], workdir=tmp_path / "out")
    assert auc_of(results, "torch") == pytest.approx(
        roc_auc_score(table["sick"], table["logit"]), abs=1e-3
    )
    assert results.metrics["data"]["samples"] == 200
    assert (results.metrics["models"]["torch"]["log_loss"]["value"] is None) == (kind == "logits")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda t: t.assign(label=t["label"].mask(t.index == 7, t["label"].map(OTHER))),
            "1 label.*case007",
        ),
        (
            lambda t: t.assign(label=1 * (t["label"] == "benign")).rename(
                columns={"p_malignant": "p"}
            ),
            "200 label",
        ),
        (lambda t: t.assign(id=t["id"].mask(t.index == 7, "other.png")), "case007.*other.png"),
        (
            lambda t: t.assign(id=t["id"].mask(t.index == 7, t["id"][8])).drop(columns="label"),
            "repeats.*case008",
        ),
        (lambda t: t.assign(id="x" + t["id"].str[10:]), "no column holds the run's sample ids"),
        (lambda t: t.assign(p_malignant=t["p_malignant"].mask(t.index == 7, 1.5)), "line 9.*1.5"),
        (lambda t: t.rename(columns={"p_malignant": "p_0"}).assign(p_1=0.5), "Name it p_malignant"),
    ],
)
def test_mismatches_are_named(study, save, tmp_path, change, words):
    root, table = study
    path = save(change(table[["id", "label"]].assign(p_malignant=table["outside"])), "torch.csv")
    with pytest.raises(InputError, match=f"torch.csv.*{words}"):
        compare([root / "run", path], workdir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_two_runs_keep_their_figures_and_a_reading_among_the_features_is_flagged(
    study, tmp_path, quickly
):
    root, _ = study
    other = run(linear(features=("size", "grade")), root / "table.csv", tmp_path / "both")
    results = compare([root / "run", tmp_path / "both"], workdir=tmp_path / "runs")
    assert list(results.metrics["models"]) == ["run-linear", "both-linear"]
    assert auc_of(results, "both-linear") == auc_of(other, "linear")
    assert results.metrics["comparisons"]["pairs"][0]["corrected_t_p"] is not None
    results = compare([root / "run", tmp_path / "both"], ["grade"], tmp_path / "reader")
    assert "both-linear had grade as a feature" in results.metrics["compared"]["notes"][0]
    assert "run-linear" not in results.metrics["compared"]["notes"][0]
    with pytest.raises(InputError, match="different run"):
        compare([root / "run"], workdir=root / "run")


def clustered_delong_p(truth, first, second, clusters):
    """Obuchowski 1997, from the matrix of all pairs of a positive and a negative sample."""
    wins = [np.heaviside(own[truth, None] - own[~truth], 0.5) for own in (first, second)]
    gap, (m, n) = wins[0] - wins[1], wins[0].shape
    sums = pd.DataFrame(
        {
            "x": pd.Series(gap.mean(axis=1) - gap.mean()).groupby(clusters[truth]).sum(),
            "y": pd.Series(gap.mean(axis=0) - gap.mean()).groupby(clusters[~truth]).sum(),
        }
    )
    i10, i01, i = sums["x"].count(), sums["y"].count(), len(sums)
    s10 = i10 / ((i10 - 1) * m) * (sums["x"] ** 2).sum()
    s01 = i01 / ((i01 - 1) * n) * (sums["y"] ** 2).sum()
    s11 = i / (i - 1) * (sums["x"] * sums["y"]).sum()
    return 2 * stats.norm.sf(abs(gap.mean()) / np.sqrt(s10 / m + s01 / n + 2 * s11 / (m * n)))


def test_cbis_ddsms_assessment_agrees_with_scikit_learn_and_clustered_delong(real_data, tmp_path):
    path = real_data / "cbis-ddsm/mass_case_description_train_set.csv"
    table = pd.read_csv(path)
    trained = run(linear(ignore=("assessment",)), path, tmp_path / "run").predictions
    p = trained.set_index(trained["id"].astype(int)).sort_index()["p_malignant"].to_numpy()
    results = compare([tmp_path / "run"], ["assessment"], tmp_path / "out")
    truth, readings = (table["pathology"] == "MALIGNANT").to_numpy(), table["assessment"].to_numpy()
    assert auc_of(results, "assessment") == pytest.approx(roc_auc_score(truth, readings), abs=1e-12)
    (pair,) = results.metrics["comparisons"]["pairs"]
    expected = clustered_delong_p(truth, p, readings, table["patient_id"].to_numpy())
    assert pair["delong_p"] == pytest.approx(expected, rel=1e-9)
