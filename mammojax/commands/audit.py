"""What is in a data set, and where it could leak, before any model is trained."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import DataOptions, Dataset
from mammojax.data.loading import load_for_audit
from mammojax.data.privacy import without_names
from mammojax.errors import InputError, occupied
from mammojax.evaluation import Estimate, score_models
from mammojax.evaluation.predictions import prediction_columns
from mammojax.evaluation.shortcuts import shortcut_cues, shortcut_probabilities
from mammojax.files import write_csv, write_json, write_text
from mammojax.report.page import render_audit
from mammojax.selection.splits import Split, protocol_splits

_OUTPUTS = ("audit.json", "samples.csv", "report.html")


def audit(
    data: str | Path | Sequence[str | Path],
    workdir: str | Path,
    options: DataOptions | None = None,
    hide_names: bool = False,
    seed: int = 0,
    folds: int = 5,
) -> dict[str, Any]:
    """Write audit.json, samples.csv and report.html, and return the first.

    Unreadable images are listed, and left out of the counts. Labels are not needed.

    Args:
        hide_names: whether the outputs number the samples, and show none of their names or images.
        seed, folds: as in a config. samples.csv has the folds that a run with them would use.
    """
    folder, options = Path(workdir).expanduser(), options or DataOptions()
    paths = [data] if isinstance(data, str | Path) else data
    source = " + ".join(str(Path(own).resolve() if Path(own).exists() else own) for own in paths)
    hidden = hashlib.sha256(os.fsencode(source)).hexdigest()
    _require_free(folder, (source, hidden))
    dataset, unreadable = load_for_audit(data, options)
    splits = _splits(dataset, folds, seed)
    if hide_names:
        dataset, source, unreadable = without_names(dataset), hidden, ["\u2026"] * len(unreadable)
    samples = pd.DataFrame({"id": dataset.ids, "label": dataset.labels, "group": dataset.groups})
    samples["fold"] = _fold_numbers(dataset, splits)
    duplicates, infos = _duplicate_rows(dataset), dataset.inputs.infos
    findings = {
        "source": source,
        "data": dataset.summary(),
        "patients": _patient_counts(dataset),
        "subgroups": {
            name: pd.crosstab(values, dataset.labels).to_dict("index")
            for name, values in dataset.subgroups.items()
        },
        "duplicates": [dataset.ids[rows].tolist() for rows in duplicates],
        "conflicting_labels": [
            dict(zip(dataset.ids[rows], dataset.labels[rows], strict=True))
            for rows in duplicates
            if len(set(dataset.labels[rows])) > 1
        ],
        "official_split": _overlap(dataset),
        "shortcuts": _shortcuts(dataset, splits),
        "folds": {"count": len(splits), "seed": seed} if len(splits) > 1 else None,
        "unreadable": unreadable,
        "blank": [dataset.ids[row] for row, info in enumerate(infos) if info.is_blank],
    }
    write_json(folder / "audit.json", findings)
    write_csv(folder / "samples.csv", samples)
    write_text(
        folder / "report.html", render_audit(findings, dataset, [] if hide_names else duplicates)
    )
    return findings


def _require_free(folder: Path, sources: tuple[str, str]) -> None:
    """An audit replaces nothing but an earlier audit of the same data."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / "audit.json").read_bytes())["source"] in sources:
            return
    if present := [name for name in _OUTPUTS if (folder / name).exists()]:
        raise occupied(folder, present)


def _splits(dataset: Dataset, folds: int, seed: int) -> list[Split]:
    try:
        return protocol_splits(dataset, "grouped", folds, 1, None, seed)
    except InputError:  # Too few groups.
        return []


def _fold_numbers(dataset: Dataset, splits: list[Split]) -> pd.Series:
    """Each sample's test fold, which an augmented copy shares with its original."""
    numbers = pd.Series(index=range(len(dataset)), dtype="Int64")
    for split in splits if len(splits) > 1 else ():
        numbers[np.isin(dataset.originals, split.test)] = split.fold
    return numbers


def _shortcuts(dataset: Dataset, splits: list[Split]) -> dict[str, Estimate] | None:
    """The AUC that each kind of cue reaches alone, and all together, on grouped folds."""
    if dataset.positive is None or len(dataset.classes) < 2 or not splits:
        return None
    if not (cues := shortcut_cues(dataset)):
        return None
    tested, parts = np.concatenate([split.test for split in splits]), []
    sets = {name: [values] for name, values in cues.items()} | {"all together": [*cues.values()]}
    for name, own in sets.items():
        probabilities = np.vstack(shortcut_probabilities(own, dataset, splits, 0))
        columns = prediction_columns(probabilities, dataset.classes, dataset.positive)
        known = {"group": dataset.groups[tested], "label": dataset.labels[tested]}
        parts.append(pd.DataFrame({**known, **columns, "model": name, "repeat": 0}))
    scores, _ = score_models(
        pd.concat(parts), dataset.classes, dataset.positive, 0, len(splits) > 1, headlines_only=True
    )
    return {name: own["auc"] for name, own in scores.items()}


def _duplicate_rows(dataset: Dataset) -> list[np.ndarray]:
    """The rows of each set of duplicates, mixed labels first. Known copies do not count."""
    if dataset.duplicates is None:
        return []
    rows = np.flatnonzero(dataset.is_original)
    sets = pd.Series(rows).groupby(dataset.duplicates[rows]).indices.values()
    found = [rows[members] for members in sets if len(members) > 1]
    return sorted(found, key=lambda members: len(set(dataset.labels[members])) == 1)


def _patient_counts(dataset: Dataset) -> dict[str, Any] | None:
    if dataset.patients is None:
        return None
    table = pd.crosstab(dataset.patients, dataset.labels)
    return {
        "by_class": (table > 0).sum().to_dict(),
        "with_several_classes": int(((table > 0).sum(axis=1) > 1).sum()),
        "by_number_of_samples": table.sum(axis=1).value_counts().sort_index().to_dict(),
    }


def _overlap(dataset: Dataset) -> dict[str, Any] | None:
    """How the data's own test set overlaps its training set."""
    train, test = (dataset.official_split == side for side in ("train", "test"))
    if not (train.any() and test.any()):
        return None
    patients = dataset.patients
    return {
        "train": int(train.sum()),
        "test": int(test.sum()),
        "groups_on_both_sides": len(np.intersect1d(dataset.groups[train], dataset.groups[test])),
        "patients_on_both_sides": None
        if patients is None
        else len(np.intersect1d(patients[train], patients[test])),
        "test_with_group_in_training": dataset.ids[
            test & np.isin(dataset.groups, dataset.groups[train])
        ].tolist(),
    }
