"""Finished runs, outside predictions and human readings, side by side on the same samples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.spelling import column_key
from mammojax.errors import InputError, listing
from mammojax.evaluation.characteristics import characteristics
from mammojax.evaluation.outside import Entry
from mammojax.evaluation.outside.files import read_predictions, require_same_labels
from mammojax.evaluation.outside.readings import read_readings
from mammojax.evaluation.readers import score_readers
from mammojax.evaluation.scoring import Scoring
from mammojax.runs import pairing
from mammojax.runs.claiming import claim
from mammojax.runs.finished import FinishedRun
from mammojax.runs.identity import run_record
from mammojax.runs.results import Results, describing_columns, split_counts, write_results
from mammojax.selection.splits import Split


def compare(
    runs: Sequence[str | Path],
    columns: Sequence[str] = (),
    workdir: str | Path | None = None,
    data: Any = None,
) -> Results:
    """Score models and readers on the samples that all of them have, and write a run's outputs.

    Args:
        runs: workdirs of finished runs, at least one, and tables of outside predictions. The
            first run gives the labels, the positive class, the levels and the seed.
        columns: columns of the first run's data that hold human readings, such as BI-RADS.
        workdir: where the outputs go. The default is under `runs/`.
        data: where that data is, if no longer where the run found it.
    """
    paths = [Path(own).expanduser() for own in ([runs] if isinstance(runs, str | Path) else runs)]
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"{listing(absent)}: no such run or file.")
    if not (finished := [FinishedRun.read(path) for path in paths if path.is_dir()]):
        raise InputError("compare needs the workdir of a finished run, for the labels and groups.")
    first, files = finished[0], [path for path in paths if not path.is_dir()]
    models = [(run, own) for run in finished for own in pairing.run_entries(run, first)]
    owned = [(run.path.resolve().name, own) for run, own in models]
    for path in files:
        outside = read_predictions(path, first.samples["label"], first.classes, first.positive)
        owned += [(path.resolve().parent.name, own) for own in outside]
    readers = _readers(first, [columns] if isinstance(columns, str) else columns, data)
    owned += [("column", own) for own in readers]
    entries = pairing.with_distinct_names([own for _, own in owned], [name for name, _ in owned])
    # The runs' models come first.
    trained = {new.name: (run, old.name) for (run, old), new in zip(models, entries, strict=False)}

    known = pd.Index(entries[0].rows["id"].unique())
    ids, lacking, others = pairing.shared_samples(entries, known)
    dataset = pairing.paired_dataset(finished, entries, ids)
    descriptors, subgroups = describing_columns(dataset)
    table = pairing.paired_table(entries, dataset, first.samples["fold"])
    predictions = table.join(descriptors).reset_index(drop=True)
    scoring = Scoring(
        dataset.classes,
        first.positive,
        first.record["config"]["seed"],
        level=first.metrics.get("headline_level", "sample"),
        cross_validated=any(run.predictions["fold"].any() for run in finished),
        test_to_train=_test_to_train(first, predictions) if len(trained) == len(entries) else None,
        has_sites=dataset.sites is not None,
    )
    rows = np.arange(len(dataset))
    metrics = {
        "data": dataset.summary(),
        "protocol": "compared",
        **scoring(predictions, subgroups),
        "splits": [split_counts(dataset, Split(0, 0, rows[:0], rows))],
        "characteristics": characteristics(dataset),
        "predictors": {"images": first.has_images, "columns": {}},
        "costs": {},
        "screening": {
            name: run.metrics["screening"][own]
            for name, (run, own) in trained.items()
            if own in run.metrics["screening"] and "flagged" in entries[[*trained].index(name)].rows
        },
    }
    metrics["readers"] = score_readers(entries, predictions, scoring, metrics["headline_level"])
    unpaired = first.metrics["data"]["samples"] - len(ids)
    metrics["compared"] = {
        "sources": {entry.name: entry.source for entry in entries},
        "lacking_ids": lacking,
        "other_ids": others,
        "left_out": {"not predicted or read by all": unpaired},
        "notes": [
            *_notes_on_features(trained, readers),
            *_notes_on_samples(lacking, others),
            *_notes_on_sources(finished, entries, dataset, bool(files)),
        ],
    }
    settings = {"compared": [*metrics["models"]], "seed": scoring.seed}
    record = run_record(settings, dataset, hide_names=first.record.get("names_hidden", False))
    path = Path("runs", record["run"]) if workdir is None else Path(workdir).expanduser()
    with claim(path, record):
        results = Results(path, metrics, predictions)
        write_results(results, record, dataset, {})
    return results


def _readers(run: FinishedRun, columns: Sequence[str], data: Any) -> list[Entry]:
    if not columns:
        return []
    dataset, labels = run.dataset(data), run.samples["label"]
    if len(gone := labels.index.difference(dataset.ids)):
        raise InputError(f"{dataset.name}: lacks the sample(s) {listing(gone)} of {run.path}.")
    renamed = run.metrics.get("external", {}).get("data_classes", {})
    given = pd.Series(dataset.labels, dataset.ids)[labels.index].replace(renamed)
    require_same_labels(dataset.name, given[given != labels], labels)
    readers = []
    for name in columns:
        cells = pd.Series(dataset.column(name), dataset.ids)[labels.index]
        where = f"{dataset.name}, column {name!r}"
        entry = read_readings(name, where, cells, run.classes, run.positive)
        readers.append(replace(entry, source=f"the column {name}"))
    return readers


def _test_to_train(first: FinishedRun, predictions: pd.DataFrame) -> float | None:
    """None unless all the models were trained and tested on the same splits."""
    sizes = predictions.groupby(["id", "repeat", "fold"]).size()
    splits = first.metrics["splits"]
    if (sizes != predictions["model"].nunique()).any() or not splits[0]["train"]:
        return None
    originals = 1 - first.metrics["data"]["training_only"] / first.metrics["data"]["samples"]
    return float(np.mean([own["test"] / (own["train"] * originals) for own in splits]))


def _notes_on_features(
    trained: dict[str, tuple[FinishedRun, str]], readers: list[Entry]
) -> list[str]:
    notes = []
    for reader in readers:
        users = [
            name
            for name, (run, own) in trained.items()
            if column_key(reader.name) in map(column_key, run.features_of(own))
        ]
        notes += [
            f"Warning: {listing(users)} had {reader.name} as a feature, so this measures what the "
            "other features add to the reading, not a model against the reader. For that, train "
            "without the column (data.ignore)."
        ] * bool(users)
    return notes


def _notes_on_samples(lacking: dict[str, list[str]], others: dict[str, list[str]]) -> list[str]:
    return [
        f"Left out of every result: {len(ids)} sample(s) that {source} {problem} "
        f"({listing(ids, 5)})."
        for problem, found in (("lacks", lacking), ("has and the first run did not score", others))
        for source, ids in found.items()
    ]


def _notes_on_sources(
    runs: list[FinishedRun], entries: list[Entry], dataset: Dataset, has_files: bool
) -> list[str]:
    notes = [
        f"The figures of {run.path.resolve().name} may be too high: {shared} of its test samples "
        "have their group in training too."
        for run in runs
        if (shared := sum(own["test_with_group_in_training"] for own in run.metrics["splits"]))
    ]
    if dataset.classes != runs[0].classes:
        notes.append(
            f"Not all give every class's probability, so all are scored as "
            f"{dataset.positive} against the rest."
        )
    notes += [
        f"Category 0 of {own.name} ranks lowest, as its number does. In BI-RADS it means "
        "incomplete, so the report also counts it as a recall, and gives each AUC without it."
        for own in entries
        if own.is_birads and "0" in own.categories
    ]
    caveat = (
        "Outside predictions are taken as given: they count only if their model never trained on "
        "the same patient."
    )
    return notes + [caveat] * has_files
