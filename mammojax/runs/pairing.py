"""Several sets of predictions as one table, on the samples that all of them have."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.dataset import merge_groupings
from mammojax.data.tables.features import Features
from mammojax.errors import InputError, listing
from mammojax.evaluation.outside import Entry
from mammojax.evaluation.outside.files import require_same_labels
from mammojax.evaluation.predictions import prediction_columns, rest_of
from mammojax.report.studies import study_of
from mammojax.runs.finished import FinishedRun


def run_entries(run: FinishedRun, first: FinishedRun) -> list[Entry]:
    """A run's models, with the first run's classes. Of other classes, the positive one counts."""
    if "compared" in run.metrics:
        raise InputError(f"{run.path}: holds a comparison. Pass the runs that it compared.")
    if "leakage" in run.metrics:
        raise InputError(f"{run.path}: the leakage experiment's arms are no results to compare.")
    labels, known = run.samples["label"], first.samples["label"]
    labels = labels[labels.index.isin(known.index)]
    columns = {f"p_{name}": f"p_{name}" for name in first.classes}
    if run.classes == first.classes:
        differs = labels != known[labels.index]
    else:
        differs = (labels == run.positive) != (known[labels.index] == first.positive)
        columns = {f"p_{run.positive}": f"p_{first.positive}"}
    require_same_labels(run.path, labels[differs], known)
    table = run.predictions
    if "flagged" in table and (run.positive == first.positive or run.classes != first.classes):
        columns["flagged"] = "flagged"
    # Repeats that test different samples cannot each be paired.
    if len(table) != table["model"].nunique() * table["repeat"].nunique() * len(run.samples):
        table = table[table["repeat"] == 0]
    source = f"the run {run.path.resolve().name}"
    return [
        Entry(name, source, rows[["id", "repeat", "fold", *columns]].rename(columns=columns))
        for name, rows in table.groupby("model", sort=False)
    ]


def with_distinct_names(entries: list[Entry], owners: list[str]) -> list[Entry]:
    """Where names clash, each gets that of its owner: its run's folder, or its file's."""
    counts, seen, named = Counter(own.name for own in entries), Counter[str](), []
    for entry, owner in zip(entries, owners, strict=True):
        name = f"{owner}-{entry.name}" if counts[entry.name] > 1 else entry.name
        name = name.replace("/", "-").replace("\\", "-")[:100]  # It names files.
        seen[name] += 1
        named.append(replace(entry, name=f"{name}-{seen[name]}" if seen[name] > 1 else name))
    return named


def shared_samples(
    entries: list[Entry], known: pd.Index
) -> tuple[pd.Index, dict[str, list[str]], dict[str, list[str]]]:
    """The ids that all entries have; by source, the `known` ones that it lacks, and its others."""
    lacking: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    shared = known
    for entry in entries:
        repeats = entry.rows["id"].value_counts(sort=False)
        own = repeats.index[repeats == entry.rows["repeat"].nunique()]
        missing, unknown = known[~known.isin(own)], own[~own.isin(known)]
        if len(missing) and len(unknown):
            raise InputError(
                f"The samples of {entry.source} do not match the first run's: it lacks "
                f"{len(missing)} ({listing(missing, 5)}) and has {len(unknown)} others "
                f"({listing(unknown, 5)}). Correct its ids, or leave the others out."
            )
        shared = shared[shared.isin(own)]
        lacking |= {entry.source: missing.tolist()} if len(missing) else {}
        others |= {entry.source: unknown.tolist()} if len(unknown) else {}
    if shared.empty:
        raise InputError(
            f"No sample is in all of {listing(dict.fromkeys(e.source for e in entries))}."
        )
    return shared, lacking, others


def paired_dataset(runs: list[FinishedRun], entries: list[Entry], ids: pd.Index) -> Dataset:
    """The shared samples as the first run knew them, grouped as coarsely as any run did.

    Unless every entry has a probability for each class, the classes are the positive and the rest.
    """
    first, data = runs[0], runs[0].metrics["data"]
    samples, classes, positive = first.samples.loc[ids], first.classes, first.positive
    labels, columns = samples["label"], {f"p_{name}" for name in classes}
    if len(classes) > 2 and not all(columns <= set(entry.rows) for entry in entries):
        labels = labels.where(labels == positive, rest_of(positive))
        classes = [positive, rest_of(positive)]

    def column(name: str) -> np.ndarray | None:
        return samples[name].to_numpy() if name in samples and samples[name].notna().all() else None

    answers = [own.rows.drop_duplicates("id").set_index("id").loc[ids] for own in entries]
    return Dataset(
        name=data["name"],
        # So that the fingerprint covers what is compared.
        inputs=Features(np.hstack([own.select_dtypes(float) for own in answers]), {}),
        ids=ids.to_numpy(object),
        labels=labels.to_numpy(object),
        groups=merge_groupings(*(run.samples["group"][ids].to_numpy() for run in runs)),
        grouped_by=data["grouped_by"],
        patients=column("patient"),
        breasts=column("breast"),
        exams=column("exam"),
        sites=column("site") if first.metrics.get("per_site") else None,
        originals=np.arange(len(ids)),
        official_split=np.full(len(ids), ""),
        positive=positive,
        every_class=tuple(classes),
        subgroups={
            name: pd.Categorical(samples[name], list(values))
            for name, values in first.metrics["subgroups"].items()
            if name in samples
        },
        synthetic=any(run.metrics["data"]["synthetic"] for run in runs),
        left_out=dict(study_of(first.metrics).left_out())
        if "headline_level" in first.metrics
        else {},
    )


def paired_table(entries: list[Entry], dataset: Dataset, folds: pd.Series) -> pd.DataFrame:
    """Shaped like predictions.csv, and indexed by the samples' rows in `dataset`.

    Args:
        folds: the first run's, by id, for entries that have none.
    """
    classes, positive, parts = dataset.classes, str(dataset.positive), []
    columns, rest = [f"p_{name}" for name in classes], min(set(classes) - {positive})
    for entry in entries:
        own = entry.rows.set_axis(pd.Index(dataset.ids).get_indexer(entry.rows["id"]))
        own = own[own.index >= 0]
        if "score" in own:
            calls = (
                own["is_called"].map({True: positive, False: rest}) if "is_called" in own else None
            )
            answers = {"predicted": calls, **dict.fromkeys(columns, np.nan), "score": own["score"]}
        else:
            if f"p_{rest}" not in own:
                own = own.assign(**{f"p_{rest}": 1 - own[f"p_{positive}"]})
            answers = prediction_columns(own[columns].to_numpy(), classes, positive)
            answers |= {"flagged": own["flagged"].to_numpy()} if "flagged" in own else {}
        known = {
            "id": own["id"].to_numpy(),
            "group": dataset.groups[own.index],
            "patient": None if dataset.patients is None else dataset.patients[own.index],
            "repeat": own["repeat"].to_numpy(),
            "fold": own.get("fold", folds[own["id"]]).to_numpy(),
            "model": entry.name,
            "label": dataset.labels[own.index],
        }
        parts.append(pd.DataFrame(known | answers, own.index))
    table = pd.concat(parts)
    return table.astype({"flagged": "boolean"}) if "flagged" in table else table
