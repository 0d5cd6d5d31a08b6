"""A methods section, written from a run's fitted models and counts."""

from typing import Any

from mammojax.errors import listing
from mammojax.evaluation.intervals import FEWEST_GROUPS, REFITTING, RESAMPLES
from mammojax.evaluation.levels import LEVELS
from mammojax.report import outlines
from mammojax.report.formatting import joined, short_name
from mammojax.report.studies import study_of

_SOURCES = {
    "held out": "samples that the model had held out for validation",
    "cross-fitted": "inner folds of the training set, split by group",
    "out of fold": "the out-of-fold predictions",
    "recalibration set": "the samples that were set aside for recalibration",
    "in sample": "the model's own training samples, as too few were there to hold any out",
}


def methods(metrics: dict[str, Any], record: dict[str, Any], on_images: bool) -> dict[str, str]:
    """Paragraphs by heading. `record` is the content of config.json."""
    config, versions = record["config"], record["versions"]
    paragraphs = {"Data": _data(metrics["data"], on_images)}
    validation = study_of(metrics).validation(config)
    if "fitted" in metrics:
        paragraphs["Predictors"] = _predictors(metrics["predictors"])
        paragraphs["Models"] = _models(metrics["fitted"])
        if screening := metrics["screening"]:
            validation += (
                " Each split had a screening threshold for a sensitivity of "
                f"{config['sensitivity']:g}. {threshold_sources(screening)}"
            )
    paragraphs["Validation"] = validation
    paragraphs["Statistics"] = _statistics(metrics)
    paragraphs["Software"] = (
        f"The analysis used mammojax {versions['mammojax']}, JAX {versions['jax']} and "
        "scikit-learn "
        f"{versions['scikit-learn']} (device: {record['device']}), with seed {config['seed']}."
        + "".join(f" {line}" for line in _earlier(metrics))
    )
    return paragraphs


def run_notes(metrics: dict[str, Any]) -> list[str]:
    """Which models are missing, which tell no classes apart, and which other code trained."""
    failed = [
        f"{name} failed to train, and is left out. {cause}".strip()
        for name, cause in metrics.get("failed", {}).items()
    ]
    constant = [
        f"Warning: {name} answers {answer} for every sample, so its accuracy is only that class's "
        "share. Its AUC shows whether its probabilities still rank the samples."
        for name, answer in metrics.get("one_class", {}).items()
    ]
    earlier = _earlier(metrics)
    advice = ["To train with this version, choose a new --workdir."] * bool(earlier)
    return failed + constant + earlier + advice


def _earlier(metrics: dict[str, Any]) -> list[str]:
    models: dict[str, list[str]] = {}
    for name, fitted in metrics.get("fitted", {}).items():
        if own := fitted["earlier_versions"]:
            made = (
                f"mammojax {own['mammojax']}, JAX {own['jax']}, scikit-learn {own['scikit-learn']}"
            )
            models.setdefault(made, []).append(name)
    return [
        f"Another version of the code ({made}) trained {joined(names)}; this one scored "
        "the stored predictions."
        for made, names in models.items()
    ]


def threshold_sources(screening: dict[str, Any]) -> str:
    """What set the thresholds that were scored, naming the models where they differ."""
    users: dict[str, list[str]] = {}
    for name, point in screening.items():
        for source in dict.fromkeys(fold["source"] for fold in point.get("folds", [point])):
            users.setdefault(source, []).append(name)
    most = max(users, key=lambda source: len(users[source]), default=None)
    if most is None:
        return ""
    others = [f" For {joined(users[s])}, on {_SOURCES[s]}." for s in users if s != most]
    return f"Thresholds were set on {_SOURCES[most]}.{''.join(others)}"


def _data(data: dict[str, Any], on_images: bool) -> str:
    classes = joined([f"{count} {name}" for name, count in data["classes"].items()])
    kind = ("synthetic " if data["synthetic"] else "") + ("images" if on_images else "samples")
    patients = (
        "; it names no patients"
        if data["patients"] is None
        else f" from {data['patients']} patients"
    )
    copies = (
        f" Of these, {data['training_only']} were augmented copies, used for training only."
        * bool(data["training_only"])
    )
    groups = f"Samples formed {data['groups']} groups, by {data['grouped_by']}."
    if data["grouped_by"] == "row":
        groups = "Each sample was a group of its own."
    return (
        f"The data set ({short_name(data['name'])}) had {data['samples']} {kind} "
        f"({classes}){patients}.{copies} {groups} The positive class was {data['positive']}."
    )


def _models(fitted: dict[str, Any]) -> str:
    lines = [
        f"{name}: {own['description']}."
        + "".join(
            f" In each split, {key} was chosen from {values} by grouped 3-fold cross-validation of "
            "the training set."
            for key, values in own["searched"].items()
        )
        for name, own in fitted.items()
    ]
    closing = "These are the saved models; settings that are not given had their defaults."
    return "\n".join([*lines, closing])


def _predictors(predictors: dict[str, Any]) -> str:
    columns = predictors["columns"]
    parts = ["the images"] * predictors["images"]
    parts += [f"{len(columns)} column(s): {listing(columns, 40)}"] * bool(columns)
    gaps = sum(own["missing"] for own in columns.values())
    return f"The predictors were {joined(parts)}." + f" {gaps} cell(s) were missing." * bool(gaps)


def _statistics(metrics: dict[str, Any]) -> str:
    widened = (
        f", widened by {REFITTING - 1:.0%} for the overlap of the folds' training sets, and "
        "by more for an AUC near chance"
        if any(split["fold"] for split in metrics["splits"])
        else ""
    )
    text = (
        f"The prediction was the most probable class; AUC, sensitivity and specificity are for "
        f"{metrics['data']['positive']} against the rest. The 95% intervals are percentiles of "
        f"{RESAMPLES:,} bootstrap resamples of whole groups{widened}. For proportions and the AUC "
        "they extend to the Clopper-Pearson bounds at the effective sample size. An AUC has "
        f"no interval if a class has fewer than {FEWEST_GROUPS} groups. The calibration slope and "
        "intercept come from logistic regressions on the log-odds, with cluster-robust intervals."
    )
    if levels := [level for level in LEVELS if metrics[f"per_{level}"]]:
        text += (
            f" Each {joined(levels)} was positive if any of its samples was, and took the median "
            "of their log-odds, level by level."
        )
    if "outlines" in metrics:
        text += f" {outlines.METHOD}"
    if len(metrics["comparisons"]["pairs"]):
        text += (
            " Models were compared by paired differences with simultaneous bootstrap intervals, "
            "and by DeLong's test in Obuchowski's form for clustered data, with Holm's adjustment."
        )
    return text
