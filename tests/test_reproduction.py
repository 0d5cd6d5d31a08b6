import json

import numpy as np
import pytest
from sklearn.metrics import accuracy_score
from sklearn.naive_bayes import GaussianNB

from benchmarks.reproduction import costs, fits, pages, results, samples, verdicts
from benchmarks.reproduction.claims import PAPERS
from benchmarks.reproduction.trials import ENCODER_FIRST, GROUPED, PAPER, TRAINING_SCORED
from benchmarks.reproduction.verdicts import Score, has_levelled, verdict
from mammojax import run
from mammojax.cli import main
from mammojax.config import load_config, load_demonstration, packaged_configs
from mammojax.data.images.augmented import CHANGES

HIGH, LOW = Score(0.95, 0.92, 0.98, 0.6), Score(0.7, 0.65, 0.75, 0.6)
WIDE, CONSTANT = Score(0.75, 0.55, 0.96, 0.6), Score(0.6, 0.5, 0.7, 0.6, answers_one_class=True)


@pytest.mark.parametrize(
    ("claim", "described", "leak_free", "expected"),
    [
        (0.95, LOW, HIGH, verdicts.REPRODUCED),
        (0.8, None, HIGH, verdicts.REPRODUCED),
        (0.95, HIGH, LOW, verdicts.WITH_A_LEAK),
        (0.99, HIGH, LOW, verdicts.NOT_REPRODUCED),
        (0.95, WIDE, LOW, verdicts.INCONCLUSIVE),
        (0.76, LOW._replace(high=0.77), LOW, verdicts.INCONCLUSIVE),
        (0.95, HIGH, WIDE, verdicts.INCONCLUSIVE),
        (0.95, HIGH, CONSTANT, verdicts.INCONCLUSIVE),
        (0.95, CONSTANT, LOW, verdicts.INCONCLUSIVE),
        (0.95, None, LOW, verdicts.NOT_RUN),
        (0.95, HIGH, None, verdicts.NOT_RUN),
    ],
)
def test_verdicts(claim, described, leak_free, expected):
    assert verdict(claim, described, leak_free) == expected


def test_a_loss_is_level_only_once_it_neither_falls_nor_rises():
    time = np.linspace(0, 1, 50)
    assert has_levelled(np.exp(-8 * time))
    assert not any(map(has_levelled, [1 - time / 2, 1 + time, np.ones(3)]))


def test_every_claim_has_a_model_with_the_arm_that_it_describes():
    for paper in PAPERS:
        for table in paper.tables:
            arms = {m: own for trial in table.trials for m, own in results.arms_of(trial).items()}
            assert all(table.described in arms[model] for model in table.claims)


def test_each_image_has_thirteen_different_files():
    images = np.random.default_rng(0).random((2, 32, 32), np.float32)
    files = fits.with_all_copies(images)
    assert len(np.unique(files, axis=0)) == 26 == 2 * (1 + len(CHANGES))
    np.testing.assert_array_equal(files[::13], images)


def test_fits_resume_and_the_pages_show_them_and_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(
        samples, "load_dataset", lambda _, *rest, load=samples.load_dataset: load("wdbc", *rest)
    )
    samples.prepare("wdbc", tmp_path, tmp_path / "samples")
    first, *jobs = fits.waiting_jobs(tmp_path, "zaylaa-wdbc", ["naive_bayes"])
    for job in jobs:
        fits.run_job(job, tmp_path, "")
    assert list(fits.waiting_jobs(tmp_path, "zaylaa-wdbc", ["naive_bayes"])) == [first]

    given = samples.load("wdbc", tmp_path / "samples")
    X, y, predicted = given.inputs[0], given.y, np.empty_like(given.y)
    for test in given.tests[GROUPED]:
        predicted[test] = GaussianNB().fit(X[~test], y[~test]).predict(X[test])
    pages.write_pages(tmp_path, tmp_path)
    page = (tmp_path / "reproduction/zaylaa2024.md").read_text("utf-8")
    assert f"[9 of 10 splits] | {accuracy_score(y, predicted):.3f} (" in page
    assert "| `svm` | 0.971 | not run | not run |" in page


def test_only_the_leaky_encoder_sees_test_samples(tmp_path, monkeypatch):
    """The labels are noise, so whatever predicts them has seen them."""
    rng, rows = np.random.default_rng(0), np.arange(120)
    tests = dict.fromkeys([PAPER, GROUPED], (rows < 60)[None])
    images = {16: rng.integers(256, size=(120, 16, 16), dtype=np.uint8)}
    noise = samples.Samples(images, ["a", "b"], "b", rows % 2, rows, rows, tests, "")
    encoder = {
        "estimator": "StackedAutoencoder",
        "hidden": (),
        "code": 8,
        "epochs": 60,
        "pretraining_epochs": 0,
    }
    entry = {"estimator": "LogisticRegression", "image_size": 16, "encoder": encoder}
    monkeypatch.setattr(samples, "load", lambda *_: noise)
    monkeypatch.setattr(fits, "entries", lambda _: {"model": entry})
    trial = "priyadarshni-mias"

    def correct(arm):
        fit = np.load(fits.result_path(tmp_path, trial, "model", arm, 0))
        return fit["probabilities"].argmax(axis=1) == noise.y[fit["rows"]]

    for arm in (PAPER, ENCODER_FIRST):
        fits.run_job(fits.Job(trial, ("model",), arm, (0,)), tmp_path, "")
    assert correct(PAPER).mean() < 0.7 < 0.9 < correct(ENCODER_FIRST).mean()
    assert (len(correct(ENCODER_FIRST)), len(correct(TRAINING_SCORED))) == (60, 120)


def test_the_cost_of_missing_fits_counts_each_arms_images_and_epochs(tmp_path, monkeypatch):
    given = samples.Samples({}, [], "", np.zeros(100), None, None, {}, "")
    entry = {"estimator": "CNNClassifier", "image_size": 16, "epochs": 36}
    monkeypatch.setattr(samples, "load", lambda *_: given)
    monkeypatch.setattr(fits, "entries", lambda _: {"cnn": entry})
    network = tmp_path, "almuttaki-rsna", "cnn"
    done = fits.result_path(*network, GROUPED, 0)
    for path in done, tmp_path / "samples/rsna.npz":
        path.parent.mkdir(parents=True)
        path.touch()
    assert costs.summary(*network) == []

    done.with_name("seconds-an-image.txt").write_text("0.5")
    # Four folds and three hold-outs of 80 images, and one of 13 times as many for 6 epochs.
    hours = 0.5 * (7 * 80 * 36 + 13 * 80 * 6) / 3600
    assert costs.summary(*network) == ["`cnn`", "40.0", "36", "8", f"{hours:.1f}"]


@pytest.mark.parametrize("name", packaged_configs())
def test_a_demonstration_keeps_every_model_and_names_only_those(name):
    config, only = load_demonstration(name)
    assert set(only or ()) <= set(config.models) == set(load_config(name).models)


def test_a_demonstration_yields_to_the_command_line_and_to_data(tmp_path):

    path = tmp_path / "short.py"
    path.write_text(
        "from mammojax.config import load_config\n"
        "DEMONSTRATION = {'folds': 2, 'only': ('naive_bayes',)}\n"
        "def get_config(): return load_config('papers/zaylaa2024')\n"
    )

    def made(metrics):
        return list(metrics["models"]), len(metrics["splits"])

    assert made(run(path, workdir=tmp_path / "a").metrics) == (["naive_bayes"], 2)
    assert made(run(path, "wdbc", tmp_path / "b", ["naive_bayes"]).metrics) == (["naive_bayes"], 5)
    main([f"--config={path}", "--config.folds=3", f"--workdir={tmp_path / 'c'}"])
    assert made(json.loads((tmp_path / "c/metrics.json").read_bytes())) == (["naive_bayes"], 3)
