import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pictures import augmented, texture, write
from sklearn.metrics import roc_auc_score
from small import quick

from mammojax import evaluate, predict, run
from mammojax.commands.applying import apply
from mammojax.commands.predict import read_samples
from mammojax.data import DataOptions, load_dataset
from mammojax.errors import InputError
from mammojax.models.class_matching import match_classes
from mammojax.models.fingerprints import find_copies, fingerprints
from mammojax.models.saving import load_model

THREE = ["benign", "malignant", "normal"]


def measurements(seed, classes, count=120):
    rng = np.random.default_rng(seed)
    labels = np.array(classes)[np.arange(count) // 2 % len(classes)]
    grade = pd.Series(labels).str.lower().map({"benign": 1, "malignant": 2, "cancer": 2}).fillna(0)
    values = (rng.normal(size=(count, 4)) + grade.to_numpy()[:, None]).round(4)
    return pd.DataFrame(values, columns=list("abcd")).assign(
        patient=np.arange(count) // 2, label=labels
    )


def trained(table, folder, positive=None):
    table.to_csv(folder / "train.csv", index=False)
    config = quick("classical", only=["naive_bayes"])
    config.data.positive = positive
    run(config, folder / "train.csv", folder / "run")
    return folder / "run/models/naive_bayes"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(measurements(0, THREE), tmp_path_factory.mktemp("model"))


def test_a_set_that_lacks_a_class_is_scored_without_the_training_rows(model, save, tmp_path, cli):
    table = measurements(1, ["Malignant", "BENIGN"])
    table.loc[[0, 1, 2], list("abcd")] = (
        measurements(0, THREE).loc[[5, 6, 7], list("abcd")].to_numpy()
    )
    data, workdir = save(table.iloc[:, ::-1], "other.csv"), tmp_path / "out"
    status, printed = cli("evaluate", f"--model={model}", f"--data={data}", f"--workdir={workdir}")
    assert status == 0
    assert "3 that duplicate the model's training data and 1 in the same group" in printed
    metrics = json.loads((workdir / "metrics.json").read_text())
    assert metrics["protocol"] == "external"
    assert metrics["data"]["classes"] == {"benign": 58, "malignant": 58, "normal": 0}
    assert metrics["external"]["left_out_ids"]["duplicates_of_training"] == ["1", "2", "3"]

    expected, truth = predict(model, data)[4:], table["label"].str.lower()[4:]
    scores = {key: own["value"] for key, own in metrics["models"]["naive_bayes"].items()}
    assert scores["auc"] == pytest.approx(
        roc_auc_score(truth == "malignant", expected["p_malignant"])
    )
    assert scores["accuracy"] == pytest.approx((expected["predicted"] == truth).mean())
    assert scores["screening_sensitivity"] == pytest.approx(
        expected["flagged"][truth == "malignant"].mean()
    )
    assert "No sample was normal" in (workdir / "report.html").read_text()


def test_coarser_classes_merge_the_models_probabilities(model, save, tmp_path):
    data = save(measurements(2, ["normal", "abnormal"]))
    results, own = evaluate(model, data, tmp_path / "out"), predict(model, data)
    np.testing.assert_allclose(results.predictions["p_abnormal"], 1 - own["p_normal"])
    assert results.metrics["data"]["positive"] == "abnormal"
    assert "flagged" not in results.predictions


def test_a_set_of_one_class_has_a_sensitivity_and_no_auc(model, save, tmp_path):
    scores = evaluate(model, save(measurements(3, ["cancer"])), tmp_path / "out").metrics["models"]
    assert scores["naive_bayes"]["sensitivity"]["value"] > 0.5
    assert scores["naive_bayes"]["auc"]["value"] is None


def test_unusable_data_and_workdirs_are_refused(model, scans, save, tmp_path):
    with pytest.raises(InputError, match="120 of its 120 samples duplicate"):
        evaluate(model, model.parents[2] / "train.csv", tmp_path / "out")
    with pytest.raises(InputError, match="cannot take images"):
        evaluate(model, scans, tmp_path / "out")
    with pytest.raises(InputError, match="holds a different run"):
        evaluate(model, save(measurements(1, THREE)), model.parents[1])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("ours", "theirs", "scored_as"),
    [
        (["abnormal", "normal"], THREE, ["abnormal", "abnormal", "normal"]),
        (["cancer", "non-cancer"], THREE, ["non-cancer", "cancer", "non-cancer"]),
        (["benign", "malignant"], THREE, ["benign", "malignant", None]),
        (["Type A", "Type B"], ["type_b"], ["Type B"]),
        (THREE, ["0", "1"], "cannot be matched"),
        (["abnormal", "normal"], ["cancer", "non-cancer"], "cannot be matched"),
        (["benign", "malignant"], ["abnormal", "normal"], "cannot test"),
    ],
)
def test_classes_are_matched_by_name(ours, theirs, scored_as):
    if isinstance(scored_as, str):
        with pytest.raises(InputError, match=scored_as):
            match_classes(ours, theirs, "data")
    else:
        assert [*map(match_classes(ours, theirs, "data")[1].get, theirs)] == scored_as


def test_rounded_training_rows_are_left_out(model, save, tmp_path):
    table = pd.concat([measurements(0, THREE)[:40].round(2), measurements(1, THREE)[40:]])
    left_out = evaluate(model, save(table), tmp_path / "out").metrics["external"]["left_out"]
    assert left_out["duplicates_of_training"] == 40


def test_changed_copies_of_training_images_are_left_out(tmp_path):
    def picture(seed):
        return np.kron(texture(seed, 64, 80), np.ones((2, 2), np.uint8))

    for seed in range(12):
        write(tmp_path / f"train/{THREE[seed % 2]}/{seed}.png", picture(seed))
        write(tmp_path / f"other/{THREE[seed % 3]}/new{seed}.png", picture(100 + seed))
    run(quick("classical", only=["naive_bayes"]), tmp_path / "train", tmp_path / "run")
    shutil.rmtree(tmp_path / "train")
    write(tmp_path / "other/benign/same.png", picture(0))
    write(tmp_path / "other/benign/mirrored.jpg", picture(2)[:, ::-1], quality=70)
    write(tmp_path / "other/malignant/turned.png", augmented(picture(1), np.random.default_rng(0)))
    results = evaluate(tmp_path / "run/models/naive_bayes", tmp_path / "other", tmp_path / "out")
    left_out = results.metrics["external"]["left_out_ids"]
    assert left_out["duplicates_of_training"] == [
        "benign/mirrored.jpg",
        "benign/same.png",
        "malignant/turned.png",
    ]
    assert len(left_out["class_unknown_to_model"]) == 4
    assert len(results.predictions) == 8


def test_no_film_of_mias_passes_for_a_copy_of_another(mias):
    films = load_dataset(mias)
    rows = np.arange(len(films))
    assert not find_copies(fingerprints(films, rows[::2]), films.rows(rows[1::2])).found.any()


def test_breastmnist_is_found_to_be_made_of_busi(real_data):
    busi = load_dataset(real_data / "busi")
    kept = fingerprints(busi, np.arange(len(busi)))
    assert find_copies(kept, load_dataset(real_data / "breastmnist")).found.all()


def coded(seed, column, sick, healthy, count=120):
    table = measurements(seed, ["normal", "malignant"], count)
    is_sick = table.pop("label") == "malignant"
    return table.assign(**{column: np.where(is_sick, sick, healthy)})


@pytest.fixture(scope="module")
def zero_is_sick(tmp_path_factory):
    return trained(coded(0, "target", 0, 1), tmp_path_factory.mktemp("coded"), positive="0")


@pytest.mark.parametrize(
    ("column", "sick", "healthy", "positive"),
    [
        ("is_malignant", 1, 0, None),
        ("cancer", "yes", "no", None),
        ("diagnosis", "M", "B", None),
        ("target", 1, 0, "1"),
        ("target", 4, 2, "4"),
        ("target", 0, 1, "0"),
    ],
)
def test_codes_are_matched_by_which_is_the_disease(
    column, sick, healthy, positive, zero_is_sick, save, tmp_path
):
    table = coded(1, column, sick, healthy)
    data = save(table)
    results = evaluate(zero_is_sick, data, tmp_path / "out", DataOptions(positive=positive))
    expected = roc_auc_score(table[column] == sick, predict(zero_is_sick, data)["p_0"])
    assert results.metrics["models"]["naive_bayes"]["auc"]["value"] == pytest.approx(expected)
    assert expected > 0.95 and not results.metrics["external"]["codes_assumed"]


def test_codes_that_nothing_explains_are_never_scored_in_silence(zero_is_sick, save, tmp_path, cli):
    def evaluated(table, workdir):
        words = (
            f"--model={zero_is_sick}",
            f"--data={save(table)}",
            f"--workdir={tmp_path / workdir}",
        )
        return cli("evaluate", *words)

    status, printed = evaluated(coded(1, "target", 1, 0), "reversed")
    assert status == 1 and "seem reversed" in printed and "data.positive" in printed
    assert not (tmp_path / "reversed").exists()
    # Two patients of each class are too few to show a reversal.
    for name, table in ("same", coded(1, "target", 0, 1)), ("few", coded(1, "target", 1, 0, 8)):
        status, printed = evaluated(table, name)
        assert status == 0 and "with 0 as the disease" in printed


def test_a_code_for_the_disease_is_not_matched_to_a_benign_positive_class():
    found = match_classes(["benign", "malignant"], ["0", "1"], "data", "benign", "1")
    assert found.theirs == {"0": "benign", "1": "malignant"}


def test_rows_with_gaps_are_counted_and_those_with_little_else_are_never_cleared(save, tmp_path):
    def with_words(seed):
        table = measurements(seed, ["normal", "malignant"])
        return table.assign(shape=np.random.default_rng(seed).choice(["oval", "round"], 120))

    model, table = trained(with_words(0), tmp_path), with_words(1)
    table.loc[0, ["a", "b", "c", "d", "shape"]] = np.nan
    table.loc[1, ["a", "b", "c", "d"]] = np.nan
    table.loc[4, "a"], table.loc[5, "shape"] = np.nan, "lobulated"
    data = save(table)
    results = evaluate(model, data, tmp_path / "out")
    for found in predict(model, data), results.predictions:
        assert found["imputed"].tolist() == [5, 4, 0, 0, 1, 1] + [0] * 114
        assert found["unfamiliar"][[0, 1, 4]].tolist() == [True, True, False]
        assert found["flagged"][[0, 1, 4, 5]].tolist() == [True, True, False, False]
    assert results.metrics["external"]["imputed"] == {"a": 3, "b": 2, "c": 2, "d": 2, "shape": 2}
    saved = load_model(model)
    cells, rows, *_ = apply(saved, read_samples(saved, data)[1]).notes()
    assert cells.startswith("11 cell(s) in 4 row(s)") and rows.startswith("2 row(s) have too few")
    assert rows in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("names", "listed", "merged"),
    [
        (THREE, "benign,malignant", ["benign", "malignant"]),
        (THREE, ["normal", "benign"], ["benign", "normal"]),
        (["3", "4c", "1"], "4a,4b,4c,5", ["malignant"]),
    ],
)
def test_listed_positives_merge_the_classes_of_the_model_too(
    model, tmp_path, names, listed, merged
):
    table = measurements(1, THREE).replace({"label": dict(zip(THREE, names, strict=True))})
    results = evaluate(model, table, tmp_path, DataOptions(positive=listed))
    scores = predict(model, table)[[f"p_{name}" for name in merged]].sum(axis=1)
    expected = roc_auc_score(measurements(1, THREE)["label"].isin(merged), scores)
    assert results.metrics["models"]["naive_bayes"]["auc"]["value"] == pytest.approx(expected)
    assert results.metrics["data"]["positive"] == "positive"
