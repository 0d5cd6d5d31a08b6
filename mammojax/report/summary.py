"""The words and figures that the terminal and the page share."""

from typing import Any

from mammojax.evaluation import Estimate

HEADLINE = ("accuracy", "auc", "sensitivity", "specificity", "log_loss")
DISCLAIMER = "Research software, not a medical device."

_TITLES = {"auc": "AUC", "macro_auc": "Macro AUC", "f1": "F1", "weighted_f1": "Weighted F1"}


def title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def value_and_interval(estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None or estimate["value"] is None:
        return "n/a", ""
    interval = "" if estimate["low"] is None else f"{estimate['low']:.3f} to {estimate['high']:.3f}"
    return f"{estimate['value']:.3f}", interval


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def describe_comparisons(metrics: dict[str, Any]) -> list[str]:
    """Which models the one with the highest AUC is clearly ahead of."""
    areas = {name: scores["auc"]["value"] for name, scores in metrics["models"].items()}
    if len(areas) < 2 or None in areas.values():
        return []
    best = max(areas, key=lambda name: areas[name])
    behind = [
        pair["second" if pair["first"] == best else "first"]
        for pair in metrics["comparisons"]["pairs"]
        if best in (pair["first"], pair["second"])
        and pair["auc"]["low"] is not None
        and not pair["auc"]["low"] <= 0 <= pair["auc"]["high"]
    ]
    return [
        f"{best} has the highest AUC. Allowing for all the comparisons, it is clearly ahead of "
        f"{', '.join(behind) or 'no other model'}.",
        *metrics["comparisons"]["notes"],
    ]


def scores_by_row(metrics: dict[str, Any]) -> dict[str, dict[str, Estimate]]:
    return {**metrics["models"], "majority class": metrics["baseline"]}


def describe_data(data: dict[str, Any]) -> list[str]:
    classes = ", ".join(f"{count} {name}" for name, count in data["classes"].items())
    lines = [
        f"{data['name']}: {data['samples']} samples ({classes}) in {data['groups']} groups, by "
        f"{data['grouped_by']}."
    ]
    if data["synthetic"]:
        lines.insert(0, "SYNTHETIC DATA: these figures say nothing about real patients.")
    if data["patients"] is None:
        lines.append("The data names no patients, so two groups may still come from one person.")
    if data["training_only"]:
        lines.append(f"{data['training_only']} augmented copies train but are never scored.")
    return lines + data["notes"]


def describe_audit(findings: dict[str, Any]) -> list[str]:
    lines = describe_data(findings["data"])
    if patients := findings["patients"]:
        lines.append(
            f"{findings['data']['patients']} patients, {patients['with_several_classes']} of them "
            "with samples in several classes."
        )
    if duplicates := findings["duplicates"]:
        lines.append(
            f"{sum(map(len, duplicates))} samples form {len(duplicates)} set(s) of duplicates, "
            f"{len(findings['conflicting_labels'])} with conflicting labels. Each set stays in "
            "one group."
        )
    if split := findings["official_split"]:
        shared = split["patients_on_both_sides"]
        lines.append(
            f"In the data's own split, {len(split['test_with_group_in_training'])} of "
            f"{split['test']} test samples have their group in training too"
            + ("." if shared is None else f", and {shared} patient(s) are on both sides.")
        )
    if unreadable := findings["unreadable"]:
        lines.append(f"{len(unreadable)} image(s) cannot be read, which would stop a run.")
    return lines


def describe_run(metrics: dict[str, Any]) -> list[str]:
    splits = metrics["splits"]
    repeats = splits[-1]["repeat"] + 1
    tested = sum(split["test"] for split in splits)
    times = f", repeated {repeats} times" if repeats > 1 else ""
    if metrics["protocol"] == "grouped":
        folds = len(splits) // repeats
        method = f"Grouped {folds}-fold cross-validation" if folds > 1 else "The official split"
        protocol = f"{method}{times}: out-of-fold results on {tested // repeats} samples."
    else:
        shared = sum(split["test_with_group_in_training"] for split in splits)
        protocol = (
            f"Paper protocol, one split by sample{times}: {shared} of {tested} test samples have "
            "their group in training too."
        )
    return [
        *describe_data(metrics["data"]),
        protocol,
        f"Positive class: {metrics['data']['positive']}. Intervals are 95%, resampled by group.",
    ]


def describe_costs(costs: dict[str, Any]) -> str:
    weights = f"{costs['parameters']:,} parameters, " if costs["parameters"] else ""
    return (
        f"{costs['train_seconds']:.2f} s to train a split, "
        f"{costs['seconds_per_sample'] * 1e3:.3g} ms per sample, "
        f"{weights}{costs['model_bytes'] / 1e6:.2f} MB"
    )
