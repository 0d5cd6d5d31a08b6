"""CBIS-DDSM, the skooch patches, TFDS and BreastMNIST, on synthetic images in their layouts."""

import functools
import hashlib
import http.server
import io
import socket
import struct
import threading

import cv2
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from pictures import texture, write, write_all, write_dicom
from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

from mammojax.commands.audit import audit
from mammojax.data import DataOptions, load_dataset
from mammojax.data.readers import breastmnist
from mammojax.errors import InputError
from mammojax.selection.splits import protocol_splits

UID = "1.3.6.1.4.1.9590."
# patient, film, lesion, pathology; table
LESIONS = [
    (1, 10, 1, "BENIGN_WITHOUT_CALLBACK", "mass_case_description_train_set"),
    (2, 20, 1, "BENIGN", "mass_case_description_train_set"),
    (2, 20, 2, "MALIGNANT", "mass_case_description_train_set"),
    (1, 30, 1, "MALIGNANT", "calc_case_description_test_set"),
    (3, 40, 1, "BENIGN", "calc_case_description_test_set"),
]


def write_descriptions(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for table in {lesion[-1] for lesion in LESIONS}:
        rows = [
            {
                "patient_id": f"P_{patient:05d}",
                "breast_density" if "mass" in table else "breast density": 3,
                "left or right breast": "LEFT",
                "image view": "CC" if film < 30 else "MLO",
                "abnormality id": lesion,
                "abnormality type": table[:4],
                "pathology": pathology,
                "image file path": f"x/study{film}/{UID}{film}/000000.dcm",
                "cropped image file path": f"x/s/{UID}{film + lesion}/000000.dcm\n",
                "ROI mask file path": f"x/s/{UID}{film + lesion}/000001.dcm\n",
            }
            for patient, film, lesion, pathology, name in LESIONS
            if name == table
        ]
        pd.DataFrame(rows).to_csv(folder / f"{table}.csv", index=False)


@pytest.fixture(params=["kaggle", "tcia"])
def cbis(request, tmp_path):
    """The last lesion's files are absent, and crops and masks come in either order."""

    def save(series, number, pixels):
        if request.param == "kaggle":
            write(tmp_path / f"jpeg/{UID}{series}/{number}-172.jpg", pixels)
        else:
            path = tmp_path / f"CBIS-DDSM/Mass_P_00009/study/1.000-images-{series}/1-{number}.dcm"
            write_dicom(path, pixels, 8, SeriesInstanceUID=f"{UID}{series}")

    write_descriptions(tmp_path / "csv")
    mask = np.zeros((24, 20), np.uint8)  # Half the film's size.
    mask[8:16, 8:16] = 255
    for _, film, lesion, _, _ in LESIONS[:-1]:
        save(film, 1, texture(film))
        save(film + lesion, lesion, texture(film + lesion, 30, 30))
        save(film + lesion, 3 - lesion, mask)
    return tmp_path


def test_cbis_whole_images(cbis):
    for path in (cbis, next(p for p in cbis.iterdir() if p.name != "csv")):
        dataset = load_dataset(path)
        found = sorted(zip(dataset.official_split, dataset.labels, strict=True))
        assert found == [("test", "malignant"), ("train", "benign"), ("train", "malignant")]
        assert dataset.group_count == 2
        assert dataset.annotations[0].mask(48, 40).sum() == pytest.approx(16 * 16, abs=8)
        assert "1 patient(s) are in both the official" in dataset.notes[1]
        assert dataset.notes[2].startswith("1 of 5 rows match no file")
        assert "P_00003_LEFT_MLO_1" in dataset.notes[2]


def test_cbis_crops_are_told_from_masks_by_content(cbis):
    dataset = load_dataset(cbis, DataOptions(crops=True))
    assert dataset.summary()["classes"] == {"benign": 2, "malignant": 2}
    assert {(info.height, info.width) for info in dataset.inputs.infos} == {(30, 30)}


def test_cbis_exported_into_class_folders_keeps_its_patients(tmp_path):
    write_descriptions(tmp_path)
    write_all(tmp_path, ["benign/P_00001_CC.png", "benign/P_00002_CC.png", "malignant/P_00001.png"])
    assert load_dataset(tmp_path).groups.tolist() == [0, 1, 0]


def test_cbis_real_tables_have_31_patients_on_both_sides(real_data, tmp_path):
    tables = sorted((real_data / "cbis-ddsm").glob("*_set.csv"))
    (tmp_path / "data/csv").mkdir(parents=True)
    for table in tables:
        (tmp_path / "data/csv" / table.name).write_bytes(table.read_bytes())
    series = pd.concat(map(pd.read_csv, tables))["image file path"].str.split("/").str[2].unique()
    rng = np.random.default_rng(0)
    for uid in series:
        write(tmp_path / f"data/jpeg/{uid}/1-1.jpg", rng.integers(256, size=(8, 8), dtype=np.uint8))
    findings = audit(tmp_path / "data", tmp_path / "audit")
    assert findings["official_split"]["patients_on_both_sides"] == 31
    assert (findings["data"]["samples"], findings["data"]["groups"]) == (3103, 1566)


def test_skooch(tmp_path):
    patches = np.stack([texture(seed, 299, 299) for seed in range(7)])
    patches[4] = np.rot90(patches[3])
    records = tmp_path / "training10_0/training10_0.tfrecords"
    records.parent.mkdir()
    with records.open("wb") as file:
        for label, patch in enumerate(patches[:5]):
            example = Example()
            example.features.feature["image"].bytes_list.value.append(patch.tobytes())
            example.features.feature["label"].int64_list.value.append(label)
            example.features.feature["label_normal"].int64_list.value.append(int(label > 0))
            content = example.SerializeToString()
            file.write(struct.pack("<QI", len(content), 0) + content + bytes(4))
    (tmp_path / "cv10_data").mkdir()
    np.save(tmp_path / "cv10_data/cv10_data.npy", patches[5:, :, :, None])
    np.save(tmp_path / "cv10_labels.npy", [0, 3])

    dataset = load_dataset(tmp_path)
    assert "".join(label[0] for label in dataset.labels) == "nbbmmnm"
    assert dataset.official_split.tolist() == ["train"] * 5 + ["test"] * 2
    assert dataset.groups.tolist() == [0, 1, 2, 3, 3, 4, 5]
    assert dataset.official_only
    assert any("another source" in note for note in dataset.notes)
    (split,) = protocol_splits(dataset, "grouped", 2, 1, None, 0)
    assert split.test.tolist() == [5, 6]
    np.testing.assert_allclose(dataset.inputs.resized(299), patches / 255, atol=1e-6)
    records.write_bytes(records.read_bytes()[:-1000])
    with pytest.raises(InputError, match=r"training10_0\.tfrecords: cut short"):
        load_dataset(tmp_path)


@pytest.fixture
def build_tfds(tmp_path, monkeypatch):
    """Stores 16-bit images under TFDS's own writer. Study n0 has patches labelled 0 to 4."""
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    names = "BACKGROUND BENIGN_CALCIFICATION BENIGN_MASS MALIGNANT_CALCIFICATION MALIGNANT_MASS"
    features = {
        "id": tfds.features.Text(),
        "image": tfds.features.Image(shape=(None, None, 1), dtype=np.uint16),
        "label": tfds.features.ClassLabel(names=names.split()),
    }

    def examples(*films):
        for seed in (film + label for film in films for label in range(5)):
            png = cv2.imencode(".png", texture(seed).astype(np.uint16) * 16 + 1)[1]
            name = f"study{seed // 10}0/series/patch_{seed}"
            yield name, {"id": name, "image": io.BytesIO(png), "label": seed % 10}

    def build(set_name):
        with tfds.core.registered.skip_registration():

            class Builder(tfds.core.GeneratorBasedBuilder):
                name, VERSION = set_name, tfds.core.Version("99.0.0")
                BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="patches"),)
                _generate_examples = staticmethod(examples)

                def _info(self):
                    return tfds.core.DatasetInfo(
                        builder=self, features=tfds.features.FeaturesDict(features)
                    )

                def _split_generators(self, _):
                    return {
                        "train": examples(10, 20),
                        "validation": examples(30),
                        "test": examples(40),
                    }

        Builder(data_dir=tmp_path, file_format="array_record").download_and_prepare()
        return f"tfds:{set_name}/patches:99.0.0"

    return build


def test_tfds_keeps_sixteen_bits_and_its_class_names(build_tfds):
    dataset = load_dataset(build_tfds("own_set"))
    assert (len(dataset), len(dataset.classes), dataset.inputs.depth) == (20, 5, 12)
    assert dataset.inputs.sources[0].decode().pixels.max() == pytest.approx(4081 / 4095)
    assert len(load_dataset("tfds:own_set")) == 20


@pytest.mark.parametrize("name", ["absent", "mnist", "curated_breast_imaging_ddsm/patches"])
def test_tfds_downloads_nothing(name, tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    monkeypatch.setattr(tfds.core.DatasetInfo, "initialize_from_bucket", attempts.append)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=f"Prepare it with `tfds build {name} "):
        load_dataset(f"tfds:{name}")
    assert not attempts
    assert not list(tmp_path.iterdir())


def test_tfds_cbis_keeps_its_split_unless_the_tables_name_patients(build_tfds, tmp_path):
    name = build_tfds("curated_breast_imaging_ddsm")
    dataset = load_dataset(name)
    assert dataset.summary()["classes"] == {"benign": 8, "malignant": 8, "normal": 4}
    (split,) = protocol_splits(dataset, "grouped", 3, 1, None, 0)
    assert {patch[:7] for patch in dataset.ids[split.test]} == {"study40"}

    write_descriptions(tmp_path)
    dataset = load_dataset(name)
    assert dataset.group_count == len(protocol_splits(dataset, "grouped", 3, 1, None, 0)) == 3


def test_breastmnist_label_zero_is_malignant(real_data):
    dataset = load_dataset(real_data / "breastmnist/breastmnist.npz")
    assert dataset.summary()["classes"] == {"malignant": 210, "non-malignant": 570}
    assert len(protocol_splits(dataset, "paper", 5, 1, None, 0)[0].test) == 156
    content = (real_data / "breastmnist/breastmnist.npz").read_bytes()
    assert f"md5:{hashlib.md5(content).hexdigest()}" == breastmnist.CHECKSUM


def test_breastmnist_download_is_checked_and_kept(tmp_path, monkeypatch):
    arrays = {}
    for seed, part in enumerate(("train", "val", "test")):
        arrays |= {f"{part}_images": [texture(seed, 28, 28)], f"{part}_labels": [[seed % 2]]}
    np.savez(tmp_path / "b.npz", **arrays)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MAMMOJAX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(breastmnist, "URL", f"http://127.0.0.1:{server.server_port}/b.npz")
        try:
            with pytest.raises(InputError, match="hash"):
                load_dataset("breastmnist")
            checksum = hashlib.md5((tmp_path / "b.npz").read_bytes()).hexdigest()
            monkeypatch.setattr(breastmnist, "CHECKSUM", f"md5:{checksum}")
            assert len(load_dataset("breastmnist")) == 3
        finally:
            server.shutdown()
    assert load_dataset("breastmnist").labels[0] == "malignant"
