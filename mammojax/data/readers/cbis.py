"""CBIS-DDSM (Lee et al. 2017), as TCIA's DICOM tree or Kaggle's JPEG files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mammojax.data.images.annotations import Annotation, looks_like_mask
from mammojax.data.images.collection import require_readable, survey, thumbnail
from mammojax.data.images.decoding import DICOM_SUFFIXES
from mammojax.data.images.sources import FileSource
from mammojax.data.readers.listing import Entry, Listing, incomplete
from mammojax.data.readers.names import patient_in
from mammojax.data.readers.tree import Tree
from mammojax.data.spelling import value_key
from mammojax.data.tables.sheet import read_sheet
from mammojax.errors import InputError, listing

_TABLE_NAME = re.compile(
    r".*(mass|calc)_case_description_(train|test)_set.*\.(csv|xlsx)", re.IGNORECASE
)
_COLUMNS = {
    "patient": "patient id",
    "density": "breast density",
    "breast": "left or right breast",
    "view": "image view",
    "lesion_type": "abnormality type",
    "lesion": "abnormality id",
    "label": "pathology",
    "image": "image file path",
    "crop": "cropped image file path",
    "mask": "ROI mask file path",
}
_CLASSES = {"benign": "benign", "benign-without-callback": "benign", "malignant": "malignant"}


def read_descriptions(paths: Iterable[Path]) -> pd.DataFrame | None:
    """One row for each lesion, from whichever of `paths` are description tables.

    `image`, `crop` and `mask` hold series UIDs, and `study` the image's study UID.
    """
    tables = {}
    for path in paths:
        if not (name := _TABLE_NAME.fullmatch(path.name)):
            continue
        sheet = read_sheet(path)
        table = pd.DataFrame(
            {
                ours: sheet.cells[sheet.find(theirs, "a needed column")]
                for ours, theirs in _COLUMNS.items()
            }
        )
        table["study"] = table["image"].str.split(r"[/\\]").str[-3]
        for column in ("image", "crop", "mask"):
            table[column] = table[column].str.split(r"[/\\]").str[-2]
        table["label"] = table["label"].map(value_key).map(_CLASSES)
        if len(faulty := table.index[table.isna().any(axis=1) | table["patient"].eq("")]):
            raise InputError(
                f"{path}: line {listing(faulty)} lacks a patient, a pathology or a path."
            )
        for column in ("patient", "breast", "view"):
            table[column] = table[column].str.upper()
        tables[name[1].lower(), name[2].lower()] = table.assign(subset=name[2].lower())
    return pd.concat(tables.values(), ignore_index=True) if tables else None


def patients_in_both_sets(lesions: pd.DataFrame) -> int:
    return int((lesions.groupby("patient")["subset"].nunique() > 1).sum())


def read_cbis(tree: Tree, crops: bool) -> Listing | None:
    """None unless description tables lie under the path or, for a tree of series, beside it."""
    nearby = []
    if any("1.3.6.1.4.1.9590" in str(path) or patient_in(str(path)) for path in tree.images[:1]):
        above = tree.root.resolve().parent
        nearby = [*above.glob("*.csv"), *above.glob("csv/*.csv")]
    lesions = read_descriptions(nearby + tree.others)
    if lesions is None:
        return None
    files = _files_by_series(tree, {*lesions["image"], *lesions["crop"], *lesions["mask"]})
    if tree.images and not files:
        return None  # Images that were exported under names of the user's own.
    entries, matched = (_crops if crops else _whole_images)(tree, lesions, files)

    notes = incomplete("CBIS-DDSM", len(lesions), 3568, "description rows")
    both = patients_in_both_sets(lesions)
    notes.append(
        f"In the tables, {both} patient(s) are in both the official training and test sets."
    )
    if len(lost := lesions[~matched]):
        names = lost["patient"] + "_" + lost["breast"] + "_" + lost["view"] + "_" + lost["lesion"]
        partial = len(set(lost["patient"]) & set(lesions["patient"][matched]))
        notes.append(
            f"{len(lost)} of {len(lesions)} rows match no file, which leaves {partial} patient(s) "
            f"incomplete: {listing(names, 20)}."
        )
    if not entries:
        raise InputError(
            f"{tree.root}: none of the images of CBIS-DDSM's tables are here. {notes[-2]}"
        )
    return Listing("CBIS-DDSM crops" if crops else "CBIS-DDSM", entries, notes)


def _files_by_series(tree: Tree, wanted: set[str]) -> dict[str, list[Path]]:
    import pydicom  # Slow to import.

    files, damaged = defaultdict(list), []
    for path in tree.images + tree.masks:
        series = path.parent.name
        # TCIA's downloader can name folders by description; then only the header has the UID.
        if series not in wanted and path.suffix.lower() in DICOM_SUFFIXES:
            try:
                header = pydicom.dcmread(
                    path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]
                )
                series = str(header.SeriesInstanceUID)
            except Exception:  # Parsers raise all kinds of errors on damaged files.
                damaged.append(f"{path}: its DICOM header cannot be read")
        if series in wanted:
            files[series].append(path)
    require_readable(damaged)
    return files


def _entry(tree: Tree, path: Path, rows: pd.DataFrame, **fields: object) -> Entry:
    first = rows.iloc[0]
    return Entry(
        id=tree.id_of(path),
        source=FileSource(path),
        label=rows["label"].max(),  # "malignant" sorts after "benign".
        patient=first["patient"],
        subset=first["subset"],
        laterality=first["breast"][:1],
        subgroups={name: first[name] for name in ("density", "view", "lesion_type")},
        **fields,  # type: ignore[arg-type]
    )


def _lesion_files(rows: pd.DataFrame, files: dict[str, list[Path]]) -> list[Path]:
    """The crops and masks of lesions, which the tables do not reliably tell apart."""
    return [
        path
        for series in dict.fromkeys([*rows["crop"], *rows["mask"]])
        for path in files.get(series, ())
    ]


def _whole_images(
    tree: Tree, lesions: pd.DataFrame, files: dict[str, list[Path]]
) -> tuple[list[Entry], pd.Series]:
    # A film with a mass and a calcification is in both tables, under two series.
    lesions = lesions.assign(
        label=lesions.groupby(["patient", "breast", "view"])["label"].transform("max")
    )
    matched = lesions["image"].isin(files)
    entries = []
    for series, rows in lesions[matched].groupby("image", sort=False):
        path = max(files[series], key=lambda path: path.stat().st_size)
        candidates = tuple(map(FileSource, _lesion_files(rows, files)))
        annotation = Annotation(maybe_masks=candidates) if candidates else None
        entries.append(_entry(tree, path, rows, annotation=annotation))
    return entries, matched


def _crops(
    tree: Tree, lesions: pd.DataFrame, files: dict[str, list[Path]]
) -> tuple[list[Entry], pd.Series]:
    paths = _lesion_files(lesions, files)
    infos = require_readable(survey([FileSource(path) for path in paths]))
    areas = {
        path: info.height * info.width
        for path, info in zip(paths, infos, strict=True)
        if not looks_like_mask(thumbnail(info))
    }
    entries, matched = [], []
    for row in range(len(lesions)):
        rows = lesions.iloc[row : row + 1]
        crops = [path for path in _lesion_files(rows, files) if path in areas]
        matched.append(bool(crops))
        if crops:
            entries.append(_entry(tree, min(crops, key=areas.__getitem__), rows))
    return entries, pd.Series(matched)
