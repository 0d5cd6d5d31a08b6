"""Outputs that are to be shared name no sample."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
from processes import predictions, write_config

from mammojax.data import load_dataset
from mammojax.data.privacy import without_names
from mammojax.runs import fitting


@pytest.fixture
def named(scans, tmp_path):
    root = shutil.copytree(scans, tmp_path / "Zelenka-clinic")
    for path in list(root.rglob("*.png")):
        path.rename(path.with_stem(f"Zelenka{path.stem}"))
    return root


def files_with(text, folder):
    return {path.name for path in folder.rglob("*.*") if text in path.read_bytes()}


def test_names_can_be_hidden_without_training_again(named, cli, tmp_path, monkeypatch):
    config = write_config(tmp_path / "c.py", {"a": {"estimator": "GaussianNB", "image_size": 16}})
    words, folder = (config, f"--data={named}", f"--workdir={tmp_path}/run"), tmp_path / "run"
    # Wrong labels, so that the report has errors to show.
    shutil.move(named / "benign/w0", named / "malignant/w0")
    assert cli(*words)[0] == 0
    before = predictions(folder)
    assert files_with(b"Zelenka", folder) >= {"report.html", "predictions.csv", "metrics.json"}
    assert files_with(b"image/jpeg", folder) == {"report.html"}

    monkeypatch.setattr(fitting, "fit_by_group", None)
    assert cli(*words, "--hide-names")[0] == 0
    assert files_with(b"Zelenka", folder) == files_with(b"image/jpeg", folder) == set()
    after = predictions(folder)
    pd.testing.assert_frame_equal(after.drop(columns="id"), before.drop(columns="id"))
    assert load_dataset(named).ids[after["id"] - 1].tolist() == before["id"].tolist()


def test_notes_lose_their_names_and_keep_their_counts(named):
    note = "12 benign files, such as Zelenka12 and other/Novak.dcm, lie in Zelenka-clinic."
    (hidden,) = without_names(replace(load_dataset(named), notes=(note,))).notes
    assert hidden == "12 benign files, such as \u2026 and \u2026, lie in \u2026."


def test_an_evaluation_hides_names_too(named, cli, tmp_path):
    config = write_config(tmp_path / "c.py", {"a": {"estimator": "GaussianNB", "image_size": 16}})
    part = shutil.copytree(named, tmp_path / "part", ignore=shutil.ignore_patterns("w1?", "w2?"))
    assert cli(config, f"--data={part}", f"--workdir={tmp_path}/run")[0] == 0
    folder = tmp_path / "external"
    words = "evaluate", f"--model={tmp_path}/run/models/a", f"--data={named}", f"--workdir={folder}"
    assert cli(*words)[0] == 0
    before = predictions(folder)
    assert "metrics.json" in files_with(b"Zelenka0", folder)  # It was left out as a duplicate.
    assert cli(*words, "--hide-names")[0] == 0
    assert files_with(b"Zelenka", folder) == set()
    assert load_dataset(named).ids[predictions(folder)["id"] - 1].tolist() == before["id"].tolist()
