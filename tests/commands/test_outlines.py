import json

import cv2
import numpy as np
import pandas as pd
import pytest
from outliners import BrightSpots, spots_config, write_scans
from pictures import texture, write
from scipy import ndimage

from mammojax import evaluate, predict, run
from mammojax.commands.masks import mask_names
from mammojax.data import DataOptions, load_dataset
from mammojax.errors import InputError
from mammojax.evaluation.lesions import LESION_METRICS
from mammojax.report.terminal import print_run

TRUST = [BrightSpots]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("first"), range(24))


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("second"), range(100, 118))


@pytest.fixture(scope="module")
def results(first, tmp_path_factory):
    return run(spots_config(), first, tmp_path_factory.mktemp("run"))


@pytest.fixture
def model(results):
    return results.workdir / "models/spots"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("mammojax.report.figures.run_figures", lambda *args: {})
    monkeypatch.setattr("mammojax.evaluation.intervals.RESAMPLES", 50)


def figures_of_masks(masks, data):
    """The four metrics, from the files of `predict --masks` alone."""
    table = pd.read_csv(masks / "lesions.csv")
    dice, hits, false_marks, alarms = [], [], [], []
    for path in masks.rglob("*.png"):
        name = path.relative_to(masks).as_posix()
        drawn, given = cv2.imread(path, 0), cv2.imread(data / name.replace(".", "_mask."), 0) > 0
        assert drawn.shape == given.shape
        assert set(np.unique(drawn)) <= {0, 255}
        marks = table[table["id"] == name]
        inside = given[marks["y"], marks["x"]]
        false_marks.append((~inside).sum())
        if given.any():
            dice.append(2 * (given & (drawn > 0)).sum() / (given.sum() + (drawn > 0).sum()))
            hits.append(inside.any())
        else:
            alarms.append(drawn.any())
    return dict(zip(LESION_METRICS, map(np.mean, (dice, hits, false_marks, alarms)), strict=True))


def values(block):
    return {key: block["models"]["spots"][key]["value"] for key in LESION_METRICS}


def test_a_run_scores_the_masks_that_predict_writes(results, model, first, tmp_path, capsys):
    predict(model, first, masks=tmp_path, trust=TRUST)
    assert values(results.metrics) == pytest.approx(figures_of_masks(tmp_path, first))
    for key in LESION_METRICS:
        own = results.metrics["models"]["spots"][key]
        assert 0 <= own["low"] < own["value"] < own["high"]
    images = pd.read_csv(results.workdir / "outlines.csv")
    assert images["annotation"].value_counts().to_dict() == {"mask": 16, "normal": 8}
    assert images["dice"].mean() == pytest.approx(values(results.metrics)["dice"])
    print_run(results.metrics, results.workdir)
    assert f"Dice: {images['dice'].mean():.3f}" in capsys.readouterr().out
    page = (results.workdir / "report.html").read_text()
    worst = page.partition("The worst outlines")[2].partition("</figure>")[0]
    assert "<img" in worst
    assert images["id"][images["dice"].idxmin()] in page.partition("The worst outlines")[2]
    assert (results.workdir / "figures/froc.svg").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_resumed_run_has_the_same_figures_and_can_hide_the_images(first, tmp_path):
    before = run(spots_config(), first, tmp_path).metrics
    (tmp_path / "folds/spots/0-1.npz").unlink()
    after = run(spots_config(), first, tmp_path, hide_names=True).metrics
    assert after["models"] == before["models"]
    page = (tmp_path / "report.html").read_text()
    assert "The best outlines" in page
    assert "image/jpeg" not in page
    assert "scan1" not in page + (tmp_path / "outlines.csv").read_text()


@pytest.mark.usefixtures("no_figures")
def test_evaluate_and_held_out_sites_agree_with_the_masks(model, first, second, tmp_path):
    predict(model, second, masks=tmp_path / "masks", trust=TRUST)
    expected = pytest.approx(figures_of_masks(tmp_path / "masks", second))
    options = DataOptions(task="malignant")  # Normal scans are still known as such.
    external = evaluate(model, second, tmp_path / "external", options, trust=TRUST)
    assert values(external.metrics) == expected
    pooled = run(spots_config(protocol="sites"), [first, second], tmp_path / "sites").metrics
    assert values(pooled["per_site"]["sites"][second.name]) == expected


@pytest.mark.usefixtures("no_figures")
def test_circles_are_scored_by_hits_alone(tmp_path):
    metrics = run(spots_config(), "phantom", tmp_path).metrics
    assert metrics["outlines"]["spots"]["images"]["shape"] == 64
    assert values(metrics)["dice"] is None
    assert (
        0.5 < values(metrics)["lesion_hit_rate"] <= metrics["outlines"]["spots"]["froc"]["4"] + 0.2
    )
    assert "1 of 1 hit" in (tmp_path / "report.html").read_text()


def test_masks_are_the_same_without_annotations_and_have_their_boxes(model, first, tmp_path):
    name = "malignant/scan2.png"
    predict(model, first, masks=tmp_path / "all", trust=TRUST)
    alone = write(tmp_path / "one.bmp", cv2.imread(first / name, 0))
    predict(model, alone, masks=tmp_path / "one", trust=TRUST)
    mask = cv2.imread(tmp_path / "one/one.png", 0)
    np.testing.assert_array_equal(mask, cv2.imread(tmp_path / "all" / name, 0))
    (lesion,) = pd.read_csv(tmp_path / "one/lesions.csv").itertuples()
    ((rows, columns),) = ndimage.find_objects(mask // 255)
    box = lesion.left, lesion.top, lesion.right, lesion.bottom
    assert box == pytest.approx((columns.start, rows.start, columns.stop, rows.stop), abs=1.1)
    assert not cv2.imread(tmp_path / "all/normal/scan3.png").any()


def test_masks_replace_only_their_own_unchanged_files(model, cli, tmp_path):
    data = write_scans(tmp_path / "data", range(6))
    words = "predict", f"--model={model}", f"--data={data}", "--trust=outliners.BrightSpots"

    def attempt(folder):
        return cli(*words, f"--out={tmp_path / 'out.csv'}", f"--masks={folder}")

    assert [attempt(data / "found")[0] for _ in range(2)] == [0, 0]
    # They are taken neither for images nor for annotations.
    assert [len(own.masks) for own in load_dataset(data).annotations] == [1] * 6
    write(data / "found/benign/scan1.png", texture(0))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/lesions.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for folder in (data, data / "found", tmp_path / "notes", tmp_path / "notes/lesions.csv"):
        status, printed = attempt(folder)
        assert (status, "--masks" in printed) == (1, True)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_every_id_has_a_mask_of_its_own_inside_the_folder():
    ids = ["a.jpg", "a.png", "A.PNG", "../b.dcm", "/c/1.2.3", "a.jpg.png", "d/e.pgm"]
    assert list(mask_names(ids)) == [
        *("a.jpg-2.png", "a.png", "A.PNG.png", "_/b.png", "c/1.2.3.png", "a.jpg.png", "d/e.png")
    ]


@pytest.mark.usefixtures("no_figures")
def test_a_model_that_learned_no_outlines_has_no_figures_and_no_masks(scans, tmp_path):
    assert "dice" not in run(spots_config(), scans, tmp_path).metrics["models"]["spots"]
    with pytest.raises(InputError, match="outlines no lesions"):
        predict(tmp_path / "models/spots", scans, masks=tmp_path / "masks", trust=TRUST)
    assert not (tmp_path / "masks").exists()


@pytest.mark.parametrize("level", ["image", "breast", "patient"])
def test_a_single_image_is_its_own_breast_and_patient(model, first, level):
    path = first / "benign/scan1.png"
    table, plain = (predict(model, path, per=per, trust=TRUST) for per in (level, None))
    assert table["patient"].tolist() == [0]
    assert table["p_benign"][0] == pytest.approx(plain["p_benign"][0], abs=1e-6)


@pytest.mark.usefixtures("no_figures")
def test_a_model_with_one_answer_is_flagged(results, patients, cli, save, tmp_path):
    assert "one_class" not in results.metrics
    dummy = "--config.models.decision_tree.estimator=sklearn.dummy:DummyClassifier"
    words = "--config=classical", "--only=decision_tree,naive_bayes", dummy
    _, printed = cli(*words, f"--data={save(patients)}", f"--workdir={tmp_path / 'run'}")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["one_class"] == {
        "decision_tree": "benign"
    }
    for text in (printed, (tmp_path / "run/report.html").read_text()):
        assert "decision_tree answers benign for every sample" in text
