"""Kaggle's skooch/ddsm-mammography: 299 x 299 patches in TFRecord and NumPy files."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mammojax.data.images.sources import RawSource
from mammojax.data.readers.listing import Entry, Listing, incomplete
from mammojax.data.readers.tree import Tree
from mammojax.errors import InputError

_SHAPE = (299, 299)
# By the value of `label`. The other field, `label_normal`, is 1 for *abnormal*, and is not used.
_MEANINGS = dict(
    enumerate(
        [
            ("normal", "none"),
            ("benign", "calcification"),
            ("benign", "mass"),
            ("malignant", "calcification"),
            ("malignant", "mass"),
        ]
    )
)
_CAVEATS = (
    "Each lesion was cropped three times and no patient is named, so the crops cannot be grouped. "
    "The official split is used in place of cross-validation.",
    "The normal patches come from another source (DDSM) than the lesions (CBIS-DDSM), and were "
    "prepared differently. A model may tell the sources apart without seeing any disease.",
)
# A record lies between its length with a checksum, and a second checksum.
_RECORD_HEAD, _RECORD_TAIL = 12, 4


def read_skooch(tree: Tree) -> Listing | None:
    """None unless its files are here. `cv10` and `test10` together are the official test set."""
    records = [path for path in tree.others if path.suffix.lower() in (".tfrecords", ".tfrecord")]
    arrays = [path for path in tree.others if path.name in ("cv10_data.npy", "test10_data.npy")]
    if not records + arrays:
        return None
    entries = []
    for path in records + arrays:
        patches = _in_records(path) if path in records else _in_arrays(path, tree)
        try:
            for number, (offset, code) in enumerate(patches):
                label, kind = _MEANINGS[code]
                entries.append(
                    Entry(
                        id=f"{tree.id_of(path)}#{number}",
                        source=RawSource(path, offset, _SHAPE),
                        label=label,
                        subset="train" if path in records else "test",
                        subgroups={"lesion_type": kind},
                    )
                )
        except Exception as error:  # Parsers raise all kinds of errors on damaged files.
            raise InputError(
                f"{path}: cut short, or not 299 x 299 patches with labels from 0 to 4 ({error})."
            ) from error
    name = "skooch/ddsm-mammography"
    notes = [*incomplete(name, len(records + arrays), 7, "files of patches"), *_CAVEATS]
    return Listing(name, entries, notes, official_only=True)


def _in_records(path: Path) -> Iterator[tuple[int, int]]:
    """The place of each patch's pixels in the file, and its label."""
    import grain  # Both are slow to import.
    from tensorflow_datasets.proto import tf_example_pb2

    start = 0
    for record in grain.experimental.TFRecordIterDataset(str(path)):
        fields = tf_example_pb2.Example.FromString(record).features.feature
        pixels = fields["image"].bytes_list.value[0]
        if len(pixels) != math.prod(_SHAPE):
            raise ValueError(f"an image has {len(pixels)} bytes")
        yield start + _RECORD_HEAD + record.index(pixels), fields["label"].int64_list.value[0]
        start += _RECORD_HEAD + len(record) + _RECORD_TAIL
    if not start or start != path.stat().st_size:
        raise ValueError("the last record is incomplete")


def _in_arrays(path: Path, tree: Tree) -> Iterator[tuple[int, int]]:
    name = path.name.replace("_data", "_labels")
    found = [other for other in tree.others if other.name == name]
    labels = np.load(found[0] if found else path.with_name(name)).ravel()
    patches = np.load(path, mmap_mode="r")
    size = math.prod(_SHAPE)
    if patches.dtype != np.uint8 or patches.size != len(labels) * size or patches.flags.fnc:
        raise ValueError(f"{patches.dtype} {patches.shape} does not fit {len(labels)} labels")
    return ((patches.offset + row * size, int(label)) for row, label in enumerate(labels))
