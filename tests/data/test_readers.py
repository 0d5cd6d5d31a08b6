"""Folders, manifests, MIAS and BUSI."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pictures import texture, write, write_all, write_dicom
from sklearn.metrics import roc_auc_score

from mammojax.data import DataOptions, load_dataset
from mammojax.errors import InputError
from mammojax.models.new_samples import new_images
from mammojax.selection.splits import protocol_splits

# File names; then each one's label and group, in the order of their sorted paths.
FOLDERS = {
    "plain": ("Benign/1.PNG Benign/2.jpg MALIGNANT/1.png", "bbm", "012"),
    "wrapped": ("x/data/benign/1.png x/data/malignant/1.png", "bm", "01"),
    "own names": ("x/bad/images/1.png x/mild/images/1.png", "bm", "01"),
    "train and test": ("Test/benign/1.png train/Benign/1.png train/malignant/1.png", "bbm", "012"),
    "sides within": ("benign/test/1.png benign/train/1.png malignant/val/1.png", "bbm", "012"),
    "patients": ("benign/ann/CC/1.png benign/bo/1.png malignant/Ann/1.png", "bbm", "010"),
    "patients above": ("ann/benign/1.png ann/malignant/1.png bo/benign/1.png", "bmb", "001"),
    "views": ("benign/CC/1.png benign/CC/2.png malignant/CC/1.png", "bbm", "012"),
    "mias names": ("benign/mdb001.png benign/mdb003.png malignant/mdb002.png", "bbm", "010"),
    "cbis names": ("benign/P_00038_CC.png benign/P_00041_CC.png m/P_00038_MLO.png", "bbm", "010"),
    "numbered": ("benign/img_aug_1.png benign/img_aug_2.png m/img_aug_1.png", "bbm", "012"),
    "named copies": ("benign/7.png benign/7_rot90_flip.png malignant/7_aug2.png", "bbm", "001"),
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_class_folders(layout, tmp_path):
    names, labels, groups = FOLDERS[layout]
    write_all(tmp_path, names.split())
    for junk in (".DS_Store", "Thumbs.db", "__MACOSX/benign/1.png", "benign/._1.png"):
        (tmp_path / junk).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / junk).write_text("junk")
    dataset = load_dataset(tmp_path)
    assert dataset.ids.tolist() == names.split()
    assert "".join(label[0] for label in dataset.labels) == labels
    assert len(dataset.classes) == 2
    assert "".join(map(str, dataset.groups)) == groups
    assert not dataset.notes


def test_what_is_not_used_is_named(tmp_path):
    write_all(tmp_path, ["a/1.png", "b/1.png", "b/2.pcx"])
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert "b/2.pcx" in load_dataset(tmp_path).notes[0]
    write(tmp_path / "stray.png", texture(0))
    with pytest.raises(InputError, match=r"no class folder: stray\.png"):
        load_dataset(tmp_path)
    with pytest.raises(InputError, match="MIAS and CBIS-DDSM only"):
        load_dataset("phantom", DataOptions(crops=True))


def test_masks_in_any_mode_are_merged_and_are_no_samples(tmp_path):
    write_all(tmp_path, ["benign/benign (1).png", "normal/normal (1).png"])
    left, top = np.zeros((2, 48, 40), bool)
    left[:, :9], top[:6] = True, True
    write(tmp_path / "benign/benign (1)_mask.png", left)
    write(tmp_path / "benign/benign (1)_mask_1.png", np.dstack([top[::2, ::2]] * 3) * np.uint8(255))
    dataset = load_dataset(tmp_path)
    assert dataset.notes == (
        "Only 2 of BUSI's 780 images are here.",
        "2 mask(s) belong to 1 image(s).",
    )
    np.testing.assert_array_equal(dataset.annotations[0].mask(48, 40), left | top)


@pytest.mark.parametrize(
    ("part", "copies"), [("", 3), ("Breast Cancer Dataset/Augmented Dataset", 2)]
)
def test_mammogram_mastery_copies_follow_their_original(part, copies, tmp_path):
    stems = [f"{label}/IMG ({n})" for label in ("Cancer", "Non-Cancer") for n in range(1, 6)]
    names = [f"Original Dataset/{stem}.jpg" for stem in stems]
    names += [f"Augmented Dataset/{s}{op}.jpg" for s in stems for op in ("", "_Fliplr", "_Dropout")]
    write_all(tmp_path / "Breast Cancer Dataset", names)
    dataset = load_dataset(tmp_path / part)
    assert (dataset.classes, dataset.positive) == (["cancer", "non-cancer"], "cancer")
    assert (len(dataset), dataset.group_count) == (10 * (copies + 1), 10)
    assert "Only 10 of Mammogram Mastery's 745" in dataset.notes[0]
    for protocol in ("grouped", "paper"):
        for split in protocol_splits(dataset, protocol, 5, 1, None, 0):
            assert (len(split.test), len(split.train)) == (2, 8 * (copies + 1))
            assert all("_" not in name for name in dataset.ids[split.test])
            assert not set(dataset.groups[split.train]) & set(dataset.groups[split.test])


def test_dicom_patient_ids_group_unless_they_are_a_placeholder(tmp_path):
    for ids, groups in ((["X1", "X2", "x1"], [0, 1, 0]), (["ANON"] * 3, [0, 1, 2])):
        for seed, name in enumerate(["a/1.2.840.7", "a/IM1", "b/2.DCM"]):
            write_dicom(tmp_path / name, texture(seed), 8, PatientID=ids[seed])
        assert load_dataset(tmp_path).groups.tolist() == groups


@pytest.fixture
def manifest(tmp_path):
    names = [f"images/scan{n}.png" for n in range(4)]
    write_all(tmp_path, names)
    return pd.DataFrame(
        {"Path": names, "Label": [*"BBMM"], "Patient": [7, 8, 7, 9], "Breast Density": [*"FGfF"]}
    )


PATHS = {
    "relative": lambda paths, _: paths,
    "absolute": lambda paths, root: f"{root}/" + paths,
    "windows": lambda paths, _: "C:\\Study\\" + paths.str.replace("/", "\\").str.upper(),
    "name alone": lambda paths, _: paths.str.removeprefix("images/"),
    "no extension": lambda paths, _: paths.str.removesuffix(".png"),
}


@pytest.mark.parametrize("name", ["list.csv", "list.xlsx"])
@pytest.mark.parametrize("spelling", PATHS)
def test_manifest(spelling, name, manifest, save, tmp_path):
    path = save(manifest.assign(Path=PATHS[spelling](manifest.Path, tmp_path)), name)
    for dataset in (load_dataset(path), load_dataset(tmp_path)):
        assert dataset.ids.tolist() == manifest.Path.tolist()
        assert dataset.labels.tolist() == ["benign"] * 2 + ["malignant"] * 2
        assert dataset.groups.tolist() == [0, 1, 0, 2]
        assert dataset.subgroups["breast_density"].tolist() == [*"FGFF"]


def test_manifest_faults(manifest, save, tmp_path):
    with pytest.raises(InputError, match=r"none of its images .* such as other_scan0\.png"):
        load_dataset(save(manifest.assign(Path="other_" + manifest.Path.str[7:])))
    with pytest.raises(InputError, match=r"line 6 .* images/scan0\.png is listed again"):
        load_dataset(save(pd.concat([manifest, manifest[:1].assign(Label="M")])))
    save(manifest[1:])
    assert load_dataset(tmp_path).notes[0].endswith("are left out: images/scan0.png.")


def test_a_table_beside_class_folders_adds_their_patients(save, tmp_path):
    write_all(tmp_path, ["benign/1.png", "benign/2.png", "malignant/3.png"])
    with pytest.raises(InputError, match="have no columns"):
        load_dataset(tmp_path, DataOptions(group="patient"))
    save("file,patient\n1.png,A\n2.png,B\n3.png,A\n")
    dataset = load_dataset(tmp_path)
    assert (dataset.labels[2], dataset.groups.tolist()) == ("malignant", [0, 1, 0])


def test_manifest_masks(manifest, save, tmp_path):
    write(tmp_path / "lesion.png", np.eye(48, 40, dtype=bool))
    dataset = load_dataset(save(manifest.assign(mask_path=["", "", "lesion.png", ""])))
    assert [a and a.mask(48, 40).sum() for a in dataset.annotations] == [None, None, 40, None]


def test_phantom_is_marked_and_always_the_same():
    first, second = load_dataset("phantom"), load_dataset("phantom")
    assert first.synthetic
    assert (len(first), first.group_count) == (96, 48)
    assert first.fingerprint() == second.fingerprint()


def test_busi(real_data):
    dataset = load_dataset(real_data / "busi")
    assert dataset.summary()["classes"] == {"benign": 437, "malignant": 210, "normal": 133}
    assert sum(len(annotation.masks) for annotation in dataset.annotations) == 798


def test_mias(mias):
    dataset = load_dataset(mias)
    assert dataset.summary()["classes"] == {"benign": 63, "malignant": 52, "normal": 207}
    assert dataset.groups.tolist() == [film // 2 for film in range(322)]
    assert (dataset.labels[143], dataset.subgroups["density"][0], dataset.notes) == (
        "malignant",
        "G",
        (),
    )
    assert dataset.annotations[0].circles == ((535, 1024 - 425, 197),)
    assert not any(dataset.annotations[film - 1] for film in (59, 212, 214, 216, 233, 245))


def test_mias_tables_in_every_place(mias, real_data, tmp_path):
    (tmp_path / "films").mkdir()
    for film in range(211, 216):
        shutil.copy(mias / f"mdb{film}.pgm", tmp_path / "films")

    def normal_films():
        return (load_dataset(tmp_path / "films").labels == "normal").sum()

    with pytest.raises(InputError, match=r"Put Info\.txt with them"):
        normal_films()
    shutil.copy(mias / "README", tmp_path / "films")
    before = normal_films()
    shutil.copy(real_data / "mias/Info_with_header.txt", tmp_path / "info.TXT")
    assert normal_films() == before + 2
    assert load_dataset(tmp_path).notes == (
        "Only 5 of MIAS's 322 films are here.",
        "1 patient(s) have only one of their two films.",
        "README gives mdb212, mdb214 another class; info.TXT is followed.",
    )
    (tmp_path / "info.TXT").write_text("mdb211 G NORM\n")
    with pytest.raises(InputError, match=r"no row for mdb212\.pgm"):
        normal_films()


def test_mias_crops_give_nothing_away_by_size_or_background(mias):
    dataset = load_dataset(mias, DataOptions(crops=True, task="abnormal"))
    assert dataset.summary()["classes"] == {"abnormal": 117, "normal": 207}
    assert dataset.group_count == 161
    assert {(info.height, info.width) for info in dataset.inputs.infos} == {(160, 160)}
    crops = np.asarray(dataset.inputs.resized(32))
    background = (crops < 0.1).mean(axis=(1, 2))
    assert roc_auc_score(dataset.labels == "abnormal", background) == pytest.approx(0.5, abs=0.06)
    # Masses are brighter than their surroundings, so a wrong y axis would show.
    masses = crops[np.isin(dataset.subgroups["lesion_type"], ["CIRC", "SPIC", "MISC"])]
    assert (masses[:, 13:19, 13:19].mean(axis=(1, 2)) > masses.mean(axis=(1, 2))).mean() > 0.9


def test_a_model_of_crops_predicts_on_crops(mias):
    assert new_images(mias, 16, None, crops=True)[0][:2] == ["mdb001.pgm#1", "mdb002.pgm#1"]
