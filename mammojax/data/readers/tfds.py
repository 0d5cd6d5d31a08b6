"""A TensorFlow Datasets image set in ArrayRecord form, read without TensorFlow."""

import functools
import os
from pathlib import Path
from typing import Any

from mammojax.data.images.sources import LoadedSource
from mammojax.data.readers.cbis import read_descriptions
from mammojax.data.readers.listing import Entry, Listing
from mammojax.data.tables.headings import subset_of
from mammojax.errors import InputError

_CBIS = "curated_breast_imaging_ddsm"


def read_tfds(name: str) -> Listing:
    """`name` is as for `tfds.data_source`. Only the files in `$TFDS_DATA_DIR` are consulted."""
    import tensorflow_datasets as tfds  # Slow to import.
    from tensorflow_datasets.core.read_only_builder import builder_from_files

    try:
        # `tfds.data_source` would download a missing set, or at least ask a server about it.
        builder = builder_from_files(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
        # Left encoded, so that 16-bit images keep their depth.
        parts = builder.as_data_source(decoders={"image": tfds.decode.SkipDecoding()})
        info = builder.info
        classes = info.features["label"].names
    except tfds.core.DatasetNotFoundError as error:
        raise InputError(
            f"tfds:{name}: cannot be opened, as it is not in $TFDS_DATA_DIR (by default "
            "~/tensorflow_datasets). Nothing was downloaded. Prepare it with `tfds build "
            f"{name} --file_format=array_record`."
        ) from error
    except Exception as error:  # TFDS has many kinds of errors for a set that it cannot give.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"tfds:{name}: cannot be opened as images with labels: {cause}") from error

    is_cbis = info.name == _CBIS
    patient_of_study = _cbis_patients(Path(info.data_dir)) if is_cbis else {}
    entries = []
    for part, examples in parts.items():
        for row, example in enumerate(examples):
            place = f"{part}/{row}"
            if not 0 <= example["label"] < len(classes):
                raise InputError(f"tfds:{name}: example {place} has no label.")
            load = functools.partial(_image, examples, row)
            source = LoadedSource.of(f"tfds:{name}: {place}", load, example["image"])
            label, patient = (
                classes[example["label"]],
                example.get("patient", example.get("patient_id")),
            )
            if not is_cbis:
                entries.append(Entry(place, source, label, patient, subset=subset_of(part)))
                continue
            patch = (
                example["id"].decode() if isinstance(example["id"], bytes) else str(example["id"])
            )
            study = patch.partition("/")[0]
            severity, _, kind = label.lower().replace("background", "normal_none").partition("_")
            entries.append(
                Entry(
                    patch,
                    source,
                    severity,
                    patient_of_study.get(study),
                    study,
                    subset=subset_of(part),
                    subgroups={"lesion_type": kind},
                )
            )

    if is_cbis and any(entry.patient is None for entry in entries):
        note = (
            "Without CBIS-DDSM's description tables in the TFDS folder, patients are unknown, so "
            "TFDS's own split, which is by patient, is the only one used."
        )
        return Listing(f"tfds:{name}", entries, [note], official_only=True)
    return Listing(f"tfds:{name}", entries)


def _image(examples: Any, row: int) -> bytes:
    return examples[row]["image"]


def _cbis_patients(version_folder: Path) -> dict[str, str]:
    top = next(folder.parent for folder in version_folder.parents if folder.name == _CBIS)
    places = (
        top,
        top / _CBIS,
        top / "downloads",
        top / "downloads" / _CBIS,
        top / "downloads/manual",
    )
    lesions = read_descriptions(path for place in places for path in place.glob("*.csv"))
    return {} if lesions is None else dict(zip(lesions["study"], lesions["patient"], strict=True))
