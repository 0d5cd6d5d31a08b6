import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from small import quick

from mammojax import run
from mammojax.commands.predict import predict
from mammojax.config import load_config, override
from mammojax.errors import InputError
from mammojax.files import atomic
from mammojax.runs import experiment, fitting

MAIN = Path(__file__).parents[2] / "main.py"
QUICK = ("--config=kan", "--config.models.kan.epochs=2", "--config.folds=2")


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    """The README's command, in a process of its own: its workdir and what it printed."""
    folder = tmp_path_factory.mktemp("main")
    command = [sys.executable, MAIN, "--config=configs/kan.py"]
    environment = os.environ | {"MAMMOJAX_CACHE": str(folder / "cache")}
    printed = subprocess.check_output(command, cwd=folder, text=True, env=environment)
    (workdir,) = (folder / "runs").iterdir()
    return workdir, printed


@pytest.fixture
def wdbc():
    return load_breast_cancer(as_frame=True).data


def test_main_job_reaches_its_figures(main_job):
    workdir, printed = main_job
    metrics = json.loads((workdir / "metrics.json").read_text())
    scores = metrics["models"]["kan"]
    assert scores["accuracy"]["value"] >= 0.97
    assert scores["auc"]["value"] >= 0.993
    assert scores["log_loss"]["value"] <= 0.10
    assert all(s["low"] <= s["value"] <= s["high"] for s in scores.values())
    assert metrics["baseline"]["accuracy"]["value"] == pytest.approx(357 / 569)
    assert metrics["costs"]["kan"]["parameters"] == (30 * 16 + 16) * 10 + 1
    assert f"{scores['auc']['value']:.3f}" in printed


def test_outputs_follow_from_the_predictions(main_job):
    workdir, _ = main_job
    table = pd.read_csv(workdir / "predictions.csv")
    assert (
        list(table)
        == "id group patient repeat fold model label predicted p_benign p_malignant flagged".split()
    )
    assert sorted(table["id"]) == list(range(1, 570))
    auc = roc_auc_score(table["label"] == "malignant", table["p_malignant"])
    metrics = json.loads((workdir / "metrics.json").read_text())
    assert metrics["models"]["kan"]["auc"]["value"] == pytest.approx(auc)
    page = (workdir / "report.html").read_text()
    assert f"{auc:.3f}" in page
    assert "<svg" in page
    for count in pd.crosstab(table["label"], table["predicted"]).to_numpy().ravel():
        assert f">{count}</text>" in (workdir / "figures/confusion-kan.svg").read_text()
    flagged = table["flagged"].groupby(table["label"]).mean()
    scores = metrics["models"]["kan"]
    assert scores["screening_sensitivity"]["value"] == pytest.approx(flagged["malignant"])
    assert scores["screening_specificity"]["value"] == pytest.approx(1 - flagged["benign"])
    assert flagged["malignant"] == pytest.approx(0.95, abs=0.03)
    assert pd.read_csv(workdir / "model_table.csv")["auc_low"].item() == pytest.approx(
        scores["auc"]["low"]
    )


def test_compilations_are_kept_for_the_next_run(main_job):
    assert list((main_job[0].parents[1] / "cache/compiled").glob("jit__steps*"))


@pytest.mark.usefixtures("no_report")
def test_shuffled_labels_score_at_chance(wdbc, save, tmp_path):
    labels = np.random.default_rng(0).permutation(["malignant"] * 212 + ["benign"] * 357)
    results = run("kan", save(wdbc.assign(label=labels)), tmp_path / "run")
    assert results.metrics["models"]["kan"]["auc"]["value"] == pytest.approx(0.5, abs=0.07)


def test_predict_matches_columns_by_name(main_job, wdbc, save, tmp_path, cli):
    model = shutil.copytree(main_job[0] / "models/kan", tmp_path / "moved")
    expected = predict(model, "wdbc")
    assert ((expected["predicted"] == "benign") == load_breast_cancer().target).mean() > 0.97
    shuffled = wdbc.iloc[:, ::-1].rename(columns=str.upper).assign(note="x", ID=wdbc.index + 9000)
    arguments = ("predict", f"--model={model}", f"--out={tmp_path / 'out.csv'}")
    assert cli(*arguments, f"--data={save(shuffled, sep=';', decimal=',')}")[0] == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["id", "predicted", "p_benign", "p_malignant", "flagged", "unfamiliar"]
    assert found["id"][0] == 9000
    np.testing.assert_allclose(found["p_malignant"], expected["p_malignant"])
    assert cli(*arguments, f"--data={save(shuffled[:1])}")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv")["p_benign"].item() == pytest.approx(
        found["p_benign"][0]
    )


def test_predict_names_missing_columns_and_spares_other_files(main_job, wdbc, save, cli):
    table = save(wdbc.drop(columns="mean area"))
    with pytest.raises(InputError, match=r"missing column\(s\) area_mean\.$"):
        predict(main_job[0] / "models/kan", table)
    before = table.read_bytes()
    status, _ = cli("predict", f"--model={main_job[0]}/models/kan", "--data=wdbc", f"--out={table}")
    assert (status, table.read_bytes()) == (1, before)


@pytest.mark.usefixtures("no_report")
def test_a_stopped_run_goes_on_and_only_adds_models(patients, save, tmp_path, monkeypatch):
    config, data = load_config("kan"), save(patients)
    config.sensitivity = None
    config.models.other = config.models.kan.to_dict() | {"epochs": 2}
    unbroken = run(config, data, tmp_path / "unbroken")
    fit, calls = fitting.fit_by_group, []

    def stopping(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(fitting, "fit_by_group", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(config, data, tmp_path / "run")
    assert list(run(config, data, tmp_path / "run", only=["kan"]).metrics["models"]) == ["kan"]
    for _ in range(2):
        resumed = run(config, data, tmp_path / "run")
    assert len(calls) == 2 * 6 + 1
    pd.testing.assert_frame_equal(resumed.predictions, unbroken.predictions)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("protocol", "lost"), [("grouped", ()), ("grouped", (1,)), ("grouped", (1, 3)), ("paper", ())]
)
def test_a_workdir_keeps_its_folds_when_they_would_be_assigned_otherwise(
    protocol, lost, patients, tmp_path, monkeypatch
):
    config = quick("classical", protocol, ["naive_bayes", "knn"])
    config.folds, config.repeats, workdir = 4, 2, tmp_path / "run"
    before = run(config, patients, workdir, only=["naive_bayes"]).predictions
    for fold in lost:
        (workdir / f"folds/naive_bayes/1-{fold}.npz").unlink()
    files = {path: path.stat().st_mtime_ns for path in workdir.glob("folds/*/*.npz")}
    split = experiment.protocol_splits
    monkeypatch.setattr(
        experiment, "protocol_splits", lambda *args, **keys: split(*args, **keys | {"seed": 9})
    )
    after = run(config, patients, workdir).predictions
    assert {path: path.stat().st_mtime_ns for path in files} == files
    assert (
        after.groupby(["repeat", "id"])["fold"].agg(["size", "nunique"]).eq([2, 1]).all(axis=None)
    )
    assert after.groupby(["repeat", "group"])["fold"].nunique().eq(1).all()
    resumed = after.query("model == 'naive_bayes'").reset_index(drop=True)
    assert len(resumed) == len(before)
    assert resumed.equals(before) == (len(lost) < 2)
    assert not run(config, patients, tmp_path / "new").predictions["id"].equals(after["id"])


def test_a_workdir_is_never_overwritten(patients, save, tmp_path, cli):
    workdir, data = tmp_path / "run", save(patients)
    arguments = (*QUICK, f"--workdir={workdir}", f"--data={data}")
    assert cli(*arguments)[0] == 0
    files = {path: path.read_bytes() for path in workdir.rglob("*.*")}
    with filelock.FileLock(workdir / ".lock"):
        assert "another run is working" in cli(*arguments)[1]
    assert "the config differs" in cli(*arguments, "--config.seed=1")[1]
    save(patients[1:])
    assert "the data differs" in cli(*arguments)[1]
    assert {path: path.read_bytes() for path in workdir.rglob("*.*")} == files

    mine = save("mine", "report.html")
    assert "already holds report.html" in cli(*QUICK, f"--workdir={tmp_path}")[1]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("data.ignore", "size (mm), date", ("size (mm)", "date")),
        ("data.ignore", "size (mm)", ("size (mm)",)),
        ("data.positive", "1", "1"),
        ("data.crops", "true", True),
        ("models.kan.hidden", "(32, 8)", (32, 8)),
        ("models.kan.hidden", "()", ()),
        ("models.kan.batch_size", "None", None),
    ],
)
def test_overrides(key, text, value):
    config = load_config("kan")
    override(config, key, text)
    assert config[key] == value


def test_a_star_overrides_every_model():
    config = load_config("classical")
    override(config, "models.*.image_size", "20")
    assert {entry.image_size for entry in config.models.values()} == {20}


def test_a_failed_write_leaves_the_old_file(save):
    path = save("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_paper_protocol_reports_the_overlap(patients, save, tmp_path, cli):
    _, printed = cli(
        *QUICK, "--config.protocol=paper", f"--data={save(patients)}", f"--workdir={tmp_path}"
    )
    tested = pd.read_csv(tmp_path / "predictions.csv")["id"] - 1
    shared = patients.patient_id[tested].isin(patients.patient_id.drop(tested)).sum()
    assert f"{shared} of {len(tested)} test samples have their group in training" in printed


def test_users_text_stays_text_and_patient_ids_stay_out(patients, save, tmp_path, cli):
    names = {"benign": "=1+1", "malignant": "<b>$x^$[/b]"}
    data = save(patients.replace({"diagnosis": names}))
    workdir = tmp_path / "run"
    status, _ = cli(
        *QUICK, f"--data={data}", f"--workdir={workdir}", "--config.data.positive", "=1+1"
    )
    assert status == 0
    assert set(pd.read_csv(workdir / "predictions.csv")["label"]) == {"'=1+1", names["malignant"]}
    assert "<b>$" not in (workdir / "report.html").read_text()
    assert not any(b"P001" in path.read_bytes() for path in workdir.rglob("*.*"))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--data=nowhere.csv", "nowhere.csv: no such file"),
        ("--config=kam", "kam: no such config"),
        ("--only=kam", "No model is named kam"),
        ("--config.epochs=3", "Did you mean models.kan.epochs"),
        ("--config.folds=two", "folds must be of type int"),
        ("--config.folds=1", "folds is 1"),
        ("--config.sensitivity=95", "sensitivity is 95"),
        ("--config.protocol=random", "choose from grouped, paper"),
        ("--config.data.positive=sick", "the classes are benign, malignant"),
        ("--config.models.kan.epochs=0", "'epochs' parameter"),
        ("--config.models.kan.hidden=4,0", "hidden must hold positive"),
        ("--config.models.kan.learning_rate=1e30", "Training diverged"),
    ],
)
@pytest.mark.usefixtures("no_report")
def test_bad_arguments_get_a_short_message(argument, message, cli, tmp_path):
    status, printed = cli(*QUICK, f"--workdir={tmp_path}", argument)
    assert status == 1
    assert message in printed
    assert cli(*QUICK, f"--workdir={tmp_path}")[0] == 0
