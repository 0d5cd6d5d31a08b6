"""Data as it is delivered: joined tables, masks, boxes, labels, giveaways and shortcuts."""

import json
import os
import shlex
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from pictures import texture, write, write_all

from mammojax import predict, run
from mammojax.data import DataOptions, load_dataset
from mammojax.errors import InputError

CLASSES = ["benign", "malignant"]


def read(path, **options):
    return load_dataset(path, DataOptions(**options))


def disc(number):
    return cv2.circle(np.zeros((48, 40), np.uint8), (12 + number, 20), 9, 1, -1)


# The paths of image n and of its mask, and the mask's pixels.
MASKS = {
    "suffix": ("{c}/case{n}.png", "{c}/case{n}_tumor.png", lambda m: m * 255),
    "prefix": ("{c}/bus_{n:04d}-l.png", "{c}/gt_{n:04d}-l.png", lambda m: m),
    "twin folder": (
        "Bilder/{c}/{n}.jpg",
        "Umrisse/{c}/{n}.png",
        lambda m: m[..., None] * np.uint8([0, 0, 255]),
    ),
    "flat twin folder": ("{c}/{n}.png", "x/{n}.tif", lambda m: m.astype(np.uint16) * 3),
    "jpeg": ("{c}/{n}.png", "{c}/{n}-seg.jpg", lambda m: m * 255),
    "inverted": ("{c}/{n}_img.png", "{c}/{n}_roi.png", lambda m: 255 - m * 255),
}


@pytest.mark.parametrize("layout", MASKS)
def test_masks_are_told_by_content_and_pairing(layout, tmp_path):
    image, mask, coded = MASKS[layout]
    for n in range(10):
        write(tmp_path / image.format(c=CLASSES[n // 5], n=n), texture(n))
        write(tmp_path / mask.format(c=CLASSES[n // 5], n=n), coded(disc(n) * (n > 0)))
    write(tmp_path / mask.format(c="benign", n=77), coded(disc(0)))
    dataset = read(tmp_path)
    assert dataset.ids.tolist() == [image.format(c=CLASSES[n // 5], n=n) for n in range(10)]
    assert dataset.notes == ("10 mask(s) belong to 10 image(s), and 1 to none.",)
    for n, marks in enumerate(dataset.annotations):
        assert np.mean(marks.mask(48, 40) != disc(n) * (n > 0)) < 0.005


def test_a_mask_of_two_colours_keeps_both(tmp_path):
    write_all(tmp_path, ["benign/1.png", "malignant/2.png"])
    colours = np.zeros((48, 40, 3), np.uint8)
    colours[5:15, 5:15, 1], colours[30:40, 20:30, 2] = 255, 255
    write(tmp_path / "benign/1_a.png", colours)
    assert read(tmp_path).annotations[0].mask(48, 40).sum() == 200


def test_cells_with_several_masks_or_boxes(tmp_path, save):
    write_all(tmp_path, [f"scan{n}.png" for n in range(4)])
    for n, name in enumerate("abc"):
        write(tmp_path / f"{name}.png", disc(8 * n) * 255)
    table = pd.DataFrame({"Bild": [f"scan{n}.png" for n in range(4)], "class": CLASSES * 2})
    save(table.assign(Kontur=["a.png&b.png", "not available", "c.png", ""]))
    dataset = read(tmp_path)
    assert [len(own.masks) if own else 0 for own in dataset.annotations] == [2, 0, 1, 0]
    assert dataset.roles["Kontur"] == "mask"
    save(table.assign(wo=["[20,2,4,5]", "[[20,2,4,5],[0,0,2,2]]", "", ""]))
    assert [own and own.mask(48, 40).sum() for own in read(tmp_path).annotations] == [
        20,
        24,
        None,
        None,
    ]
    # Corners, in an image of twice the size; and a second finding that is worse.
    rows = table.assign(xmin=0, ymin=0, xmax=10, ymax=20, width=80, height=96)
    save(pd.concat([rows, rows[:1].assign(xmin=20, xmax=30, **{"class": "malignant"})]))
    dataset = read(tmp_path)
    assert (dataset.labels[0], dataset.annotations[0].mask(48, 40).sum()) == ("malignant", 100)


def test_yolo_boxes(tmp_path):
    write_all(tmp_path, ["benign/images/1.png", "malignant/images/2.png"])
    (tmp_path / "benign/labels").mkdir()
    (tmp_path / "benign/labels/1.txt").write_text("0 0.5 0.5 0.5 0.25\n")
    assert read(tmp_path).annotations[0].mask(48, 40).sum() == 20 * 12


@pytest.fixture
def breasts():
    """Twelve women, and thirty more whose images are elsewhere."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"Nr": np.repeat(rng.choice(900, 42, False) + 100, 2), "Seite": ["Left", "Right"] * 42}
    )
    return frame.assign(
        Befund=rng.choice(CLASSES, 84), Alter=np.repeat(rng.integers(40, 80, 42), 2)
    )


@pytest.mark.parametrize(
    "name", ["x/{n}_{s}_{v}.png", "{n:05d}/{s}{v}.png", "scan-{v}-{s}-P{n}_png.rf.{n}abc{v}.jpg"]
)
@pytest.mark.parametrize("table", ["list.csv", "meta/data/list.ods"])
def test_a_row_may_cover_a_breast(name, table, breasts, save, tmp_path):
    truth = {
        name.format(n=row.Nr, s=row.Seite[0], v=view): row
        for row in breasts[:24].itertuples()
        for view in ("CC", "MLO")
    }
    write_all(tmp_path, truth)
    (tmp_path / table).parent.mkdir(parents=True, exist_ok=True)
    save(breasts.sample(frac=1, random_state=0).reset_index(drop=True).reset_index(), table)
    (tmp_path / "notes.csv").touch()
    dataset = read(tmp_path)
    assert dataset.labels.tolist() == [truth[own].Befund for own in dataset.ids]
    assert (
        dataset.groups.tolist()
        == pd.factorize(pd.Series([truth[own].Nr for own in dataset.ids]))[0].tolist()
    )
    assert any(note.startswith("60 of the 84 rows") for note in dataset.notes)


def test_a_table_elsewhere_and_an_image_without_a_row(breasts, save, tmp_path):
    women = breasts[::2].drop(columns="Seite")
    write_all(tmp_path / "scans", [f"{n}_{k}.png" for n in [*women.Nr[:8], 5] for k in "ab"])
    dataset = read(tmp_path / "scans", table=str(save(women)))
    assert (len(dataset), dataset.group_count) == (16, 8)
    assert "5_a.png, 5_b.png" in dataset.notes[0]
    with pytest.raises(InputError, match="does not tell which of the rows"):
        read(tmp_path / "scans", table=str(save(breasts)))


def test_a_biopsys_label_never_reaches_the_other_breast(breasts, save, tmp_path):
    register = breasts.iloc[[2 * n + n % 2 for n in range(8)]]
    write_all(
        tmp_path, [f"{n}_{s}_{v}.png" for n in register.Nr for s in "LR" for v in ("CC", "MLO")]
    )
    save(register)
    dataset = read(tmp_path)
    assert {own.rpartition("_")[0] for own in dataset.ids} == {
        f"{r.Nr}_{r.Seite[0]}" for r in register.itertuples()
    }
    assert dataset.left_out == {"images without a row": 16}


def test_tables_in_parts_keep_their_split(save, tmp_path):
    write_all(tmp_path, [f"{n}.png" for n in range(8)])
    table = pd.DataFrame({"file": [f"{n}.dcm" for n in range(8)], "label": CLASSES * 4})
    save(table[:6], "train.csv"), save(table[6:], "test.csv")
    assert read(tmp_path).official_split.tolist() == ["train"] * 6 + ["test"] * 2
    save(table.assign(label=CLASSES[::-1] * 4, reader="B"), "second.csv")
    with pytest.raises(InputError, match=r"label the images differently.*data\.table"):
        read(tmp_path)


def test_features_taken_from_images_stay_features(tmp_path, save):
    write_all(tmp_path, [f"{n}.png" for n in range(6)])
    values = pd.DataFrame(np.random.default_rng(0).random((6, 5))).add_prefix("f")
    path = save(values.assign(filename=[f"{n}.png" for n in range(6)], label=CLASSES * 3))
    assert read(path).inputs.values.shape == (6, 5)
    assert "'filename' names images" in read(path).notes[0]
    assert len(load_dataset(path, needs_images=True).inputs.infos) == 6
    # In a manifest, the listed columns are clinical variables beside the images.
    dataset = read(save(pd.read_csv(path).drop(columns=["f3", "f4"])), features=("f0",))
    assert (len(dataset.inputs.infos), dataset.clinical.values.shape) == (6, (6, 1))


def test_linked_folders_count_once_and_our_outputs_never(tmp_path, cli):
    write_all(tmp_path, [f"{CLASSES[n % 2]}/p{n}/a.png" for n in range(10)])
    (tmp_path / "benign/p0/see").symlink_to("../p2")
    (tmp_path / "benign/p2/see").symlink_to("../p0")
    for _ in range(2):
        assert "10 samples" in cli("audit", f"--data={tmp_path}", f"--workdir={tmp_path}/out")[1]
    assert read(tmp_path).notes == ()


def test_a_workbooks_first_fitting_sheet(patients, tmp_path):
    patients = patients.astype({"size": object})
    patients.loc[:2, "size"] = "#N/A", "#DIV/0!", "Not available"
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"diagnosis": ["benign", "malignant"], "code": [0, 1]}).to_excel(
            book, sheet_name="Key"
        )
        patients.drop(columns="diagnosis").to_excel(book, sheet_name="Raw")
        patients.to_excel(book, sheet_name="Data", index=False)
    values = read(tmp_path / "t.xlsx").inputs.values
    assert (len(values), np.isnan(values).sum()) == (len(patients), 3)


def test_the_disease_is_never_guessed(patients, save):
    for word in ("invasive carcinoma", "cancer-free"):
        path = save(
            patients.assign(diagnosis=np.resize(["malignant", "benign", word], len(patients)))
        )
        with pytest.raises(InputError, match=f"{word}.*data.positive"):
            read(path, task="malignant")
    dataset = read(path, task="malignant", positive="malignant")
    assert (dataset.labels == "malignant").sum() == -(-len(patients) // 3)


@pytest.mark.parametrize("positive", ["4a,4B, 4c,5,6", ("4a", "4b", "4c", 5)])
def test_birads_as_a_label(positive, patients, save):
    grades = np.resize(["2", "3", "4A", "4B", "4C", "5"], len(patients))
    path = save(patients.assign(diagnosis=[f"BI-RADS {own}" for own in grades]))
    dataset = read(path, positive=positive)
    assert ((dataset.labels == dataset.positive) == (grades > "4")).all()
    with pytest.raises(InputError, match="'4', but the classes are"):
        read(path, positive="4,5")


GIVEAWAYS = {
    "near copy": lambda sick, rng: np.r_[1 - sick[:2], sick[2:]],
    "gap": lambda sick, rng: np.where(sick, rng.normal(20, 5, len(sick)).round(1), np.nan),
    "code": lambda sick, rng: np.where(sick & (rng.random(len(sick)) < 0.5), "yes", "no"),
    "zero": lambda sick, rng: sick * rng.integers(5, 60, len(sick)),
    "subtype": lambda sick, rng: [f"type {'abcdefgh'[4 * s + rng.integers(4)]}" for s in sick],
    "counter": lambda sick, rng: np.r_[1:50, 51 : len(sick) + 2],
    "counter in each class": lambda sick, rng: np.r_[: sick.sum(), : len(sick) - sick.sum()],
    "rising id": lambda sick, rng: rng.integers(1, 30, len(sick)).cumsum(),
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_giveaways_are_left_out_unless_listed(kind, save):
    rng, sick = np.random.default_rng(0), (np.arange(300) < 120) * 1
    frame = pd.DataFrame(
        {"strong": rng.normal(size=300) + 5 * sick, "z": GIVEAWAYS[kind](sick, rng)}
    )
    frame["score"] = (3 + 4 * sick + rng.normal(0, 1.5, 300)).round().clip(1, 10)
    path = save(frame.assign(diagnosis=np.array(CLASSES)[sick]))
    dataset = read(path)
    assert (list(dataset.inputs.schema), dataset.group_count) == (["strong", "score"], 300)
    assert dataset.roles["z"] in ("giveaway", "counter")
    assert list(read(path, features=("Z", "strong")).inputs.schema) == ["z", "strong"]


def test_real_predictors_stay(real_data):
    for side in ("train", "test"):
        dataset = read(real_data / f"cbis-ddsm/mass_case_description_{side}_set.csv")
        assert {"mass shape", "mass margins", "assessment"} <= dataset.inputs.schema.keys()


def test_all_problems_come_at_once_with_a_command_that_mends_them(patients, save, cli, tmp_path):
    frame = patients.astype({"size": object, "shape": object})
    frame.loc[3, "size"], frame.loc[9, "shape"], frame.loc[5, "texture"] = "fehlt", "o. B.", -999
    frame["diagnosis"] = frame.diagnosis.map({"benign": "gut", "malignant": "böse"})
    words = "--config=classical", "--only=naive_bayes", f"--workdir={tmp_path}/run"
    status, printed = cli(*words, f"--data={save(frame)}", "--config.data.missing=-999")
    assert (status, "3 problems" in printed) == (1, True)
    mended = shlex.split(printed.splitlines()[-1].replace("CLASS", "böse"))[1:]
    status, printed = cli(*mended)
    assert (status, "patient: 'patient_id'" in printed) == (0, True)
    # The model remembers the words.
    assert predict(tmp_path / "run/models/naive_bayes", save(frame)).imputed.sum() == 3


@pytest.mark.parametrize("on_images", [False, True])
def test_names_and_birth_dates_reach_no_output(on_images, save, tmp_path):
    person, rng = np.arange(36) // 2, np.random.default_rng(0)
    frame = pd.DataFrame({"label": np.array(CLASSES)[person % 2], "x": rng.normal(size=36)})
    frame = frame.assign(
        Nachname=[f"Geheim{'abcdefghijklmnopqr'[n]}" for n in person],
        geb=[f"03.04.19{50 + n}" for n in person],
        Akte=[f"SECRET-{4711 + 13 * n}" for n in person],
    )
    if on_images:
        frame["path"] = [write(tmp_path / f"{n}.png", texture(n)).name for n in range(36)]
    results = run("classical", save(frame), tmp_path / "run", only=["naive_bayes"])
    written = b"".join(p.read_bytes() for p in results.workdir.rglob("*") if p.is_file()).lower()
    assert [word for word in (b"geheim", b"04.1951", b"secret") if word in written] == []
    assert results.metrics["data"]["groups"] == 18


def test_a_mark_on_one_class_is_a_shortcut(tmp_path, cli):
    for n in range(60):
        image = texture(n, 96, 96) // 2
        write(
            tmp_path / f"d/{CLASSES[n % 2]}/{n}.png",
            cv2.putText(image, "BX" * (n % 2), (2, 20), 0, 0.7, 255, 2),
        )
    results = run("classical", tmp_path / "d", tmp_path / "run", only=["naive_bayes"])
    assert results.metrics["shortcuts"]["auc"]["value"] > 0.95
    assert set(results.predictions["model"]) == set(results.metrics["models"]) == {"naive_bayes"}
    assert "does not clearly beat the shortcuts" in (tmp_path / "run/report.html").read_text()
    printed = cli("audit", f"--data={tmp_path}/d", f"--workdir={tmp_path}/audit")[1]
    assert "marks and colour 1.000" in printed


def test_audit_takes_an_unlabelled_folder(tmp_path, cli):
    write_all(tmp_path / "d", [f"{1000 + n // 3}_{'abc'[n % 3]}.png" for n in range(36)])
    assert cli("audit", f"--data={tmp_path}/d", f"--workdir={tmp_path}/a", "--hide-names")[0] == 0
    data = json.loads((tmp_path / "a/audit.json").read_text())["data"]
    assert (data["classes"], data["patients"]) == ({"unlabelled": 36}, 12)
    assert "1000_" not in "".join(path.read_text() for path in (tmp_path / "a").iterdir())


@pytest.fixture
def larger_sets():
    if "MAMMOJAX_TEST_LARGE" not in os.environ:
        pytest.skip("set MAMMOJAX_TEST_LARGE to the folder with bus-uclm/, rsna/ and tables/")
    return Path(os.environ["MAMMOJAX_TEST_LARGE"])


@pytest.mark.parametrize(
    ("name", "samples", "patients", "features"),
    [
        ("bus-uclm", 683, 38, None),
        ("rsna", 3383, 963, None),
        ("rsna/images", 3383, 963, None),
        ("rsna/train.csv", 54706, 11913, "laterality view age implant density"),
        ("tables/bus-bra.csv", 1875, 1064, "BIRADS Device Width Height Side"),
        ("tables/mini-ddsm.xlsx", 7808, 1952, "View Side Age Density"),
    ],
)
def test_public_sets_as_published(name, samples, patients, features, larger_sets):
    dataset = read(larger_sets / name)
    assert (len(dataset), dataset.summary()["patients"]) == (samples, patients)
    assert features is None or list(dataset.inputs.schema) == features.split()
