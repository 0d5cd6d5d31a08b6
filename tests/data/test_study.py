"""Breasts, exams and sites; pooling; and folds that can be shared."""

import numpy as np
import pandas as pd
import pytest
from pictures import texture, write, write_all, write_dicom

from mammojax.data import DataOptions, load_dataset
from mammojax.data.loading import load_unlabelled
from mammojax.errors import InputError
from mammojax.selection.splits import protocol_splits


def read(path, **options):
    return load_dataset(path, DataOptions(**options))


def same(first, second):
    return np.array_equal(pd.factorize(np.asarray(first))[0], pd.factorize(np.asarray(second))[0])


def folds_of(dataset, protocol="grouped", seed=0):
    folds = np.empty(len(dataset), int)
    for split in protocol_splits(dataset, protocol, 5, 1, None, seed):
        folds[split.test] = split.fold
        assert not set(dataset.groups[split.train]) & set(dataset.groups[split.test])
    return folds


def screening(women=12):
    """Two exams of each woman, with two views of each breast. Labels are by breast."""
    rng, row = np.random.default_rng(0), np.arange(8 * women)
    return pd.DataFrame(
        {
            "patient_id": 1000 + row // 8,
            "study_id": [f"S{7 * n + 50}" for n in row // 4],
            "laterality": np.array(["L", "R"])[row // 2 % 2],
            "view": np.array(["CC", "MLO"])[row % 2],
            "hospital": np.array(["north", "south"])[row // 8 % 2],
            "age": rng.integers(40, 80, 2 * women)[row // 4],
            "label": rng.choice(["benign", "malignant"], 4 * women)[row // 2],
        }
    )


@pytest.mark.parametrize("source", ["columns", "names", "dates", "headers", "table"])
def test_the_hierarchy_comes_from_any_source(source, save, tmp_path):
    truth = screening()
    for n, r in enumerate(truth.itertuples()):
        name = f"{r.label}/{n}"
        if source == "names":
            name = f"{r.label}/{r.patient_id}/exam{r.study_id[1:]}/{r.laterality}{r.view}"
        elif source == "dates":
            name = f"{r.label}/{r.patient_id}_{2019 + n // 4 % 2}0304_{r.laterality}_{r.view}"
        truth.loc[n, "path"] = name = name + (".dcm" if source == "headers" else ".png")
        if source == "headers":
            tags = {"PatientID": str(r.patient_id), "StudyInstanceUID": f"1.2.{r.study_id[1:]}"}
            tags |= {"ImageLaterality": r.laterality, "InstitutionName": r.hospital}
            write_dicom(tmp_path / name, texture(n), 8, ViewPosition=r.view, **tags)
        elif source != "table":
            write(tmp_path / name, texture(n))
    if source == "table":
        dataset = read(save(truth.drop(columns="path").assign(x=np.arange(96) * 0.37 % 1)))
    else:
        dataset = read(save(truth) if source == "columns" else tmp_path)
        truth = truth.set_index("path").loc[dataset.ids]
    assert same(dataset.patients, truth.patient_id)
    assert same(dataset.exams, truth.study_id)
    assert same(dataset.breasts, truth.study_id + truth.laterality)
    assert dataset.level == "breast"
    assert (
        dataset.sites is None
        if source in ("names", "dates")
        else same(dataset.sites, truth.hospital)
    )


def test_clinical_columns_and_sites_of_images(save, tmp_path):
    table = screening(6).assign(path=[f"{n}.png" for n in range(48)])
    write_all(tmp_path, table.path)
    save(table)
    dataset = read(tmp_path, features=("Age", "view"))
    assert dataset.clinical.values.tolist() == [
        [r.age, r.view == "CC", r.view == "MLO"] for r in table.itertuples()
    ]
    assert dataset.fingerprint() != read(tmp_path).fingerprint()
    assert same(folds_of(dataset, "sites"), table.hospital)
    save(table.assign(label=""))
    new = load_unlabelled(tmp_path, DataOptions(), dataset.clinical.schema, [16])
    np.testing.assert_array_equal(new.clinical.values, dataset.clinical.values)
    assert same(new.breasts, dataset.breasts)


def test_pooling_matches_classes_and_duplicates_but_no_numbers(tmp_path):
    for seed in range(24):
        write(
            tmp_path / f"a/{('normal', 'benign', 'malignant')[seed % 3]}/patient_{seed}.png",
            texture(seed),
        )
        picture = np.fliplr(texture(0)) if seed == 5 else texture(100 + seed)
        write(tmp_path / f"b/{('Cancer', 'Non-Cancer')[seed % 2]}/patient_{seed}.png", picture)
    dataset = read([tmp_path / "a", tmp_path / "b"])
    assert dataset.summary()["classes"] == {"malignant": 20, "non-malignant": 28}
    assert (dataset.summary()["patients"], dataset.group_count) == (48, 47)
    assert [len(s.train) for s in protocol_splits(dataset, "sites", 5, 1, None, 0)] == [23, 23]
    assert dataset.ids[0] == "a/benign/patient_1.png"
    with pytest.raises(InputError, match="once"):
        read([tmp_path / "a", tmp_path / "a"])


def test_pooled_tables_keep_their_common_columns(patients, save):
    first = patients.assign(kind=np.resize(["a", "b"], len(patients)), extra=0.5)
    second = patients.rename(columns=str.upper).assign(KIND="c", SIZE=patients["size"] + 1)
    second["cancer"] = (second.pop("DIAGNOSIS") == "malignant") * 1
    dataset = read([save(first, "a.csv"), save(second, "b.csv")])
    assert dataset.inputs.schema == {"size": None, "texture": None, "shape": None, "kind": [*"abc"]}
    assert dataset.inputs.values[-1].tolist() == [*second.iloc[-1, 1:4], 0, 0, 1]
    assert dataset.group_count == 180
    assert ((dataset.labels == dataset.positive) == np.tile(second.cancer, 2)).all()
    coded = save(
        second.rename(columns={"cancer": "target"}).assign(target=second.cancer + 1), "c.csv"
    )
    with pytest.raises(InputError, match=r"data\.positive"):
        read([save(first, "a.csv"), coded])
    assert (
        read([save(first, "a.csv"), coded], positive="2").labels == "positive"
    ).sum() == 2 * second.cancer.sum()


def test_folds_depend_on_the_samples_groups_and_seed_alone(save, tmp_path):
    rng, woman = np.random.default_rng(0), np.arange(400) // 2
    table = pd.DataFrame({"patient_id": [f"P{n + 1:04d}" for n in woman], "x": rng.random(400)})
    table["label"] = rng.choice(["normal", "benign", "malignant"], 200)[woman]
    folds = folds_of(read(save(table)))
    assert np.ptp(pd.crosstab(folds, table.label).to_numpy(), axis=0).max() <= 2
    assert np.mean(folds_of(read(save(table)), seed=1) == folds) < 0.35
    order = rng.permutation(400)
    assert (folds_of(read(save(table.iloc[order]), task="abnormal")) == folds[order]).all()

    names = [
        f"{r.label}/{int(r.patient_id[1:])}_{'ab'[r.Index % 2]}.png" for r in table.itertuples()
    ]
    images = read(write_all(tmp_path / "images", names))
    assert (folds_of(images) == pd.Series(folds, names)[images.ids]).all()
    other = table.assign(label=rng.choice(["benign", "malignant"], 200)[woman])[:300]
    assert np.mean(folds_of(read(save(other))) == folds[:300]) > 0.6


def test_given_folds_are_used_unless_they_split_a_patient(patients, save):
    given = pd.factorize(patients.patient_id)[0] % 4
    dataset = read(save(patients.assign(Part=given + 1)), fold="part")
    assert (folds_of(dataset) == given).all()
    assert "Part" not in dataset.inputs.schema
    file = save(pd.DataFrame({"id": dataset.ids, "fold": given})[::-1], "folds.csv")
    assert (folds_of(read(save(patients), fold=str(file))) == given).all()
    with pytest.raises(InputError, match=r"splits \d+ patient"):
        read(save(patients.assign(part=patients.index % 4)), fold="part")
