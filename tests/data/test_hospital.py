"""Synthetic exports as hospitals deliver them: DICOM folders with a register, and small sites."""

import numpy as np
import pandas as pd
import pytest
from pictures import texture, write_all, write_dicom

from mammojax.data import DataOptions, load_dataset
from mammojax.data.loading import load_for_audit, load_unlabelled
from mammojax.data.privacy import without_names
from mammojax.data.tables.feature_file import write_feature_file
from mammojax.errors import InputError
from mammojax.models.class_matching import match_classes


def write_export(root, women):
    """Folders bear names, files are numbered, and only headers tell the ids and sides."""
    rows = []
    for woman in range(women):
        for n in range(4):
            side = "LR"[(n + woman // 2) % 2]
            path = f"Novak_{chr(97 + woman)}/IM{n}.dcm"
            accession = f"{2019 + woman % 2}/{woman // 2:04}"
            write_dicom(
                root / path,
                texture(4 * woman + n).astype("uint16"),
                PatientID=f"00{7100 + 3 * woman}",
                AccessionNumber=accession,
                StudyInstanceUID=f"1.2.3.{woman + 1}",
                ImageLaterality=side,
            )
            label = "malignant" if side == "LR "[woman % 3] else "benign"
            rows.append(
                (path, 7100 + 3 * woman, accession, {"L": "links", "R": "rechts"}[side], label)
            )
    return pd.DataFrame(rows, columns=["path", "Nummer", "Auftrag", "Seite", "Befund"])


@pytest.mark.parametrize("key", ["Nummer", "Auftrag"])
def test_a_register_of_breasts_joins_on_dicom_headers(key, tmp_path):
    truth = write_export(tmp_path, 8)
    register = truth[[key, "Seite", "Befund"]].drop_duplicates().sample(frac=1, random_state=0)
    register.to_csv(tmp_path / "register.csv", index=False)
    found = load_dataset(tmp_path)
    assert dict(zip(found.ids, found.labels, strict=True)) == dict(truth[["path", "Befund"]].values)
    assert (len(set(found.groups)), len(set(found.breasts))) == (8, 16)


def test_patients_folders_are_no_classes(tmp_path):
    write_export(tmp_path / "dicom", 4)
    write_all(tmp_path / "png", [f"Novak_{c}/{n}.png" for c in "abcdefghijkl" for n in range(2)])
    for root in tmp_path / "dicom", tmp_path / "png":
        assert "Novak" not in str(load_for_audit(root, DataOptions())[0].summary())
        with pytest.raises(InputError, match="look like patients"):
            load_dataset(root)


@pytest.fixture
def sites(tmp_path):
    paths = [tmp_path / "nord.csv", tmp_path / "west.csv"]
    for at, classes in enumerate([["benign", "malignant"], ["benign"] * 2]):
        sizes = [at + 0.37 * (7 * n % 20) for n in range(20)]
        pd.DataFrame({"Größe": sizes, "Befund": classes * 10}).to_csv(paths[at], index=False)
    return paths


def test_a_site_without_cancers_is_pooled_and_its_name_can_be_hidden(sites):
    pooled = load_dataset(sites)
    assert pooled.labels[20:].tolist() == ["benign"] * 20
    assert pooled.column("site").tolist() == ["nord.csv"] * 20 + ["west.csv"] * 20
    hidden = without_names(pooled)
    assert hidden.sites.tolist() == ["set 1"] * 20 + ["set 2"] * 20
    assert hidden.roles["set 2: Befund"] == "label"


def test_the_folds_of_an_audit_that_hides_names_are_read_back(sites, cli, tmp_path):
    data = [f"--data={path}" for path in sites]
    assert cli("audit", *data, f"--workdir={tmp_path}/audit", "--hide-names")[0] == 0
    path = tmp_path / "audit/samples.csv"
    folds = load_dataset(sites, DataOptions(fold=str(path))).given_folds
    assert folds.tolist() == pd.read_csv(path)["fold"].tolist()


def test_merged_classes_match_named_ones():
    merged, named = ["negative", "positive"], ["benign", "malignant"]
    found = match_classes(merged, named, "", "positive", "malignant")
    assert found.theirs == {"benign": "negative", "malignant": "positive"}
    found = match_classes(named, merged, "", "malignant", "positive")
    assert found.theirs == {"negative": "benign", "positive": "malignant"}


def test_one_exam_has_its_breasts_and_their_rows(tmp_path):
    truth = write_export(tmp_path, 8).assign(Dichte=lambda own: 10 * own["Seite"].str.len())
    truth[["Nummer", "Seite", "Dichte"]].drop_duplicates().to_csv(tmp_path / "t.csv", index=False)
    folder, expected = tmp_path / "Novak_c", truth[truth["path"].str.startswith("Novak_c")]
    assert load_unlabelled(folder, DataOptions(), None, [16]).breasts.tolist() == [0, 1, 0, 1]
    options = DataOptions(table=str(tmp_path / "t.csv"))
    found = load_unlabelled(folder, options, {"Dichte": None}, [16])
    assert found.clinical.values.ravel().tolist() == expected["Dichte"].tolist()


def test_a_models_feature_is_never_the_label(sites):
    with pytest.raises(InputError, match="cannot also be the label"):
        load_dataset(sites[0], schema={"Größe": None, "Befund": ["benign", "malignant"]})


def test_an_export_keeps_its_columns_and_ignores_no_key_in_silence(tmp_path):
    truth = write_export(tmp_path / "scans", 8).assign(cancer=lambda own: own["Befund"] != "benign")
    truth[["path", "Seite", "cancer"]].to_csv(tmp_path / "scans/t.csv", index=False)
    images, path = load_dataset(tmp_path / "scans"), tmp_path / "features.npz"
    write_feature_file(path, images, np.eye(len(images)), "noise")
    found = load_dataset(path, DataOptions(label="Seite"))
    assert (found.column("seite").tolist(), found.disease) == (truth["Seite"].tolist(), "malignant")
    assert "data.label" in found.notes[-1]
    with pytest.raises(InputError, match="needs the images"):
        load_dataset(path, DataOptions(features=("Seite",)))
