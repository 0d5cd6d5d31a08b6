import numpy as np
import pandas as pd
import pytest
from pictures import texture, write
from small import quick
from studies import linear_config, write_study

from mammojax import evaluate, predict, run
from mammojax.data import DataOptions, load_dataset
from mammojax.data.in_memory import as_sources
from mammojax.errors import InputError

pytestmark = pytest.mark.usefixtures("no_report")
FEATURES = ["size", "texture", "shape"]


def loaded(data, **given):
    return load_dataset(*as_sources(data, DataOptions(), **given))


@pytest.fixture
def config():
    return quick("classical", only=["logistic_regression"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_every_bit_of_a_value_is_kept(container, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 5)) * [1, 1e-30, 1e-3, 1e5, 1]
    values[3, 0] = np.nan
    values = values.astype(dtype)
    dataset = loaded(container(values), labels=["benign", "malignant"] * 30)
    np.testing.assert_array_equal(dataset.inputs.values, values.astype(float))


def test_three_decimals_are_no_thousands_beside_text_with_a_decimal_comma():
    values = np.arange(1001, 1060, 2) / 1000
    frame = pd.DataFrame({"a": values, "b": ["1,5", "2,25", "3,5"] * 10})
    dataset = loaded(frame, labels=["benign", "malignant"] * 15)
    assert dataset.inputs.values[:, 0].tolist() == values.tolist()


def test_a_frame_runs_as_its_file_does(config, patients, save, tmp_path):
    expected = run(config, save(patients), tmp_path / "file").predictions
    before = patients.copy()
    indexed = patients.set_index("patient_id")
    for name, frame in {"frame": patients, "indexed": indexed}.items():
        pd.testing.assert_frame_equal(run(config, frame, tmp_path / name).predictions, expected)
    pd.testing.assert_frame_equal(patients, before)
    model = tmp_path / "frame/models/logistic_regression"
    pd.testing.assert_frame_equal(predict(model, patients), predict(model, save(patients)))
    by_position = predict(model, patients[FEATURES].to_numpy())
    np.testing.assert_allclose(by_position["p_benign"], predict(model, patients)["p_benign"], 1e-12)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_rows_keep_their_groups_whole_and_serve_every_command(
    container, config, patients, tmp_path
):
    is_new = patients["patient_id"] > "P059"
    old, new = patients[~is_new], patients[is_new]
    results = run(
        config, container(old[FEATURES]), tmp_path, labels=old.diagnosis, groups=old.patient_id
    )
    rows = results.predictions["id"].astype(int).to_numpy() - 1
    assert results.predictions["label"].tolist() == old.diagnosis[rows].tolist()
    assert results.predictions.groupby(old.patient_id.to_numpy()[rows])["fold"].nunique().max() == 1

    model, X = tmp_path / "models/logistic_regression", container(new[FEATURES])
    scored = evaluate(model, X, tmp_path / "new", labels=new.diagnosis, groups=new.patient_id)
    assert scored.metrics["data"]["groups"] == 30
    np.testing.assert_allclose(scored.predictions["p_benign"], predict(model, X)["p_benign"], 1e-12)
    assert len(predict(model, X, per="patient", groups=new.patient_id)) == 30
    with pytest.raises(InputError, match="2 columns of numbers are not the model's 3"):
        predict(model, np.zeros((4, 2)))


def test_arrays_of_images_are_read_as_their_files_are(tmp_path):
    images = np.array([texture(seed) // 2 + np.uint8(seed // 2 % 2 * 90) for seed in range(36)])
    groups = np.arange(36) // 2
    labels = np.where(groups % 2, "malignant", "benign")
    results = run(linear_config(), images, tmp_path / "run", labels=labels, groups=groups)
    assert results.metrics["data"]["patients"] == 18
    assert results.metrics["models"]["linear"]["auc"]["value"] == 1

    model, new = tmp_path / "run/models/linear", [texture(100, 40, 60), texture(101)]
    for number, image in enumerate(new):
        write(tmp_path / f"new/{number}.png", image)
    expected = predict(model, tmp_path / "new")["p_benign"]
    for same in (new, [image / 255 for image in new], [np.dstack([image] * 3) for image in new]):
        np.testing.assert_allclose(predict(model, same)["p_benign"], expected, atol=1e-4)


def test_a_frame_may_list_image_files(tmp_path):
    table = write_study(tmp_path, 12)
    dataset = loaded(table.assign(file=[tmp_path / name for name in table["file"]]))
    assert (len(dataset.inputs.infos), dataset.group_count) == (48, 12)


@pytest.mark.parametrize(
    ("data", "given", "message"),
    [
        (np.ones((4, 2)), {}, "needs labels"),
        (np.ones((4, 2)), {"labels": [0, 1]}, r"shape \(2,\), but there are 4"),
        (np.ones((2, 2)), {"labels": [0, 1], "groups": [1, np.nan]}, "groups has no value at"),
        (np.ones(2), {"labels": [0, 1]}, r"must be \(samples, features\)"),
        (np.full((2, 2), np.inf), {"labels": [0, 1]}, "finite numbers"),
        ([[1, 2], [1]], {"labels": [0, 1]}, "all of one length"),
        (np.ones((2, 3, 8, 8)), {"labels": [0, 1]}, r"images\[0\] is float64 of shape \(3, 8, 8\)"),
        (-np.ones((2, 8, 8)), {"labels": [0, 1]}, r"images\[1\]: its values run from -1"),
        ({"a": [1]}, {"labels": [0]}, "unknown dict"),
        ("wdbc", {"labels": [0, 1]}, "data.label"),
        (["wdbc", np.ones((2, 2))], {}, "cannot be pooled"),
        (pd.DataFrame(), {}, "is empty"),
        (pd.DataFrame([[1, 2]], columns=["a", "A"]), {}, "more than one column is named a"),
    ],
)
def test_bad_arrays_are_named(data, given, message):
    with pytest.raises(InputError, match=message):
        loaded(data, **given)
