import functools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from backbone_files import backbone_folder

import mammojax
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.files.user_code import imported
from mammojax.models.inputs import ImageInput


@pytest.fixture(scope="module")
def images(scans):
    return load_dataset(scans).inputs


def means(images):
    return images.mean(axis=(1, 2))[:, None]


def test_features_are_computed_once_even_if_the_function_keeps_state(images):
    counts = []

    def counted(batch):
        counts.append(len(batch))
        return means(batch)

    inputs = ImageInput(16, counted)
    first, calls = inputs.of(images), len(counts)
    np.testing.assert_allclose(first, means(ImageInput(16, None).of(images).__array__()), rtol=1e-6)
    np.testing.assert_array_equal(inputs.of(images), first)
    assert len(counts) == calls > 0


def test_closures_partials_and_objects_are_told_apart_by_their_values(images):
    class Scaled:
        def __init__(self, gain):
            self.gain = np.array([gain])

        def __call__(self, batch):
            return means(batch) * self.gain

    plain = ImageInput(16, means).of(images)
    for make in (
        lambda gain: lambda batch: means(batch) * gain,
        lambda gain: functools.partial(lambda batch, by: means(batch) * by, by=gain),
        lambda gain: Scaled(gain).__call__,
        Scaled,
    ):
        for gain in (2, 4):
            np.testing.assert_array_equal(ImageInput(16, make(gain)).of(images), gain * plain)


@pytest.mark.parametrize(
    "gain",
    [
        "LOADED",
        "np.load('weights/gain.npy')",
        "np.load(Path(__file__).parent / 'weights' / 'gain.npy')",
        "np.load(os.path.join(FOLDER, 'gain.npy'))",
        "np.load(os.environ['GAIN_FILE'])",
        "float(os.getenv('GAIN'))",
    ],
)
def test_new_weights_are_never_served_stale(gain, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GAIN_FILE", str(tmp_path / "weights/gain.npy"))
    Path("weights").mkdir()
    Path("gained.py").write_text(
        "import os\nfrom pathlib import Path\nimport numpy as np\n"
        "FOLDER, LOADED = 'weights', np.load('weights/gain.npy')\n"
        f"def features(images): return images[:, 0, :2] * {gain}\n"
    )
    found = []
    for value in (1.0, 2.0):
        np.save("weights/gain.npy", value)
        monkeypatch.setenv("GAIN", str(value))
        found.append(ImageInput(16, imported("gained:features")).of(images))
        del sys.modules["gained"]
    np.testing.assert_array_equal(found[1], 2 * found[0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: means(batch) - batch.mean(), "must depend on that image alone"),
        (lambda batch: np.random.default_rng(len(batch)).random((len(batch), 9)), "by chance"),
        (lambda batch: batch.mean(axis=0), r"must give \(images, features\), but gave shape"),
        (lambda batch: means(batch) * np.nan, "NaN or infinite"),
        (lambda batch: batch[:, 0, 0, 0], "failed on images of shape .* with IndexError"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(function, message, images):
    with pytest.raises(InputError, match=f"<lambda>.*{message}"):
        ImageInput(16, function).of(images)


def test_both_extensions_work_from_outside_the_checkout(scans, tmp_path):
    """Each command is a new process, in a folder of the user's."""
    backbone_folder("timm-convnext_atto", tmp_path / "convnext")
    backbone_folder("transformers-dinov2_with_registers", tmp_path / "dino")
    module = tmp_path / "mine.py"
    module.write_text("def levels(images):\n    return images.mean(axis=1)[:, ::8]\n")
    (tmp_path / "study.py").write_text(
        textwrap.dedent("""
        from mammojax.config import base_config

        def get_config():
            config = base_config()
            config.protocol, config.sensitivity = "paper", None
            config.models.both = {
                "estimator": "LogisticRegression",
                "image_size": 32,
                "image_features": ("mine:levels", "convnext"),
            }
            config.models.tuned = {
                "estimator": "FineTunedClassifier", "image_size": 32, "backbone": "dino"
            }
            config.models.patches = {
                "estimator": "PatchClassifier", "image_size": 32, "weights": "dino", "tile_size": 24
            }
            return config
        """)
    )
    environment = os.environ | {"PYTHONPATH": str(Path(mammojax.__file__).parents[1])}
    program = [sys.executable, "-B", str(Path(__file__).parents[2] / "main.py")]

    def command(*words):
        words = [*program, *words, f"--data={scans}"]
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def predicted(name, *flags):
        return command("predict", f"--model=run/models/{name}", f"--out={name}.csv", *flags)

    train, saved = ("--config=study.py", "--workdir=run"), tmp_path / "run/models/both/model.json"
    status, printed = command(*train, "--only=both")
    assert status == 0, printed
    written = saved.stat().st_mtime_ns
    status, printed = command(*train)
    assert status == 0, printed
    assert saved.stat().st_mtime_ns == written
    assert "frozen" in json.loads(saved.read_text())["description"]

    source = module.read_text()
    module.write_text(source.replace("mean", "max"))
    status, printed = command(*train)
    assert status and "differ" in printed
    assert "gives other features than when" in predicted("both", "--trust=mine.levels")[1]
    module.write_text(source)

    for folder in ("convnext", "dino"):
        (tmp_path / folder).rename(tmp_path / f"{folder}-gone")
    assert "--trust=mine.levels" in predicted("both")[1]
    tested = pd.read_csv(tmp_path / "run/predictions.csv")
    for name, own in tested.groupby("model"):
        status, printed = predicted(name, *["--trust=mine.levels"] * (name == "both"))
        assert status == 0, printed
        again = pd.read_csv(tmp_path / f"{name}.csv", index_col="id").loc[own["id"]]
        np.testing.assert_allclose(again["p_malignant"], own["p_malignant"], atol=1e-4)


def test_the_features_command_exports_a_function_beside_a_backbone(scans, tmp_path, cli):
    folder = backbone_folder("transformers-resnet", tmp_path / "resnet")
    config, out = tmp_path / "study.py", tmp_path / "features.npz"
    config.write_text(
        "from mammojax.config import base_config\n"
        "def means(images): return images.mean(axis=(1, 2))[:, None]\n"
        "def get_config():\n"
        "    config = base_config()\n"
        "    entry = {'estimator': 'GaussianNB', 'image_size': 32}\n"
        f"    config.models.both = entry | {{'image_features': (means, {folder!r})}}\n"
        "    return config\n"
    )
    status, printed = cli("features", f"--config={config}", f"--data={scans}", f"--out={out}")
    assert status == 0
    assert "33 features (study.means and " in printed
    expected = means(np.asarray(load_dataset(scans).inputs.resized(32)))
    np.testing.assert_allclose(np.load(out)["features"][:, :1], expected, rtol=1e-6)
