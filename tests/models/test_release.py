"""What users stored with the release keeps opening. See references/make_release.py."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from references.make_release import ARCHIVE, RUNS

from mammojax import predict
from mammojax.commands import run as experiment
from mammojax.data import load_dataset
from mammojax.files import cache_dir, is_our_output
from mammojax.models.entries import ESTIMATORS
from mammojax.models.saving import load_model, load_training

MODELS = [
    (run, "grouped" if run == "leakage" else name)
    for run, (_, models, _) in RUNS.items()
    for name in models
    if (run, name) != ("unfinished", "naive_bayes")
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(ARCHIVE, folder, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def commands(unpacked, monkeypatch):
    """Works in the archive's folder, and gives the words of the command behind each output."""
    monkeypatch.chdir(unpacked)
    return {
        name: line.split() for name, line in json.loads(Path("commands.json").read_text()).items()
    }


def tolerance(name):
    """The swarm behind the regions compares floats, so another JAX's rounding can move a border."""
    return 0.01 if name == "regions" else 1e-4


@pytest.mark.usefixtures("commands")
@pytest.mark.parametrize(("run", "name"), MODELS)
def test_a_saved_model_predicts_the_same(run, name):
    model = f"runs/{run}/models/{name}"
    wanted = pd.read_csv(f"predicted/{run}-{name}.csv", dtype={"id": str})
    found = predict(model, f"data/{RUNS[run][0]}").astype({"id": str})
    pd.testing.assert_frame_equal(
        found[list(wanted)], wanted, check_dtype=False, atol=tolerance(name)
    )
    assert len(load_training(model)["hashes"])


@pytest.mark.usefixtures("commands")
@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", ["1.6.1", "1.10.0"])
def test_format_2_from_another_scikit_learn_predicts_the_same(version, tmp_path):
    archive = ARCHIVE.with_name(f"format2-sklearn-{version}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    models = list(tmp_path.glob("*/models/*/"))
    assert len(models) == 21
    for model in models:
        wanted = pd.read_csv(f"{model}.csv")["p_malignant"]
        found = predict(model, f"data/{RUNS[model.parts[-3]][0]}")["p_malignant"]
        np.testing.assert_allclose(found, wanted, atol=tolerance(model.name), err_msg=str(model))


@pytest.mark.usefixtures("commands")
def test_the_archive_has_every_class_that_a_config_can_name():
    pipelines = [load_model(f"runs/{run}/models/{name}").pipeline for run, name in MODELS]
    saved = {type(part).__name__ for own in pipelines for part in own.get_params().values()}
    assert saved >= ESTIMATORS.keys() - {"FlaxClassifier", "LesionClassifier"}  # Both are newer.


@pytest.mark.usefixtures("commands")
def test_exported_features_keep_their_ids_and_groups():
    features, audited = load_dataset("data/features.npz"), pd.read_csv("runs/audit/samples.csv")
    assert features.inputs.values.shape == (48, 512)
    assert features.ids.tolist() == audited["id"].tolist()
    assert features.groups.tolist() == audited["group"].tolist()


@pytest.mark.usefixtures("commands")
def test_outputs_are_told_from_inputs():
    outputs = [*Path("runs").iterdir(), *Path("predicted").iterdir(), Path("runs/table/models/kan")]
    assert all(map(is_our_output, [*outputs, cache_dir()]))
    inputs = [path for folder in ("data", "configs") for path in Path(folder).rglob("*")]
    assert list(filter(is_our_output, inputs)) == [Path("data/features.npz")]


@pytest.mark.usefixtures("commands")
@pytest.mark.parametrize("run", ["paper", "audit"])
def test_data_inside_a_workdir_is_still_data(run, tmp_path):
    folder = shutil.copytree(f"runs/{run}", tmp_path / run)
    theirs = {shutil.copytree("data/images/benign", folder / "benign")}
    theirs.add(shutil.copy("data/table.csv", folder / "labels.csv"))
    assert not is_our_output(folder)
    assert {path for path in folder.iterdir() if not is_our_output(path)} == theirs


@pytest.fixture
def again(commands, cli, tmp_path):
    """Runs a workdir's command again, on a copy of it in `tmp_path`."""

    def call(run, *words):
        if not (tmp_path / run).exists():
            shutil.copytree(f"runs/{run}", tmp_path / run)
        return cli(*commands[run], f"--workdir={tmp_path / run}", *words)

    return call


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def assert_same_predictions(found, wanted):
    wanted = pd.read_csv(Path(wanted, "predictions.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(found / "predictions.csv")[list(wanted)], wanted)


@pytest.mark.parametrize("run", [*sorted(RUNS.keys() - {"unfinished"}), "evaluate"])
def test_a_finished_workdir_gives_its_result_untrained(run, again, tmp_path, monkeypatch):
    monkeypatch.setattr("mammojax.runs.fitting.fit_by_group", None)
    monkeypatch.setattr("mammojax.evaluation.intervals.RESAMPLES", 20)
    monkeypatch.setattr("mammojax.report.figures.run_figures", lambda *_: {"leakage": ""})
    status, printed = again(run)
    assert status == 0, printed
    assert ("Another version of the code" in printed) == (run != "evaluate")
    assert "cannot be read" not in (tmp_path / run / "report.html").read_text()
    assert_same_predictions(tmp_path / run, f"runs/{run}")
    kept = contents(tmp_path / run) | contents(tmp_path / run / "earlier/format-1")
    assert contents(f"runs/{run}").items() <= kept.items()
    shutil.rmtree(tmp_path / run)


def test_a_half_trained_model_starts_again_and_a_finished_one_stays(again, tmp_path):
    status, printed = again("unfinished")
    assert status == 0, printed
    assert [printed.count(f"{name}: split") for name in ("logistic", "naive_bayes")] == [0, 3]
    assert "another version of the code began this model" in printed
    folder = tmp_path / "unfinished"
    old = contents("runs/unfinished/folds/naive_bayes")
    assert contents(folder / "earlier/format-1/folds/naive_bayes") == old
    printed = again("unfinished")[1]
    assert ": split" not in printed
    for text in (printed, (folder / "report.html").read_text()):
        assert "trained logistic; this one scored" in text


def test_the_default_workdir_is_found_under_its_old_name(commands, cli, tmp_path, monkeypatch):
    name = json.loads(Path("runs/paper/config.json").read_text())["run"]
    shutil.copytree("runs/paper", tmp_path / "runs" / name)
    for folder in ("configs", "data"):
        (tmp_path / folder).symlink_to(Path(folder).absolute())
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        status, printed = cli(*commands["paper"][:-1])
        assert (status, ": split" in printed) == (0, False)
    assert [path.name for path in Path("runs").iterdir()] == [name]


def test_a_workdir_with_other_groups_is_left_whole(again, tmp_path, monkeypatch):
    def coarser(*arguments, **options):
        dataset = load_dataset(*arguments, **options)
        return replace(dataset, groups=dataset.groups // 2)

    monkeypatch.setattr(experiment, "load_dataset", coarser)
    status, printed = again("table")
    assert status == 1
    assert "found 60 groups in 117 samples (by patient_id), where this one finds 30" in printed
    assert contents(tmp_path / "table") == contents("runs/table")


def test_changed_weights_are_seen_in_the_models_copy(again, tmp_path):
    copy = shutil.copytree("runs/backbones", tmp_path / "backbones") / "models/frozen"
    tensors = safetensors.numpy.load_file(copy / "resnet18.safetensors")
    tensors["conv1.weight"] = np.negative(tensors["conv1.weight"])
    safetensors.numpy.save_file(tensors, copy / "resnet18.safetensors")
    assert "the weights differ" in again("backbones")[1]


@pytest.mark.parametrize(
    ("command", "output"), [("predict", "runs/predictions.csv"), ("export", "data/features.npz")]
)
def test_an_earlier_output_is_still_replaced(command, output, commands, cli, tmp_path):
    shutil.copytree("runs/predictions-explained", tmp_path / "predictions-explained")
    out = shutil.copy(output, tmp_path)
    status, printed = cli(*commands[command], f"--out={out}")
    assert status == 0, printed
