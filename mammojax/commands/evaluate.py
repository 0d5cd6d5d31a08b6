"""External validation: a saved model, frozen, on another labelled data set."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammojax.commands.applying import Predictor
from mammojax.data import DataOptions, Dataset
from mammojax.data.classes import wanted_positives
from mammojax.data.in_memory import Given, as_sources
from mammojax.data.privacy import without_names
from mammojax.errors import InputError
from mammojax.evaluation import Estimate
from mammojax.models import inspection
from mammojax.models.class_matching import match_classes, match_list
from mammojax.models.fingerprints import find_copies
from mammojax.models.recalibration import Recalibration, recalibration_set
from mammojax.runs.claiming import claim
from mammojax.runs.identity import run_record
from mammojax.runs.outlining import Reference
from mammojax.runs.results import Results, score_folds, write_results
from mammojax.runs.workdir import FoldResult
from mammojax.selection.splits import Split
from mammojax.selection.thresholds import OperatingPoint, sensitive_threshold


def evaluate(
    model: str | Path,
    data: Given,
    workdir: str | Path | None = None,
    options: DataOptions | None = None,
    seed: int = 0,
    hide_names: bool = False,
    *,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    recalibrate: float | str | None = None,
    sensitivity: float | None = None,
    trust: Sequence[Any] = (),
) -> Results:
    """Score a saved model on labelled data, and write the outputs of a run.

    Classes are matched by name, and codes such as 0 and 1 by which is the disease. Samples that
    duplicate the model's training data are left out and counted, as is the rest of their group.

    Args:
        model: a run's `models/NAME` folder.
        data, labels, groups: as for `run`.
        workdir: where the outputs go. The default, under `runs/`, derives from model and data.
        options: the `data` keys of a config, as for naming the label's column.
        seed: of the resampling.
        hide_names: whether the outputs number the samples, and show none of their names or images.
        recalibrate: the part of the data that recalibrates the model and resets its threshold, and
            is not scored: a share of the groups, or `"COLUMN=VALUE"`.
        sensitivity: that the new threshold aims at; by default, the one that the model's did.
        trust: the classes of your own that the model may load.
    """
    if sensitivity is not None and (recalibrate is None or not 0 < sensitivity < 1):
        raise InputError("sensitivity goes with --recalibrate, and must lie between 0 and 1.")
    predictor = Predictor.load(model, trust)
    folder, saved = predictor.folder.resolve(), predictor.model
    sources, options = as_sources(
        data, options or DataOptions(), labels, groups, schema=predictor.columns
    )
    named = predictor.read(sources, options, is_labelled=True)
    given = without_names(named) if hide_names else named
    own_names, their_names, is_assumed = match_list(
        saved.classes, saved.positive, wanted_positives(options), given.classes
    ) or match_classes(saved.classes, given.classes, given.name, saved.positive, given.positive)
    copies, caveats = find_copies(predictor.fingerprints(given.inputs.has_images), given)
    kept, left_out = _without_overlap(given, copies, their_names)
    classes, positive = sorted(set(own_names.values())), own_names[saved.positive]
    if options.positive is not None:
        positive = their_names.get(str(given.positive), positive)
    matched = np.array([their_names[label] for label in kept.labels], object)
    dataset = replace(kept, labels=matched, positive=positive, every_class=tuple(classes))
    merging = np.array([[own_names[own] == name for name in classes] for own in saved.classes])
    # The threshold is for the model's own positive class.
    is_screened = [own for own in own_names if own_names[own] == positive] == [saved.positive]
    screening = saved.screening if is_screened else None

    site, reference = None, Reference.of(kept)  # The data's own classes tell what is normal.
    if recalibrate is not None:
        is_used = recalibration_set(dataset, recalibrate, seed)
        used, dataset = (dataset.rows(np.flatnonzero(own)) for own in (is_used, ~is_used))
        reference = Reference(*(own[~is_used] for own in reference))
        left_out["used_for_recalibration"] = used.ids.tolist()
        aim = sensitivity or (saved.screening.sensitivity if saved.screening else None)
        site = _Site.fit(predictor.apply(used).probabilities @ merging, used, aim, screening)
        screening = site.screening

    applied = predictor.apply(dataset)
    probabilities, rows = applied.probabilities @ merging, np.arange(len(dataset))
    probabilities = site.recalibration(probabilities) if site else probabilities
    result = FoldResult(rows, probabilities, 0, 0, applied.thresholds(screening))
    if dataset.inputs.has_images:
        outlines = inspection.outlines(predictor.base.model.pipeline, applied.X)
        result = result._replace(outlines=reference.judge(outlines, rows))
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
        "notes": applied.notes_on_gaps() + ([site.note] if site else []),
        "recalibration": site and site.facts,
        "model_classes": own_names,
        "data_classes": their_names,
        "trained_on_synthetic": saved.synthetic,
    }
    digest = hashlib.sha256((folder / "model.json").read_bytes()).hexdigest()
    settings = {"model": folder.name, "model_sha256": digest, "seed": seed, "data": vars(options)}
    if recalibrate is not None:
        settings |= {"recalibrate": str(recalibrate), "new_sensitivity": sensitivity}
    record = run_record(settings, named, hide_names=hide_names)
    path = Path("runs", record["run"]) if workdir is None else Path(workdir).expanduser()
    with claim(path, record):
        results = Results(path, metrics, predictions)
        write_results(results, record, dataset, folds)
    return results


class _Site(NamedTuple):
    """What a model learns from the recalibration set, and from nothing else."""

    recalibration: Recalibration
    screening: OperatingPoint | None
    facts: dict[str, Any]
    note: str

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        used: Dataset,
        sensitivity: float | None,
        before: OperatingPoint | None,
    ) -> "_Site":
        y, positive = (
            np.searchsorted(used.classes, used.labels),
            used.classes.index(str(used.positive)),
        )
        recalibration, screening = Recalibration.fit(probabilities, y), None
        if sensitivity:
            scores = recalibration(probabilities)[y == positive, positive]
            threshold = sensitive_threshold(scores, sensitivity)
            screening = OperatingPoint(threshold, sensitivity, "recalibration set")
        facts = {
            "samples": len(used),
            "groups": used.group_count,
            "slope": recalibration.slope,
            "intercepts": dict(zip(used.classes, recalibration.intercepts, strict=True)),
            "threshold_before": before and before.threshold,
            "threshold": screening and screening.threshold,
        }
        note = (
            f"The model was recalibrated{', and its threshold reset,' * bool(screening)} on "
            f"{len(used)} samples in {used.group_count} groups, which are not scored."
        )
        return cls(recalibration, screening, facts, note)


def _refuse_reversed_codes(auc: Estimate, source: str, positive: str) -> None:
    """Only the user can turn the codes round: doing it by the result would be picking on it."""
    if auc["high"] is not None and auc["high"] < 0.5:
        raise InputError(
            f"{source}: its codes seem reversed. In the model's training data {positive} was the "
            f"disease, but here that gives an AUC of {auc['value']:.3f}. Name this data's code for "
            "the disease with --config.data.positive=CODE or, of more than two classes, recode "
            "them as in the training data."
        )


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
