"""External validation: a saved model, frozen, on another labelled data set."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.commands.predict import apply
from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.classes import with_task
from mammojax.data.loading import find_table
from mammojax.data.privacy import without_names
from mammojax.data.tables.reading import table_dataset
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError
from mammojax.evaluation import Estimate
from mammojax.models.class_matching import match_classes
from mammojax.models.fingerprints import find_copies
from mammojax.models.inputs import ImageInput
from mammojax.models.new_samples import at_depth, exported_features
from mammojax.models.saving import Model, load_model, load_training
from mammojax.runs.claiming import claim
from mammojax.runs.identity import run_record
from mammojax.runs.results import Results, score_folds, write_results
from mammojax.runs.workdir import FoldResult
from mammojax.selection.splits import Split


def evaluate(
    model: str | Path,
    data: str | Path,
    workdir: str | Path | None = None,
    options: DataOptions | None = None,
    seed: int = 0,
    hide_names: bool = False,
) -> Results:
    """Score a saved model on labelled data, and write the outputs of a run.

    Classes are matched by name, and codes such as 0 and 1 by which is the disease. Samples that
    duplicate the model's training data are left out and counted, as is the rest of their group.

    Args:
        model: a run's `models/NAME` folder.
        workdir: where the outputs go. The default, under `runs/`, derives from model and data.
        options: the `data` keys of a config, as for naming the label's column.
        seed: of the resampling.
        hide_names: whether the outputs number the samples, and show none of their names or images.
    """
    folder, options = Path(model).expanduser().resolve(), options or DataOptions()
    saved = load_model(model)
    named = _labelled(saved, data, options)
    given = without_names(named) if hide_names else named
    own_names, their_names, is_assumed = match_classes(
        saved.classes, given.classes, given.name, saved.positive, given.positive
    )
    copies, caveats = find_copies(load_training(model), given)
    kept, left_out = _without_overlap(given, copies, their_names)
    classes, positive = sorted(set(own_names.values())), own_names[saved.positive]
    if options.positive is not None:
        positive = their_names.get(str(given.positive), positive)
    labels = np.array([their_names[label] for label in kept.labels], object)
    dataset = replace(kept, labels=labels, positive=positive, every_class=tuple(classes))

    applied = apply(saved, dataset.inputs)
    merging = np.array([[own_names[own] == name for name in classes] for own in saved.classes])
    # The threshold is for the model's own positive class.
    is_screened = [own for own in own_names if own_names[own] == positive] == [saved.positive]
    screening = saved.screening if is_screened else None
    rows = np.arange(len(dataset))
    thresholds: Any = applied.thresholds() if screening else np.nan
    result = FoldResult(rows, applied.probabilities @ merging, 0, 0, thresholds)
    folds = {folder.name: [(Split(0, 0, rows[:0], rows), result)]}

    metrics, predictions = score_folds(dataset, folds, "external", seed)
    if is_assumed:
        _refuse_reversed_codes(metrics["models"][folder.name]["auc"], given.name, positive)
    predictions = predictions.assign(**applied.marks())
    metrics["costs"] = {}
    metrics["screening"] = {folder.name: screening._asdict()} if screening else {}
    metrics["external"] = {
        "samples": len(given),
        "left_out": {reason: len(ids) for reason, ids in left_out.items()},
        "left_out_ids": left_out,
        "unchecked": caveats,
        "unfamiliar": int(applied.unfamiliar.sum()),
        "imputed": applied.imputed(),
        "codes_assumed": is_assumed,
        "notes": applied.notes_on_gaps(),
        "model_classes": own_names,
        "data_classes": their_names,
        "trained_on_synthetic": saved.synthetic,
    }
    digest = hashlib.sha256((folder / "model.json").read_bytes()).hexdigest()
    settings = {"model": folder.name, "model_sha256": digest, "seed": seed, "data": vars(options)}
    record = run_record(settings, named, hide_names=hide_names)
    path = Path("runs", record["run"]) if workdir is None else Path(workdir).expanduser()
    with claim(path, record):
        results = Results(path, metrics, predictions)
        write_results(results, record, dataset, folds)
    return results


def _refuse_reversed_codes(auc: Estimate, source: str, positive: str) -> None:
    """Only the user can turn the codes round: doing it by the result would be picking on it."""
    if auc["high"] is not None and auc["high"] < 0.5:
        raise InputError(
            f"{source}: its codes seem reversed. In the model's training data {positive} was the "
            f"disease, but here that gives an AUC of {auc['value']:.3f}. Name this data's code for "
            "the disease with --config.data.positive=CODE or, of more than two classes, recode "
            "them as in the training data."
        )


def _labelled(model: Model, data: str | Path, options: DataOptions) -> Dataset:
    inputs = model.inputs
    if not isinstance(inputs, ImageInput):
        found = find_table(data)
        options = replace(options, missing=(*options.missing, *inputs.missing))
        dataset = (
            table_dataset(found, options, inputs.columns) if isinstance(found, Sheet) else found
        )
        return with_task(
            replace(dataset, inputs=exported_features(dataset, inputs.columns)), options
        )
    dataset = load_dataset(data, options, [inputs.size], inputs.crops, needs_images=True)
    return replace(dataset, inputs=at_depth(dataset.inputs.as_images(data), inputs.bit_depth, data))


def _without_overlap(
    dataset: Dataset, copies: np.ndarray, known_classes: dict[str, str]
) -> tuple[Dataset, dict[str, list[str]]]:
    """The samples to score, and the ids of the others by the first reason that applies."""
    reasons = {
        "augmented_copies": ~dataset.is_original,
        "duplicates_of_training": copies,
        "same_group_as_a_duplicate": np.isin(dataset.groups, dataset.groups[copies]),
        "class_unknown_to_model": ~np.isin(dataset.labels, list(known_classes)),
    }
    keep, left_out = np.ones(len(dataset), bool), {}
    for reason, applies in reasons.items():
        left_out[reason] = dataset.ids[keep & applies].tolist()
        keep &= ~applies
    if not keep.any():
        raise InputError(
            f"{dataset.name}: nothing is left to score. {copies.sum()} of its "
            f"{len(dataset)} samples "
            "duplicate the model's training data, so it is no independent test of this model."
        )
    return dataset.rows(np.flatnonzero(keep)), left_out
