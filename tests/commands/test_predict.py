import cv2
import numpy as np
import pandas as pd
import pytest
from pictures import texture, write, write_dicom
from small import quick

from mammojax import predict, run
from mammojax.commands.applying import apply
from mammojax.commands.predict import read_samples
from mammojax.data.tables.features import Features
from mammojax.models.familiarity import Familiarity
from mammojax.models.gradcam import grad_cams
from mammojax.models.saving import load_model

CORNERS = {"top": np.s_[:16, :16], "bottom": np.s_[16:, 16:]}


def spotted(seed, corner=None):
    """Dim texture, with a bright spot in one corner if it is malignant."""
    picture = texture(seed, 32, 32) // 3
    if corner:
        picture[CORNERS[corner]][4:12, 4:12] += 160
    return picture


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    root = tmp_path_factory.mktemp("spots")
    for seed in range(48):
        corner = (None, "top", None, "bottom")[seed % 4]
        write(
            root / f"train/{'malignant' if corner else 'benign'}/{corner}{seed}.png",
            spotted(seed, corner),
        )
    for seed, corner in enumerate(["bottom", None, "top"], start=100):
        write(root / f"new/{str(corner).lower()}.png", spotted(seed, corner))
    return root


@pytest.fixture(scope="module")
def cnn(spots):
    config = quick("cnn", "paper")
    config.models.cnn.update(epochs=40, learning_rate=0.01, dropout=0.0, flip=False, rotation=0.0)
    run(config, spots / "train", spots / "run")
    return spots / "run/models/cnn"


def test_dicoms_and_labelled_folders_are_taken(cnn, spots, tmp_path):
    expected = predict(cnn, spots / "new")
    assert expected["predicted"].tolist() == ["malignant", "benign", "malignant"]
    write_dicom(tmp_path / "IM1", spotted(102, "top"), 8, PatientID="P77")
    found = predict(cnn, tmp_path)
    assert found["p_malignant"].item() == pytest.approx(expected["p_malignant"][2], abs=1e-5)
    labelled = predict(cnn, spots / "train")
    assert labelled["id"].str.partition("/")[0].tolist() == labelled["predicted"].tolist()


def test_images_far_from_the_training_data_are_marked(cnn, spots, tmp_path, cli):
    noise = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)
    for number, picture in enumerate([noise, 0 * noise, 255 - spotted(1, "top"), spotted(200)]):
        write(tmp_path / f"odd/{number}.png", picture)
    _, printed = cli(
        "predict", f"--model={cnn}", f"--data={tmp_path}/odd", f"--out={tmp_path}/p.csv"
    )
    assert pd.read_csv(tmp_path / "p.csv")["unfamiliar"].tolist() == [True, True, True, False]
    assert "3 sample(s) are far from the training data" in printed


def numbers(values):
    return Features(values, dict.fromkeys(map(str, range(values.shape[1]))))


def test_few_ordinary_rows_are_unfamiliar_and_all_rescaled_ones():
    rng = np.random.default_rng(0)
    values = (
        10 + rng.normal(size=(5500, 5)) @ rng.normal(size=(5, 60)) + rng.normal(size=(5500, 60))
    )
    values[rng.random(values.shape) < 0.02], values[:, 0] = np.nan, 3
    rows = np.arange(500)
    familiarity = Familiarity.of(numbers(values), None, rows, rows // 2)
    assert 0.001 < familiarity.is_unfamiliar(numbers(values[500:]), None).mean() < 0.03
    for odd in (values[500:] * 2, np.full((1, 60), np.nan), np.full((1, 60), 1e140)):
        assert familiarity.is_unfamiliar(numbers(odd), None).all()


def test_a_row_may_be_as_sparse_as_the_training_rows_but_not_empty():
    rng, rows = np.random.default_rng(0), np.arange(300)
    values = np.where(rng.random((300, 6)) < 0.7, np.nan, rng.normal(size=(300, 6)))
    familiarity = Familiarity.of(numbers(values), None, rows, rows)
    is_empty = np.isnan(values).all(axis=1)
    assert is_empty.any()
    assert familiarity.lacks_values(numbers(values)).tolist() == is_empty.tolist()


def test_grad_cam_lights_up_the_spot(cnn, spots):
    model = load_model(cnn)
    samples = read_samples(model, spots / "new")[1]
    bottom, _, top = grad_cams(model, samples, apply(model, samples).X, np.ones(3, int))
    assert top.shape == (16, 16)
    assert max(np.unravel_index(top.argmax(), top.shape)) < 8
    assert min(np.unravel_index(bottom.argmax(), top.shape)) >= 8


def test_grad_cam_of_a_linear_head_weighs_the_maps_as_the_head_does(
    spots, seeded_weights, tmp_path
):
    config = quick("transfer", "paper", ["resnet18"])
    config.models.resnet18.image_weights = str(seeded_weights("resnet18"))
    run(config, spots / "train", tmp_path)
    model = load_model(tmp_path / "models/resnet18")
    samples = read_samples(model, spots / "new")[1]
    X = apply(model, samples).X
    # At this size there is one cell, so the two classes' maps differ by the logit less its bias.
    for_it, against = (np.ravel([*grad_cams(model, samples, X, np.full(3, c))]) for c in (1, 0))
    logits = model.pipeline.decision_function(X) - model.pipeline.decision_function(0 * X)
    np.testing.assert_allclose(2 * (for_it - against), logits, rtol=0.01, atol=1e-3)


def test_explanations_of_images(cnn, spots, tmp_path, cli):
    words = (
        "predict",
        f"--model={cnn}",
        f"--data={spots}/new",
        f"--out={tmp_path}/p.csv",
        "--explain",
    )
    folder = tmp_path / "p-explained"
    assert cli(*words)[0] == 0
    assert cv2.imread(str(folder / "3-top-gradcam.png")).shape == (512, 512, 3)
    assert pd.read_csv(folder / "similar.csv")["training_id"].isna().all()

    (folder / "notes.txt").write_text("mine")
    assert cli(*words, f"--training-data={spots}/train")[0] == 0
    nearest = pd.read_csv(folder / "similar.csv").query("rank == 1")
    assert nearest["label"].tolist() == ["malignant", "benign", "malignant"]
    assert nearest["training_id"].str.partition("/")[0].tolist() == nearest["label"].tolist()
    assert (folder / "explanations.html").read_text().count("<img") == 3 * 7
    assert "none of this model's training images" in cli(*words, f"--training-data={spots}/new")[1]
    (folder / "explanations.html").unlink()
    assert "no output of --explain" in cli(*words)[1]
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_kan_explains_by_its_inputs_and_other_models_of_tables_refuse(
    patients, save, tmp_path, cli
):
    data = save(patients.rename(columns={"shape": "=shape"}))
    run(quick("screening", "paper", ["kan", "forest"]), data, tmp_path / "run")
    words = ("predict", f"--data={data}", f"--out={tmp_path}/p.csv", "--explain")
    assert (
        "needs a model of images or a KAN"
        in cli(*words, f"--model={tmp_path}/run/models/forest")[1]
    )
    assert cli(*words, f"--model={tmp_path}/run/models/kan")[0] == 0
    shares, table = (
        pd.read_csv(tmp_path / name) for name in ("p-explained/contributions.csv", "p.csv")
    )
    assert list(shares) == ["id", "predicted", "size", "texture", "'=shape"]
    towards_malignant = shares.iloc[:, 2:].sum(axis=1) * np.where(
        table["predicted"] == "malignant", 1, -1
    )
    assert np.ptp(np.log(table["p_malignant"] / table["p_benign"]) - towards_malignant) < 1e-2
    assert list((tmp_path / "run/figures").glob("model-kan-*.svg"))
