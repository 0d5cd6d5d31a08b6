"""Finding the patient by how names and columns behave."""

from pathlib import Path

import cv2
import layouts
import numpy as np
import pandas as pd
import pytest
from pictures import texture, write, write_all, write_dicom

from mammojax.data import DataOptions, load_dataset
from mammojax.data.identity.keys import find_keys
from mammojax.data.readers.paths import read_paths
from mammojax.data.tables.reading import table_dataset
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError


def keys_in(ids, looks=None, **options):
    found = read_paths(Path(), ids, DataOptions(**options))
    looks = np.zeros((len(ids), 0)) if looks is None else looks
    return find_keys(found.clues, found.labels, lambda rows, _: looks[rows], found.subsets)


def is_split(patient, groups):
    return pd.Series(groups).groupby(patient).nunique().max() > 1


def same(first, second):
    return np.array_equal(pd.factorize(np.asarray(first))[0], pd.factorize(np.asarray(second))[0])


def test_no_layout_of_paths_splits_a_patient_or_takes_a_decoy_for_one():
    refused, faults = 0, []
    for seed in range(300):
        rng = np.random.default_rng([1, seed])
        ids = layouts.paths(rng, made := layouts.study(rng))
        found = keys_in(ids, made.looks)
        refused += bool(found.rivals)
        if not (found.rivals or same(found.groups, made.patient)):
            faults.append((seed, ids[0], is_split(made.patient, found.groups), found.roles))
    assert faults == []
    assert refused <= 30


def test_no_layout_of_columns_splits_a_patient_or_takes_a_decoy_for_one():
    refused, faults = 0, []
    for seed in range(200):
        rng = np.random.default_rng([2, seed])
        frame, _ = layouts.table(rng, made := layouts.study(rng))
        cells = frame.astype("str").reset_index(drop=True)
        try:
            dataset = table_dataset(Sheet("t", cells, True), DataOptions())
        except InputError:
            refused += 1
            continue
        features = {name for name in dataset.inputs.schema if name.startswith("x_")}
        if not same(dataset.groups, made.patient[frame.index]) or len(features) < 8:
            faults.append((seed, frame.iloc[0].to_dict(), dataset.roles))
    assert faults == []
    assert refused <= 20


LABELS = np.random.default_rng(0).choice(["benign", "malignant"], 40)
# The path of patient p's image v, of class c.
SPELLINGS = {
    "leading zeros": lambda c, p, v: f"{c}/{p + 1:0{1 + v}d}_{v}.png",
    "breasts of two classes": lambda c, p, v: (
        f"{LABELS[(p + v // 2) % 40]}/{p + 700}_{'LR'[v // 2]}_{v}.png"
    ),
    "run-on side": lambda c, p, v: f"{c}/A{p + 1}{('LCC', 'RCC', 'LMLO', 'RMLO')[v]}.png",
    "run-on number": lambda c, p, v: f"{c}/{3000 + 7 * p}0{v}.png",
    "under years": lambda c, p, v: f"{c}/{2010 + p % 5 + 2 * v}/patient_{p}.png",
    "above dates": lambda c, p, v: f"w{p}/{c}/2020-{v + 1}-{p % 28 + 1}/im.png",
    "under views": lambda c, p, v: f"{c}/view{'abcd'[v]}/{p + 1}.png",
    "folder or name": lambda c, p, v: f"{c}/{p + 300}{'/_'[v % 2]}{'abcd'[v]}.png",
    "names of two lengths": lambda c, p, v: f"{c}/{'new scan ' * (v % 2)}{p + 300} {v}.png",
    "two parts": lambda c, p, v: f"{c}/{'ABCDEFG'[p % 7]}_{p // 7}_{'wxyz'[v]}.png",
    "numbers like ages": lambda c, p, v: f"{c}/{p + 30}-{v}.png",
    "another script": lambda c, p, v: f"{c}/病例{p + 1}_图{v}.png",
    "exams of a patient": lambda c, p, v: f"{c}/{p + 500}_{9000 + 2 * p + v // 2}_{v % 2}.png",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_is_found_in_any_spelling(spelling):
    ids = [SPELLINGS[spelling](LABELS[p], p, v) for p in range(40) for v in range(4)]
    assert same(keys_in(ids).groups, np.arange(160) // 4)


def test_numbers_that_restart_and_decoys_join_nobody():
    rng = np.random.default_rng(0)
    for name in ("{n}", "{c} ({n})", "{age}_{n}", "{year}/{n}", "{scanner}/T{stage}_{n}", "{time}"):
        ids = [
            f"{c}/{name}.png".format(
                c=c,
                n=n,
                age=rng.integers(40, 80),
                year=rng.integers(2000, 2020),
                scanner=rng.choice(["ge", "hologic", "fuji"]),
                stage=rng.integers(1, 5),
                time=pd.Timestamp("2020") + pd.Timedelta(int(rng.integers(10**7)), "s"),
            )
            for c, count in (("benign", 150), ("malignant", 90))
            for n in range(1, count)
        ]
        assert not keys_in(ids).keys, name


def test_crossed_parts_without_evidence_need_a_pattern(tmp_path):
    rng = np.random.default_rng(0)
    grid = [(a, b) for a in range(1, 13) for b in range(1, 13)]
    write_all(tmp_path, [f"{rng.choice(['benign', 'malignant'])}/{a}_{b}.png" for a, b in grid])
    with pytest.raises(InputError, match=r"could be the patient.*data\.pattern"):
        load_dataset(tmp_path)
    dataset = load_dataset(tmp_path, DataOptions(pattern="{label}/*_{patient}"))
    assert same(dataset.groups, [name.split("_")[1] for name in dataset.ids])
    assert dataset.roles["{patient}"] == "patient"
    for pattern, message in (("{pateint}_*", "must name some of"), ("{patient}-*", "do not fit")):
        with pytest.raises(InputError, match=message):
            load_dataset(tmp_path, DataOptions(pattern=pattern))


def test_group_adds_and_ignore_never_removes(patients, save):
    path = save(patients.assign(visit=np.arange(len(patients)) + 500))
    for options in ({"group": "visit"}, {"ignore": ("patient_id",)}):
        assert same(load_dataset(path, DataOptions(**options)).groups, patients.patient_id)
    families = patients.assign(kin=pd.factorize(patients.patient_id)[0] // 30)
    assert load_dataset(save(families), DataOptions(group="kin")).group_count == 3


def test_headers_folders_and_tables_all_merge(tmp_path, save):
    for n in range(24):
        header = {"PatientID": "ANON" if n < 20 else "", "StudyInstanceUID": f"1.2.3.{n // 2}"}
        write_dicom(tmp_path / f"{LABELS[n // 8]}/{n}.dcm", texture(n), 8, **header)
    assert load_dataset(tmp_path).group_count == 12
    save(pd.DataFrame({"file": np.arange(24), "Patient": [1, 2, 2, 3, *range(4, 24)]}))
    dataset = load_dataset(tmp_path)
    assert (dataset.group_count, dataset.roles["DICOM StudyInstanceUID"]) == (11, "study")


def test_frames_of_a_sweep_join_though_their_speckle_differs(tmp_path):
    for woman in range(20):
        rng = np.random.default_rng(woman)
        tissue = cv2.GaussianBlur(rng.normal(size=(128, 200)), (0, 0), 14, sigmaY=3)
        tissue += cv2.GaussianBlur(rng.normal(size=(128, 1)), (0, 0), 3) / 6  # Her skin and fat.
        for frame in range(3):
            speckle = cv2.GaussianBlur(rng.normal(size=(128, 160)), (0, 0), 2, sigmaY=0.7)
            scan = 110 + 30 * tissue[:, 4 * frame :][:, :160] / tissue.std() + 70 * speckle
            write(
                tmp_path / f"{LABELS[woman]}/{rng.bytes(5).hex()}.png",
                scan.clip(0, 255).astype("u1"),
            )
    dataset = load_dataset(tmp_path)
    assert len(set(dataset.duplicates)) == 60
    assert "neighbouring frames" in dataset.grouped_by
    assert 20 <= dataset.group_count <= 26
    assert not is_split(dataset.groups, dataset.labels)
