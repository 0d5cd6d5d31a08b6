import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from small import cases, quick

from mammojax import predict, run
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.models import saving
from mammojax.models.checks import make_checks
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
    "name", ["model.json", "estimator.json", "estimator.npz", "familiarity.npz", "training.npz"]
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


def edit_estimator(model, change):
    edit(model, sha256={})
    path = model / "estimator.json"
    path.write_text(change(path.read_text()))


@pytest.mark.parametrize(
    "name",
    [
        "beside.Scaler",
        "os.getcwd",
        "numpy.load",
        "jax.numpy.save",
        "sklearn.pipeline.clone",
        "sklearn.datasets.load_iris",
        "mammojax.cli.main",
    ],
)
def test_a_model_causes_no_import_and_no_call_by_itself(name, model, tmp_path, monkeypatch):
    (tmp_path / "beside.py").write_text("class Scaler: ...")
    monkeypatch.syspath_prepend(tmp_path)
    edit_estimator(model, lambda text: text.replace("sklearn.preprocessing.StandardScaler", name))
    with pytest.raises(InputError, match=f"--trust={name} "):
        saving.load_model(model)
    assert "beside" not in sys.modules


def test_an_array_of_python_objects_is_not_unpickled(model):
    edit(model, sha256={})
    np.savez(model / "familiarity.npz", mean=np.array([{}]))
    with pytest.raises(InputError, match="allow_pickle"):
        saving.load_model(model)


def test_no_stored_name_depends_on_our_layout_or_a_private_module(saved):
    names = set(re.findall(r'"(?:new|call|code)":"(.*?)"', (saved / "estimator.json").read_text()))
    assert "sklearn.linear_model.LogisticRegression" in names
    assert [name for name in names if re.search(r"\._|mammojax\.\w+\.", name)] == []


def test_another_answer_for_the_stored_sample_names_the_version_to_install(model):
    edit(model, versions={"scikit-learn": "1.2.3"})
    assert saving.load_model(model).classes == ["benign", "malignant"]
    edit_estimator(model, lambda text: text.replace('"with_mean":true', '"with_mean":false'))
    with pytest.raises(InputError, match=r"another answer.*pip install scikit-learn==1\.2\.3$"):
        saving.load_model(model)


def test_a_class_that_this_version_lacks_names_the_version_to_install(model):
    edit(model, versions={"scikit-learn": "9.9"})
    edit_estimator(model, lambda text: text.replace("StandardScaler", "FutureScaler"))
    with pytest.raises(InputError, match=r"FutureScaler.*pip install scikit-learn==9\.9$"):
        saving.load_model(model)


@pytest.mark.usefixtures("no_report")
def test_what_another_scikit_learn_did_not_store_is_supplied(patients, save, tmp_path):
    patients.loc[::9, "size"] = np.nan
    data, model = save(patients), tmp_path / "run/models/logistic_regression"
    run(quick("classical", only=[model.name]), data, tmp_path / "run")
    wanted = predict(model, data)

    def as_of_another_version(entries):
        if "_sklearn_version" not in entries:
            return entries
        kept = {key: own for key, own in entries.items() if key[0] != "_" and key != "copy"}
        return kept | {"_sklearn_version": "1.2.3"}

    edit_estimator(model, lambda t: json.dumps(json.loads(t, object_hook=as_of_another_version)))
    pd.testing.assert_frame_equal(predict(model, data), wanted)


def test_the_stored_sample_is_no_training_row():
    X = np.random.default_rng(0).normal(size=(40, 6))
    (check,) = make_checks(LogisticRegression().fit(X, X[:, 0] > 0), X)
    assert (check["sample"][:, None] == X).sum(axis=2).max() <= 3


def test_a_workdir_in_place_of_a_model_gets_a_hint(saved):
    with pytest.raises(InputError, match=r"Did you mean .*models/logistic_regression"):
        saving.load_model(saved.parents[1])
