"""A methods section, written from a run's fitted models and counts."""

from typing import Any

from mammojax.evaluation.intervals import FEWEST_GROUPS, REFITTING, RESAMPLES
from mammojax.report import summary

_SOURCES = {
    "held out": "samples that the model had held out for validation",
    "cross-fitted": "inner folds of the training side, split by group",
    "out of fold": "the out-of-fold predictions",
    "in sample": "the model's own training samples, as too few were there to hold any out",
}


def methods(metrics: dict[str, Any], record: dict[str, Any], on_images: bool) -> dict[str, str]:
    """Paragraphs by heading. `record` is the content of config.json."""
    config, versions = record["config"], record["versions"]
    paragraphs = {"Data": _data(metrics["data"], on_images)}
    if metrics["protocol"] == "external":
        paragraphs["Validation"] = _external(metrics)
    else:
        paragraphs["Models"] = _models(metrics["fitted"])
        paragraphs["Validation"] = _validation(metrics, config, on_images)
    paragraphs["Statistics"] = _statistics(metrics)
    paragraphs["Software"] = (
        f"The analysis used mammojax {versions['mammojax']}, JAX {versions['jax']} and "
        "scikit-learn "
        f"{versions['scikit-learn']} (device: {record['device']}), with seed {config['seed']}."
        + "".join(f" {line}" for line in _earlier(metrics))
    )
    return paragraphs


def run_notes(metrics: dict[str, Any]) -> list[str]:
    """Which models are missing from the results, and which were not trained by this code."""
    failed = [
        f"{name} failed to train, and is left out. {cause}".strip()
        for name, cause in metrics.get("failed", {}).items()
    ]
    earlier = _earlier(metrics)
    return (
        failed + earlier + ["To train with this version, choose a new --workdir."] * bool(earlier)
    )


def _earlier(metrics: dict[str, Any]) -> list[str]:
    models: dict[str, list[str]] = {}
    for name, fitted in metrics.get("fitted", {}).items():
        if own := fitted["earlier_versions"]:
            made = (
                f"mammojax {own['mammojax']}, JAX {own['jax']}, scikit-learn {own['scikit-learn']}"
            )
            models.setdefault(made, []).append(name)
    return [
        f"Another version of the code ({made}) trained {summary.joined(names)}; this one scored "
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
    others = [f" For {summary.joined(users[s])}, on {_SOURCES[s]}." for s in users if s != most]
    return f"Thresholds were set on {_SOURCES[most]}.{''.join(others)}"


def _data(data: dict[str, Any], on_images: bool) -> str:
    classes = summary.joined([f"{count} {name}" for name, count in data["classes"].items()])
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
        f"The data set ({summary.short_name(data['name'])}) had {data['samples']} {kind} "
        f"({classes}){patients}.{copies} {groups} The positive class was {data['positive']}."
    )


def _models(fitted: dict[str, Any]) -> str:
    lines = [
        f"{name}: {own['description']}."
        + "".join(
            f" In each split, {key} was chosen from {values} by grouped 3-fold cross-validation of "
            "the training side."
            for key, values in own["searched"].items()
        )
        for name, own in fitted.items()
    ]
    closing = "These are the saved models; settings that are not given had their defaults."
    return "\n".join([*lines, closing])


def _validation(metrics: dict[str, Any], config: dict[str, Any], on_images: bool) -> str:
    splits = metrics["splits"]
    times = f", repeated {config['repeats']} times with new splits" * (config["repeats"] > 1)
    if "leakage" in config:
        return (
            f"The model was scored by stratified {config['folds']}-fold cross-validation{times}, "
            "on the original images, with augmented copies in training. The honest arms kept each "
            "group on one side. The leaky arms split by image; or split the images and their "
            "copies independently; or fitted a linear discriminant encoder on all the data before "
            "a grouped split."
        )
    if metrics["protocol"] == "paper":
        shared = sum(split["test_with_group_in_training"] for split in splits)
        design = (
            f"The data was split by sample into {splits[0]['train']} for training and "
            f"{splits[0]['test']} for testing{times}. {shared} of the "
            f"{sum(split['test'] for split in splits)} test samples had their group in "
            "training too."
        )
    elif len(splits) == 1:
        design = (
            f"The data's official split gave {splits[0]['train']} samples for training and "
            f"{splits[0]['test']} for testing."
        )
    else:
        design = (
            f"Models were scored by stratified {config['folds']}-fold cross-validation{times}, "
            "with no group on both sides of a split. Metrics pool the test folds."
        )
    fitted = "Scaling" if on_images else "Imputation by the median, scaling"
    design += (
        f" {fitted}, tuning, early stopping and calibration, where used, saw the "
        "training side alone."
    )
    if screening := metrics["screening"]:
        design += (
            " Each split had a screening threshold for a sensitivity of "
            f"{config['sensitivity']:g}. {threshold_sources(screening)}"
        )
    return design


def _external(metrics: dict[str, Any]) -> str:
    (name,) = metrics["models"]
    return " ".join(
        [
            f"The saved model {name} was applied as it was, with no retraining, recalibration or "
            "change of threshold.",
            *summary.describe_external(metrics),
        ]
    )


def _statistics(metrics: dict[str, Any]) -> str:
    widened = (
        f", widened by {REFITTING - 1:.0%} for the overlap of the folds' training sides, and "
        "by more for an AUC near chance"
        if any(split["fold"] for split in metrics["splits"])
        else ""
    )
    text = (
        f"The prediction was the most probable class; AUC, sensitivity and specificity are for "
        f"{metrics['data']['positive']} against the rest. The 95% intervals are percentiles of "
        f"{RESAMPLES:,} bootstrap resamples of whole groups{widened}. For proportions and the AUC "
        "they extend to the Clopper-Pearson bounds at the effective sample size. An AUC has "
        f"no interval if a class has fewer than {FEWEST_GROUPS} groups."
    )
    if len(metrics["comparisons"]["pairs"]):
        text += (
            " Models were compared by paired differences with simultaneous bootstrap intervals, "
            "and by DeLong's test in Obuchowski's form for clustered data, with Holm's adjustment."
        )
    return text
