"""A data set, an audit and a model's costs in words, for the terminal and the page."""

from typing import Any

from mammojax.errors import listing
from mammojax.report.formatting import in_words

SHORTCUTS = "size, bit depth, device, site, marks and the pixels outside the tissue"
DISCLAIMER = "Research software, not a medical device."


def describe_counts(data: dict[str, Any]) -> str:
    classes = ", ".join(f"{count} {name}" for name, count in data["classes"].items())
    return (
        f"{data['samples']} samples ({classes}) in {data['groups']} groups, by "
        f"{data['grouped_by']}."
    )


def describe_data(data: dict[str, Any]) -> list[str]:
    lines = [f"{data['name']}: {describe_counts(data)}"]
    if data["synthetic"]:
        lines.insert(0, "SYNTHETIC DATA: these figures say nothing about real patients.")
    if data["patients"] is None:
        lines.append("The data names no patients, so two groups may still come from one person.")
    if data["training_only"]:
        lines.append(f"{data['training_only']} augmented copies train but are never scored.")
    return lines + describe_roles(data["roles"]) + data["notes"]


def describe_roles(roles: dict[str, str]) -> list[str]:
    """One line on the roles of the columns and of the parts of the paths."""
    names: dict[str, list[str]] = {}
    for name, role in roles.items():
        names.setdefault(role, []).append(f"'{name}'")
    parts = [f"{role}: {listing(own, 6)}" for role, own in names.items()]
    return [f"Read as {'; '.join(parts)}."] * bool(parts)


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
            + ("." if shared is None else f", and {shared} patient(s) are in both sets.")
        )
    areas = (findings["shortcuts"] or {}).items()
    if telling := [f"{name} {in_words(auc)}" for name, auc in areas if (auc["low"] or 0) > 0.5]:
        lines.append(
            f"Shortcuts that predict the class without the tissue, by AUC: {'; '.join(telling)}."
        )
    elif areas:
        lines.append(f"No shortcut clearly predicts the class: {SHORTCUTS} were tried.")
    if folds := findings["folds"]:
        lines.append(
            f"samples.csv has the {folds['count']} folds that a run with seed {folds['seed']} uses."
        )
    if unreadable := findings["unreadable"]:
        lines.append(f"{len(unreadable)} image(s) cannot be read, which would stop a run.")
    return lines


def describe_costs(costs: dict[str, Any]) -> str:
    weights = f"{costs['parameters']:,} parameters, " if costs["parameters"] else ""
    return (
        f"{costs['train_seconds']:.2f} s to train a split, "
        f"{costs['seconds_per_sample'] * 1e3:.3g} ms per sample, "
        f"{weights}{costs['model_bytes'] / 1e6:.2f} MB"
    )
