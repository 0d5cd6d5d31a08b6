"""Each trial's samples and splits, read once into one file that any machine can train from."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.dataset import running_numbers
from mammojax.data.images.collection import Images, require_readable, survey
from mammojax.data.images.sources import FileSource
from mammojax.files import atomic
from mammojax.selection.splits import protocol_splits

SEED, FOLDS, HOLD_OUTS = 0, 5, 10
# RSNA's folders, and how many images of each Mammogram Mastery has.
MASTERY = {"malignant": 125, "benign": 620}


class Source(NamedTuple):
    path: str
    """Under DATA."""
    test_size: float
    sizes: tuple[int, ...] = ()
    options: DataOptions = DataOptions()


MIAS = "mias/all-mias"
SOURCES = {
    "wdbc": Source("wisconsin/wdbc.data", 0.3),
    "wisconsin": Source("wisconsin/breast-cancer-wisconsin.data", 0.3),
    "mias": Source(MIAS, 0.3, (128,)),
    "mias-abnormal": Source(MIAS, 0.2, (64, 128), DataOptions(task="abnormal")),
    "mias-crops": Source(MIAS, 0.2, (100,), DataOptions(task="abnormal", crops=True)),
    "busi": Source("busi", 0.2, (128,)),
    "rsna": Source("rsna/images", 0.2, (128,)),
}


class Samples(NamedTuple):
    """`inputs` are a table under 0, or 8-bit images under their size. Tests are masks of rows."""

    inputs: dict[int, np.ndarray]
    classes: list[str]
    positive: str
    y: np.ndarray
    groups: np.ndarray
    density: np.ndarray
    tests: dict[str, np.ndarray]
    digest: str


def prepare(name: str, data: Path, folder: Path) -> None:
    """Write the samples' file, unless it is there."""
    if (path := folder / f"{name}.npz").exists():
        return
    source = SOURCES[name]
    if name == "rsna":
        dataset = like_mastery(data / source.path, source.sizes)
    else:
        dataset = load_dataset(data / source.path, source.options, source.sizes)
    arrays = {
        f"inputs{size}": np.rint(255 * np.asarray(dataset.inputs.resized(size))).astype(np.uint8)
        for size in source.sizes
    } or {"inputs0": dataset.inputs.values}
    for protocol, repeats in ("paper", HOLD_OUTS), ("grouped", 1):
        splits = protocol_splits(dataset, protocol, FOLDS, repeats, source.test_size, SEED)
        arrays[protocol] = np.array([np.isin(range(len(dataset)), own.test) for own in splits])
    arrays |= {
        "labels": dataset.labels.astype(str),
        "positive": np.array(str(dataset.positive)),
        "groups": dataset.groups,
        "density": np.array(dataset.subgroups.get("density", [""] * len(dataset)), str),
    }
    digest = hashlib.sha256(b"".join(own.tobytes() for own in arrays.values())).hexdigest()
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, digest=digest, **arrays)


def like_mastery(folder: Path, sizes: tuple[int, ...]) -> Dataset:
    """A seeded draw of RSNA's images, whose names start with the patient."""
    rng, files = np.random.default_rng(SEED), []
    for name, count in MASTERY.items():
        files += sorted(rng.choice(sorted((folder / name).glob("*.jpg")), count, replace=False))
    sources = [FileSource(file) for file in files]
    patients = running_numbers([file.name.partition("_")[0] for file in files])
    return Dataset(
        name="RSNA",
        inputs=Images.of(sources, require_readable(survey(sources, sizes))),
        ids=np.array([file.name for file in files], object),
        labels=np.array([file.parent.name for file in files], object),
        groups=patients,
        grouped_by="patient",
        patients=patients,
        originals=np.arange(len(files)),
        official_split=np.full(len(files), "", object),
        positive="malignant",
    )


@functools.cache
def load(name: str, folder: Path) -> Samples:
    with np.load(folder / f"{name}.npz") as stored:
        classes, y = np.unique(stored["labels"], return_inverse=True)
        return Samples(
            {size: stored[f"inputs{size}"] for size in SOURCES[name].sizes or (0,)},
            classes.tolist(),
            str(stored["positive"]),
            y,
            stored["groups"],
            stored["density"],
            {protocol: stored[protocol] for protocol in ("paper", "grouped")},
            str(stored["digest"]),
        )
