import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from small import cases, quick

from mammojax import run
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.models import saving
from mammojax.networks.backbones import weights

PREDICT_ALL = """
import json, sys
from mammojax import predict
for model, data in json.load(sys.stdin):
    predict(model, data).to_csv(model + ".csv", index=False)
"""


@pytest.mark.usefixtures("no_report")
def test_every_method_predicts_the_same_after_a_move_in_a_new_process(
    patients, scans, save, seeded_weights, tmp_path, monkeypatch
):
    monkeypatch.setattr(weights, "_download", seeded_weights)
    patients.loc[::9, "size"] = np.nan
    sources, jobs, expected = {"table": save(patients), "images": scans}, [], []
    # Under the paper protocol, the saved model is the one that was scored.
    for name, kind, models in cases():
        tested = run(quick(name, "paper", models), sources[kind], tmp_path / "run").predictions
        for model, rows in tested.groupby("model"):
            moved = shutil.move(tmp_path / "run/models" / model, tmp_path / f"{len(jobs)}-{model}")
            jobs.append((str(moved), str(sources[kind])))
            expected.append(rows)
        shutil.rmtree(tmp_path / "run")

    # With no cache and no hub, a model has nothing but its own folder.
    bare = {
        "MAMMOJAX_CACHE": str(tmp_path / "cache"),
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [sys.executable, "-c", PREDICT_ALL]
    subprocess.run(command, input=json.dumps(jobs), text=True, env=os.environ | bare, check=True)
    for (model, _), rows in zip(jobs, expected, strict=True):
        found = pd.read_csv(f"{model}.csv", dtype={"id": str}).set_index("id").loc[rows["id"]]
        np.testing.assert_allclose(
            found["p_malignant"], rows["p_malignant"], atol=1e-5, err_msg=model
        )
        threshold = saving.load_model(model).screening.threshold
        clear = np.abs(rows["p_malignant"].to_numpy() - threshold) > 1e-5
        assert found["flagged"][clear].tolist() == rows["flagged"][clear].tolist()


@pytest.fixture(scope="module")
def saved(scans, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("saved")
    run(quick("classical", only=["logistic_regression"]), scans, workdir)
    return workdir / "models/logistic_regression"


@pytest.fixture
def model(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def edit(model, **changes):
    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | changes))


def test_a_model_keeps_no_image_and_no_id(saved, scans):
    content = b"".join(path.read_bytes() for path in saved.iterdir())
    assert not any(name.encode() in content for name in load_dataset(scans).ids)
    arrays = saving.load_training(saved)
    assert all(values.dtype.kind in "iuf" for values in arrays.values())
    assert arrays["embeddings"].shape == (48, 128)  # Of 1,024 pixels each.
    assert set(np.unique(arrays["sketches"])) <= {-1, 0, 1}


@pytest.mark.parametrize(
    "name", ["model.json", "estimator.skops", "familiarity.npz", "training.npz"]
)
@pytest.mark.parametrize("damage", ["cut", "emptied", "lost"])
def test_damage_to_any_file_gets_a_short_message(name, damage, model, scans, tmp_path, cli):
    content = (model / name).read_bytes()
    (model / name).write_bytes(content[: len(content) // 2 * (damage == "cut")])
    if damage == "lost":
        (model / name).unlink()
    status, printed = cli(
        "predict", f"--model={model}", f"--data={scans}", f"--out={tmp_path}/p.csv"
    )
    assert status == 1
    assert printed.startswith(
        (f"Error: {model}: the model is damaged", f"Error: {model}: not a saved")
    )
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "format 99.*Upgrade"),
        ({"format": "one"}, "damaged"),
        ({"classes": ["benign"]}, "other classes"),
        ({"inputs": []}, "damaged"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(changes, message, model):
    edit(model, **changes)
    with pytest.raises(InputError, match=message):
        saving.load_model(model)


class Marks:
    """Leaves a file if it is ever loaded."""

    def __init__(self, path):
        self.path = str(path)

    def __setstate__(self, state):
        os.mkdir(state["path"])  # noqa: PTH102


def test_loading_runs_no_code_from_outside_the_list(model, tmp_path):
    edit(model, sha256={})
    original = (model / "estimator.skops").read_bytes()
    skops.io.dump([Marks(tmp_path / "ran")], model / "estimator.skops")
    with pytest.raises(InputError, match="Untrusted"):
        saving.load_model(model)
    (model / "estimator.skops").write_bytes(original)
    np.savez(model / "familiarity.npz", mean=np.array([Marks(tmp_path / "ran")]))
    with pytest.raises(InputError, match="allow_pickle"):
        saving.load_model(model)
    assert not (tmp_path / "ran").exists()


def test_a_workdir_in_place_of_a_model_gets_a_hint(saved):
    with pytest.raises(InputError, match=r"Did you mean .*models/logistic_regression"):
        saving.load_model(saved.parents[1])
