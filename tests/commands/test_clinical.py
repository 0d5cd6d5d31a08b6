import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from small import quick
from studies import linear_config, write_study

from mammojax import evaluate, predict, run
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.networks.backbones import weights
from mammojax.runs import fitting
from mammojax.selection.thresholds import Scores

ARMS = ["clinical_only", "linear_image_only", "linear"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    write_study(root / "data")
    write_study(root / "new", 18, seed=1)
    return root, run(linear_config(features=("age",)), root / "data", root / "run")


def test_three_paired_models_of_which_the_combined_one_is_best(study):
    _, results = study
    folds = results.predictions.pivot(index="id", columns="model", values="fold")
    assert folds.nunique(axis=1).eq(1).all()
    auc = results.to_frame()["auc"]
    assert list(auc.index) == ARMS
    assert auc["linear"] > max(auc["clinical_only"], auc["linear_image_only"]) + 0.02
    assert results.metrics["clinical"]["columns"] == ["age"]


@pytest.mark.usefixtures("no_report")
def test_the_image_only_model_is_that_of_a_run_without_the_columns(study, tmp_path):
    root, results = study
    alone = run(linear_config(), root / "data", tmp_path).predictions
    paired = results.predictions.query("model == 'linear_image_only'")
    assert paired["p_malignant"].tolist() == alone["p_malignant"].tolist()


def test_the_saved_stack_is_a_logistic_regression_on_out_of_fold_logits(study, tmp_path):
    root, results = study
    scores = results.predictions.pivot(index=["id", "label"], columns="model", values="p_malignant")
    # Both classes' logits are inputs, which halves the penalty.
    reference = LogisticRegression(C=2, tol=1e-8).fit(
        logit(scores[ARMS[:2]].to_numpy()), scores.index.get_level_values("label")
    )
    models, new = root / "run/models", root / "new"
    by_image = predict(models / "linear_image_only", new).set_index("id")["p_malignant"]
    by_age = predict(models / "clinical_only", new / "table.csv").set_index("id")["p_malignant"]
    found = predict(shutil.copytree(models / "linear", tmp_path / "moved"), new).set_index("id")
    members = np.column_stack([by_age[found.index], by_image[found.index]])
    expected = reference.predict_proba(logit(members))[:, 1]
    np.testing.assert_allclose(found["p_malignant"], expected, atol=2e-3)


@pytest.mark.usefixtures("no_report")
def test_the_saved_stack_asks_for_its_columns_and_imputes_their_gaps(study, tmp_path):
    root, _ = study
    model, new = root / "run/models/linear", shutil.copytree(root / "new", tmp_path / "new")
    scored = evaluate(model, new, tmp_path / "scores").predictions
    np.testing.assert_allclose(scored["p_malignant"], predict(model, new)["p_malignant"])
    with pytest.raises(InputError, match="nothing is left to score"):
        evaluate(model, root / "data", tmp_path / "own")

    table = pd.read_csv(new / "table.csv")
    table.assign(age=table["age"].mask(table.index < 4)).to_csv(new / "table.csv", index=False)
    found = predict(model, new)
    assert set(found["id"][found["imputed"] == 1]) == set(table["file"][:4])
    table.drop(columns="age").to_csv(new / "table.csv", index=False)
    for command in (predict, evaluate):
        with pytest.raises(InputError, match=r"missing column\(s\) age"):
            command(model, new)
    (new / "table.csv").unlink()
    with pytest.raises(InputError, match=r"missing column\(s\) age"):
        predict(model, new)


@pytest.mark.usefixtures("no_report")
def test_a_damaged_stack_is_rebuilt_without_fitting_an_image_model(study, tmp_path, monkeypatch):
    root, results = study
    workdir = shutil.copytree(root / "run", tmp_path / "run")
    shutil.rmtree(workdir / "models/linear/members/images")
    (workdir / "folds/linear/0-1.npz").unlink()
    fit, widths = fitting.fit_by_group, set()
    monkeypatch.setattr(
        fitting, "fit_by_group", lambda *args: widths.add(args[1].shape[1]) or fit(*args)
    )
    again = run(linear_config(features=("age",)), root / "data", workdir)
    assert widths == {4}
    pd.testing.assert_frame_equal(again.predictions, results.predictions)
    assert len(predict(workdir / "models/linear", root / "new")) == 72


@pytest.mark.parametrize(("count", "source"), [(60, "held out"), (6, "cross-fitted")])
def test_held_out_scores_spare_the_inner_folds_if_there_are_enough(count, source, monkeypatch):
    rows = np.arange(200)
    y, X = rows % 2, np.random.default_rng(0).normal(size=(200, 2))
    held_out = Scores(rows[:count], np.full((count, 2), 0.5), "held out")
    monkeypatch.setattr(fitting, "held_out_scores", lambda _: held_out)
    fitter = fitting.Fitter(y, rows, np.full(200, None), 1, 0.9, 0)
    estimator = fitting.Pipeline([("classify", LogisticRegression())])
    split = fitting.Split(0, 0, rows[20:], rows[:20])
    _, result = fitter.score_split(estimator, X, split, to_stack=np.inf)
    assert result.threshold_source == source
    assert sorted(result.inner_rows) == list(rows[20:][: count if count == 60 else None])


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(("name", "protocol"), [("best", "grouped"), ("cnn", "paper")])
def test_models_of_whole_images_stack_with_a_category_on_three_classes(
    name, protocol, seeded_weights, tmp_path, monkeypatch
):
    monkeypatch.setattr(weights, "_download", seeded_weights)
    config = quick(name, protocol)
    config.data.features = ("lesion_type",)
    results = run(config, "phantom", tmp_path)
    sources = {own["source"] for own in results.metrics["screening"][f"{name}_image_only"]["folds"]}
    assert sources == {"held out" if name == "best" else "cross-fitted"}
    # The type of lesion tells only the normal images from the others.
    for table in (
        results.predictions.query("model == @name"),
        predict(tmp_path / "models" / name, "phantom").assign(label=load_dataset("phantom").labels),
    ):
        assert roc_auc_score(table["label"] == "normal", table["p_normal"]) > 0.95


def test_a_prediction_for_each_breast_is_the_middle_of_its_views(study, tmp_path, cli):
    root, _ = study
    model, new, out = root / "run/models/linear", root / "new", tmp_path / "out.csv"
    views = predict(model, new, per="image")
    known = pd.read_csv(new / "table.csv").set_index("file").loc[views["id"]]
    sides = known["patient_id"] + known["laterality"]
    assert pd.factorize(sides)[0].tolist() == pd.factorize(views["breast"])[0].tolist()

    assert (
        cli("predict", f"--model={model}", f"--data={new}", f"--out={out}", "--per=breast")[0] == 0
    )
    breasts = pd.read_csv(out).set_index("id").sort_index()
    expected = expit(logit(views["p_malignant"]).groupby(views["breast"]).mean())
    np.testing.assert_allclose(breasts["p_malignant"], expected, atol=1e-4)
    assert breasts["samples"].tolist() == [2] * 36
    assert "P0" not in out.read_text() and ".png" not in out.read_text()
    assert predict(model, new, per="patient")["samples"].tolist() == [4] * 18


def test_the_clinical_model_takes_the_folder_and_leaves_out_the_same_duplicates(study, tmp_path):
    root, _ = study
    new = shutil.copytree(root / "new", tmp_path / "new")
    shutil.copy(next((root / "data").glob("*.png")), next(new.glob("*.png")))
    ids = [
        evaluate(root / "run/models" / name, new, tmp_path / name).predictions["id"].tolist()
        for name in ("clinical_only", "linear")
    ]
    assert ids[0] == ids[1] and len(ids[0]) == 68
    found = [predict(root / "run/models/clinical_only", own) for own in (new, new / "table.csv")]
    pd.testing.assert_frame_equal(*(own.set_index("id").sort_index() for own in found))


def test_a_level_that_the_data_lacks_is_refused(study, scans):
    with pytest.raises(InputError, match="nothing tells each sample's breast"):
        predict(study[0] / "run/models/linear_image_only", scans, per="breast")


def test_a_stack_is_explained_by_its_image_model(study, tmp_path, cli):
    root, out = study[0], tmp_path / "out.csv"
    words = f"--model={root}/run/models/linear", f"--data={root}/new", f"--out={out}", "--explain"
    assert "Explanations of the image model" in cli("predict", *words)[1]
    assert pd.read_csv(tmp_path / "out-explained/similar.csv")["id"].nunique() == 72
