"""`--out` replaces nothing but an unchanged output."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import write_config

from mammojax import run
from mammojax.config import load_config


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = load_config("kan")
    config.update({"folds": 2, "models": {"kan": {"epochs": 1}}})
    return run(config, "wdbc", tmp_path_factory.mktemp("run")).workdir / "models/kan"


@pytest.fixture
def predict(model, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: cli("predict", f"--model={model}", "--data=wdbc", "--out=p.csv", *words)


def edited(change):
    change(pd.read_csv("p.csv", dtype=str)).to_csv("p.csv", index=False)


@pytest.mark.parametrize(
    ("change", "is_remembered"),
    [
        (lambda table: table[1:], True),
        (lambda table: table.assign(flagged="True"), True),
        (lambda table: table.assign(reader="mine"), False),
        (lambda table: table.assign(predicted="benign"), False),
        (lambda table: table.assign(flagged="ask"), False),
        (lambda table: table.assign(p_benign="0.5"), False),
    ],
)
def test_a_changed_output_stays(change, is_remembered, predict, tmp_path, monkeypatch):
    for number in range(2):
        assert predict()[0] == 0
        if not is_remembered:
            monkeypatch.setenv("MAMMOJAX_CACHE", str(tmp_path / f"cache{number}"))
    edited(change)
    before = Path("p.csv").read_bytes()
    assert (predict()[0], Path("p.csv").read_bytes()) == (1, before)


def test_an_input_stays_under_any_name(predict):
    predict()
    Path("link.csv").symlink_to("p.csv")
    assert "is an input" in predict("--data=link.csv")[1]


def test_links_pipes_and_modes_stay(predict):
    Path("target.csv").touch(0o600)
    Path("p.csv").symlink_to("target.csv")
    assert predict()[0] == 0
    assert Path("p.csv").is_symlink()
    assert len(pd.read_csv("target.csv")) == 569
    assert stat.S_IMODE(Path("target.csv").stat().st_mode) == 0o600

    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    Path("locked").touch(0o400)
    os.link("target.csv", "twin")
    Path("folder").mkdir()
    for name in ("pipe", "loop", "locked", "twin", "folder"):
        before = Path(name).lstat()
        assert (predict(f"--out={name}")[0], Path(name).lstat().st_ino) == (1, before.st_ino)


def test_changed_explanations_stay(predict):
    assert predict("--explain")[0] == 0
    Path("p-explained/notes.txt").write_text("mine")
    assert predict("--explain")[0] == 0
    Path("p-explained/notes.txt").write_text("still mine")
    assert predict("--explain")[0] == 0
    Path("p-explained/contributions.csv").write_text("mine")
    assert "has been changed" in predict("--explain")[1]
    assert Path("p-explained/contributions.csv").read_text() == "mine"


def test_changed_features_stay(scans, seeded_weights, cli, tmp_path):
    entry = {"estimator": "GaussianNB", "image_size": 32, "image_features": "resnet18"}
    entry["image_weights"] = str(seeded_weights("resnet18"))
    words = "features", write_config(tmp_path / "c.py", {"a": entry}), f"--data={scans}"
    out = tmp_path / "f.npz"
    assert [cli(*words, f"--out={out}")[0] for _ in range(2)] == [0, 0]
    with np.load(out) as file:
        arrays = dict(file)
    np.savez(out, **arrays, mine=np.arange(3))
    for path in (out, shutil.copy(out, tmp_path / "copy.npz")):
        assert cli(*words, f"--out={path}")[0] == 1
        assert "mine" in np.load(path)
