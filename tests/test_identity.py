"""Stored work is used again only for the same config, data, weights, precision and code."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grimp
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
from processes import finish, predictions, start, write_config

import mammojax
from mammojax import config as configs
from mammojax import experiment, run
from mammojax.data import load_dataset
from mammojax.data.cache import cache_path, cached_array
from mammojax.errors import InputError, ModelsFailed
from mammojax.estimators.inputs import cached_features
from mammojax.files import code
from mammojax.networks.backbones import weights
from mammojax.workdir import identity, run_record

BAYES = {"estimator": "GaussianNB"}
FROZEN = {"estimator": "LogisticRegression", "image_size": 32, "image_features": "resnet18"}


def config_of(**models):
    config = configs.base_config()
    config.update({"folds": 2, "sensitivity": None})
    for name, entry in models.items():
        config.models[name] = entry
    return config


def test_a_new_key_at_its_default_changes_no_run(monkeypatch):
    data, settings = load_dataset("wdbc"), configs.resolve(config_of(a=BAYES))
    before, later = run_record(settings, data), configs.base_config()
    later.data.novel = ()
    monkeypatch.setattr(identity, "base_config", lambda: later)
    same, other = (
        run_record(settings | {"data": settings["data"] | {"novel": value}}, data)
        for value in ((), ("set",))
    )
    assert (same["run"], identity.difference(before, same)) == (before["run"], None)
    assert other["run"] != before["run"]
    assert identity.difference(before, other) == "the config differs in data.novel"


@pytest.mark.usefixtures("no_report")
def test_weights_count_by_their_content(scans, seeded_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = Path(shutil.copy(seeded_weights("resnet18"), "w.safetensors"))
    config = config_of(a=FROZEN | {"image_weights": str(file)})
    first, tensors = run(config, scans), safetensors.numpy.load_file(file)
    file.unlink()
    assert run(config, scans).workdir == first.workdir
    safetensors.numpy.save_file(tensors | {"conv1.weight": -tensors["conv1.weight"]}, file)
    second = run(config, scans)
    assert second.workdir != first.workdir
    assert not np.allclose(second.predictions["p_benign"], first.predictions["p_benign"])
    with pytest.raises(InputError, match=r"the weights differ: w\.safetensors"):
        run(config, scans, first.workdir)


def test_the_hub_is_asked_for_the_pinned_commit(seeded_weights, monkeypatch):
    asked = []

    def download(*_, revision):
        asked.append(revision)
        return seeded_weights("resnet18")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    weights.load_weights("resnet18")
    assert asked == [weights.weights_identity("resnet18", None)]
    assert len(asked[0]) == 40


def test_precision_counts_for_a_run_and_for_features(scans):
    data, settings, calls = load_dataset(scans), configs.resolve(config_of(a=BAYES)), []

    def means(images):
        calls.append(len(images))
        return images.mean(axis=1)

    def compute():
        cached_features(data.inputs.resized(16), "means", means)
        return run_record(settings, data)

    usual = compute()
    assert (compute(), sum(calls)) == (usual, 48)
    with jax.default_matmul_precision("bfloat16"):
        coarse = compute()
    assert sum(calls) == 96
    assert "precision" in identity.difference(usual, coarse)


def test_no_import_escapes_the_digest_of_the_code():
    graph = grimp.build_graph("mammojax", cache_dir=None)
    for module in graph.modules:
        assert graph.find_upstream_modules(module) <= code.imported_by((module,)), module
    trains = code.imported_by(("mammojax.experiment",), without=("mammojax.report",))
    assert {"mammojax.estimators.kan", "mammojax.layers.bspline"} <= trains
    assert not {"mammojax.report.page", "mammojax.cli"} & trains


def test_an_edit_to_the_code_serves_no_stale_features_and_mixes_no_folds(scans, tmp_path):
    package = Path(mammojax.__file__).parent
    for source in (package, configs.CONFIG_FOLDER):
        shutil.copytree(source, tmp_path / "copy" / source.name)
    entry = BAYES | {"image_size": 32, "image_features": "hog"}
    words = write_config(tmp_path / "c.py", {"a": entry}, folds=2), f"--data={scans}"
    main = shutil.copy(package.parent / "main.py", tmp_path / "copy")

    def train():
        workdir = f"--workdir={tmp_path / 'run'}"
        (printed,) = finish(start(*words, workdir, program=(main,)))
        return printed, predictions(tmp_path / "run")["p_benign"]

    _, before = train()
    (tmp_path / "run/folds/a/0-1.npz").unlink()
    inputs = tmp_path / "copy/mammojax/estimators/inputs.py"
    inputs.write_text(
        inputs.read_text().replace("cells_per_block=(2, 2)", "cells_per_block=(1, 1)")
    )
    printed, after = train()
    assert printed.count("a: split") == 2
    assert "another version of the code began this model" in printed
    assert not np.allclose(before, after)


def test_a_librarys_upgrade_changes_the_digest():
    script = (
        "import sys; from mammojax.files import code; real = code.metadata.version\n"
        "code.metadata.version = lambda name: '0' if name == sys.argv[1] else real(name)\n"
        "print(code.code_digest('mammojax.data'))"
    )
    digests = [
        subprocess.check_output([sys.executable, "-c", script, name], text=True).strip()
        for name in ("rich", "opencv-python-headless")
    ]
    assert digests[0] == code.code_digest("mammojax.data") != digests[1]


def test_the_cache_is_private_and_drops_what_lay_unused(tmp_path, monkeypatch):
    old, recent, foreign = (tmp_path / f"images-{end}" for end in ("0" * 16, "1", "mine"))
    for folder in (old, recent, foreign):
        folder.mkdir()
        folder.chmod(0o755)
    for folder in (old, foreign):
        os.utime(folder, (0, 0))
    for cache in (tmp_path, tmp_path / "new"):
        monkeypatch.setenv("MAMMOJAX_CACHE", str(cache))
        path = cache_path("abc", "x.npy")
        values = np.asfortranarray(np.arange(6).reshape(2, 3))
        for compute in (values.copy, None):
            np.testing.assert_array_equal(cached_array(path, compute), values)
        assert stat.S_IMODE(path.parents[1].stat().st_mode) == 0o700
    modes = [stat.S_IMODE(folder.stat().st_mode) for folder in (recent, cache, foreign)]
    assert (old.exists(), modes) == (False, [0o700, 0o700, 0o755])


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("protocol", ["grouped", "paper"])
@pytest.mark.parametrize(
    "name", ["models/a/model.json", "models/a/estimator.skops", "folds/a/figures.json"]
)
def test_a_damaged_model_is_refitted(name, protocol, tmp_path):
    config = config_of(a=BAYES)
    config.protocol = protocol
    run(config, "wdbc", tmp_path)
    wanted = mammojax.predict(tmp_path / "models/a", "wdbc")
    folds = {path: path.stat().st_mtime_ns for path in tmp_path.glob("folds/a/*.npz")}
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1])
    run(config, "wdbc", tmp_path)
    assert mammojax.predict(tmp_path / "models/a", "wdbc").equals(wanted)
    assert json.loads((tmp_path / "folds/a/figures.json").read_text()) == {}
    assert folds == {path: path.stat().st_mtime_ns for path in folds}


def test_missing_weights_stop_a_run_before_any_training(scans, tmp_path, cli):
    tuned = {"estimator": "FineTunedClassifier", "weights": "lost.safetensors"}
    models = {
        "a": BAYES | {"image_size": 16},
        "b": FROZEN | {"image_weights": "gone.safetensors"},
        "c": {"estimator": "HybridClassifier", "image_size": 32, "network": tuned, "heads": {}},
    }
    words = write_config(tmp_path / "c.py", models), f"--data={scans}", f"--workdir={tmp_path}/run"
    status, printed = cli(*words)
    assert (status, ": split" in printed) == (1, False)
    assert all(part in printed for part in ("gone.safe", "lost.safe", "add --only=a\n"))
    assert cli(*words, "--only=a")[0] == 0


def test_a_lack_of_room_stops_a_run_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=10**6))
    monkeypatch.setattr(experiment, "fit_by_group", None)
    with pytest.raises(OSError, match="1 MB of free space"):
        run(config_of(a=BAYES), "wdbc", tmp_path)


def test_a_missing_device_gets_a_message(tmp_path):
    process = start("--config=kan", f"--workdir={tmp_path}", JAX_PLATFORMS="none_such")
    (printed,) = finish(process, status=1)
    assert printed.startswith("Error: JAX cannot use its devices (none_such)")


def test_one_models_failure_spares_the_others_report(tmp_path, cli):
    models = {"bad": {"estimator": "LGBMClassifier", "num_leaves": 0}, "good": BAYES}
    status, printed = cli(write_config(tmp_path / "c.py", models), f"--workdir={tmp_path}/run")
    assert status == 1
    assert "good reaches an AUC" in printed
    assert "Error: Model 'bad' cannot train on wdbc: LightGBMError" in printed
    assert "bad failed to train" in (tmp_path / "run/report.html").read_text()
    with pytest.raises(ModelsFailed) as raised:
        run(tmp_path / "c.py", workdir=tmp_path / "run")
    metrics = raised.value.results.metrics
    assert (list(metrics["models"]), list(metrics["failed"])) == (["good"], ["bad"])
