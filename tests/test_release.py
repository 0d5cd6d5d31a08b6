"""What users stored with the release keeps opening. See references/make_release.py."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from references.make_release import ARCHIVE, RUNS

from mammojax import predict
from mammojax.data import load_dataset
from mammojax.estimators.building import ESTIMATORS
from mammojax.estimators.saving import load_model, load_training
from mammojax.files import cache_dir, is_our_output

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


@pytest.mark.usefixtures("commands")
@pytest.mark.parametrize(("run", "name"), MODELS)
def test_a_saved_model_predicts_the_same(run, name):
    model = f"runs/{run}/models/{name}"
    wanted = pd.read_csv(f"predicted/{run}-{name}.csv", dtype={"id": str})
    found = predict(model, f"data/{RUNS[run][0]}").astype({"id": str})
    pd.testing.assert_frame_equal(found[list(wanted)], wanted, check_dtype=False, atol=1e-4)
    assert len(load_training(model)["hashes"])


@pytest.mark.usefixtures("commands")
def test_the_archive_has_every_class_that_a_config_can_name():
    pipelines = [load_model(f"runs/{run}/models/{name}").pipeline for run, name in MODELS]
    saved = {type(part).__name__ for own in pipelines for part in own.get_params().values()}
    assert saved >= ESTIMATORS.keys()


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
