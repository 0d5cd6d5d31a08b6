"""Telling the outputs of mammojax from the user's own files."""

import io
import json
import zipfile
from pathlib import Path

import pandas as pd

from mammojax.files.cache_folder import cache_dir
from mammojax.files.writing import SCRATCH_PREFIX

RESULT_FILES = (
    "metrics.json",
    "predictions.csv",
    "outlines.csv",
    "report.html",
    "model_table.csv",
    "model_table.tex",
    "figures",
)
RUN_FILES = ("config.json", *RESULT_FILES, "models", "folds", "earlier")
# In a folder from `predict --masks`, which must not be taken for annotations.
MASKS_RECORD = ".mammojax-masks"

# The file that marks a folder, some of its keys, and what lies beside it.
_MARKS = (
    ("config.json", {"format", "run", "fingerprint"}, {*RUN_FILES, ".lock"}),
    ("audit.json", {"data", "duplicates"}, {"audit.json", "samples.csv", "report.html"}),
)
_PREDICTED_COLUMNS = {"id", "predicted", "flagged", "unfamiliar", "imputed", "trained_on"}
_CSV_HEADERS = (b"id,predicted,p_", b'id,predicted,"p_', b"id,group,patient,repeat,fold,model,")


def is_our_output(path: Path) -> bool:
    """Whether mammojax wrote this file, or this whole folder.

    A workdir that also holds files of the user's is not ours as a whole: ask for each entry.
    For an image, this costs one `stat`.
    """
    try:
        return (
            path.name.startswith(SCRATCH_PREFIX)
            or any(
                path.name in names and _has_keys(path.with_name(mark), keys)
                for mark, keys, names in _MARKS
            )
            or (_is_our_folder(path) if path.is_dir() else _is_our_file(path))
        )
    except OSError:
        return False


def is_plain_predictions(path: Path) -> bool:
    """Whether a file is just as `predict` writes one: its columns, digits and likeliest classes."""
    try:
        text = path.read_bytes().decode()
        table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
        cells = table.filter(regex="^p_")
        probabilities = cells.map(float)
        return bool(
            text.encode().startswith(_CSV_HEADERS)
            and set(table) - set(cells) <= _PREDICTED_COLUMNS
            and table.to_csv(index=False) == text
            and probabilities.map(repr).equals(cells)
            and probabilities.sum(axis=1).between(0.999, 1.001).all()
            and (probabilities.idxmax(axis=1).str[2:] == table["predicted"].str.lstrip("'")).all()
            and table.filter(["flagged", "unfamiliar"]).isin(["True", "False"]).all(axis=None)
        )
    except ValueError:
        return False


def is_feature_file(path: Path) -> bool:
    """Whether this is an archive from the `features` command."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"features.npy", "about.npy"} <= set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def _is_our_folder(folder: Path) -> bool:
    if any((folder / mark).is_file() for mark, _, _ in _MARKS):
        return all(map(is_our_output, folder.iterdir()))
    return (
        (folder / "explanations.html").is_file()
        or (folder / MASKS_RECORD).is_file()
        or _has_keys(folder / "model.json", {"format", "mammojax"})
        or folder.samefile(cache_dir())
    )


def _is_our_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".npz", "") or not path.is_file():
        return False
    if suffix == ".npz":
        return is_feature_file(path)
    with path.open("rb") as file:
        return file.read(64).startswith(_CSV_HEADERS)


def _has_keys(path: Path, keys: set[str]) -> bool:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return False
    return isinstance(content, dict) and keys <= content.keys()
