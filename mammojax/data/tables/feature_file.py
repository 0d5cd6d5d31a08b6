"""The `.npz` file that the `features` command writes, which is also a data set."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data.dataset import Dataset, running_numbers
from mammojax.data.tables.features import Features
from mammojax.errors import InputError
from mammojax.files import atomic
from mammojax.files.ours import is_feature_file as is_feature_file

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**30

_FACTS = ("grouped_by", "positive", "official_only", "synthetic")
_OPTIONAL = ("patients", "exams", "breasts", "fold_keys", "sites", "strata")
_KEYS = ("about", "features", "ids", "labels", "groups", "originals", "official_split", *_OPTIONAL)
_SUBGROUP = "subgroup_"


def write_feature_file(path: Path, dataset: Dataset, features: np.ndarray, made_by: str) -> None:
    facts = {key: getattr(dataset, key) for key in (*_FACTS, "disease")}
    texts = {
        "ids": dataset.ids,
        "labels": dataset.labels,
        "official_split": dataset.official_split,
        **{_SUBGROUP + name: values for name, values in dataset.subgroups.items()},
        "about": np.array(json.dumps({"format": FORMAT_VERSION, "made_by": made_by, **facts})),
    }
    arrays: dict[str, Any] = {
        "features": features,
        "groups": dataset.groups,
        "originals": dataset.originals,
    }
    for key in _OPTIONAL:
        if (values := getattr(dataset, key)) is not None:
            (texts if values.dtype == object else arrays)[key] = values
    # Plain strings, so that loading needs no pickle.
    arrays |= {key: values.astype(str) for key, values in texts.items()}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def is_plain_export(path: Path) -> bool:
    """Whether this is an export that nothing has been added to."""
    if not (is_feature_file(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
    return all(key in _KEYS or key.startswith(_SUBGROUP) for key in keys)


def read_feature_file(path: Path) -> Dataset:
    try:
        with np.load(path) as file:
            if sum(entry.file_size for entry in file.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**30} GB")
            arrays = {key: file[key] for key in file}
        about, values = json.loads(arrays.pop("about").item()), arrays.pop("features")
        if about["format"] > FORMAT_VERSION:
            raise ValueError("it was written by a newer version of mammojax")
        if values.ndim != 2 or any(column.shape != (len(values),) for column in arrays.values()):
            raise ValueError("its arrays differ in length")
        text: dict[str, Any] = {key: column.astype(object) for key, column in arrays.items()}
        subgroups = {
            key.removeprefix(_SUBGROUP): text[key] for key in text if key.startswith(_SUBGROUP)
        }
        return Dataset(
            name=str(path),
            # Named for their maker, so that a model takes no other backbone's features.
            inputs=Features(
                values, dict.fromkeys(f"{about['made_by']} {i}" for i in range(values.shape[1]))
            ),
            ids=text["ids"],
            labels=text["labels"],
            groups=running_numbers(arrays["groups"]),
            **{key: text[key] for key in ("sites", "strata") if key in text},
            **{key: arrays[key] for key in _OPTIONAL[:4] if key in arrays},
            originals=arrays["originals"],
            official_split=text["official_split"],
            subgroups=subgroups,
            cells=pd.DataFrame(subgroups, dtype="str"),
            disease=about.get("disease"),
            **{key: about[key] for key in _FACTS},
        )
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as exported features: {error}.") from error
