"""The words and figures that the terminal and the page share."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mammojax.errors import listing
from mammojax.evaluation import Estimate
from mammojax.evaluation.intervals import FEWEST_GROUPS, negated
from mammojax.evaluation.metrics import HEADLINE as HEADLINE

SHORTCUTS = "size, bit depth, device, site, marks and the pixels outside the tissue"
DISCLAIMER = "Research software, not a medical device."

# For the first models in rank, told apart under colour blindness too. The others are grey.
COLOURS = ("#0b6bb0", "#d55e00", "#009e73", "#b5569a", "#c79100", "#3aa7dd")

_LEFT_OUT = {
    "augmented_copies": "augmented copies",
    "duplicates_of_training": "that duplicate the model's training data",
    "same_group_as_a_duplicate": "in the same group as such a duplicate",
    "class_unknown_to_model": "of a class that the model lacks",
}
_TITLES = {
    "auc": "AUC",
    "macro_auc": "Macro AUC",
    "f1": "F1",
    "weighted_f1": "Weighted F1",
    "auc_over_shortcuts": "AUC over shortcuts",
}


def title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def value_and_interval(estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None or estimate["value"] is None:
        return "n/a", ""
    if "note" in estimate:
        return f"{estimate['value']:z.3f}", "no interval"
    low, high = estimate["low"], estimate["high"]
    interval = (
        "" if low is None or high is None or high - low < 1e-9 else f"{low:z.3f} to {high:z.3f}"
    )
    return f"{estimate['value']:z.3f}", interval


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def in_words(estimate: Estimate | None) -> str:
    value, interval = value_and_interval(estimate)
    return f"{value} ({interval})" if interval else value


def probability(p: float) -> str:
    return ">0.99" if p > 0.99 else f"{p:.2f}"


def threshold(value: float) -> str:
    return "0" if value == 0 else "<0.001" if value < 0.001 else f"{value:.3f}"


def threshold_range(folds: list[dict[str, Any]]) -> str:
    values = [fold["threshold"] for fold in folds]
    return " to ".join(dict.fromkeys(map(threshold, (min(values), max(values)))))


def joined(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def short_name(name: str) -> str:
    """A data set's name, without the folders above it."""
    return Path(name).name or name


def colour(rank: int) -> str:
    return COLOURS[rank] if rank < len(COLOURS) else "#b4bcc6"


def ranked(metrics: dict[str, Any]) -> list[str]:
    """The models from the highest AUC down. Leaky arms keep their order: they win nothing."""
    models = metrics["models"]
    if "leakage" in metrics:
        return list(models)
    return sorted(models, key=lambda name: -(models[name]["auc"]["value"] or 0))


def versus_best(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each other model's `auc` less that of the first in rank, and its `delong_p`."""
    best, versus = ranked(metrics)[0], {}
    for pair in metrics["comparisons"]["pairs"] if "leakage" not in metrics else ():
        if pair["first"] == best:
            versus[pair["second"]] = pair | {"auc": negated(pair["auc"])}
        elif pair["second"] == best:
            versus[pair["first"]] = pair
    return versus


def auc_scale(metrics: dict[str, Any]) -> dict[str, Any] | None:
    """An axis from `start` to 1, and each model's low, value and high as `places` in percent."""
    areas = {name: scores["auc"] for name, scores in metrics["models"].items()}
    if any(area["low"] is None for area in areas.values()):
        return None
    start = min(0.95, math.floor(20 * min(area["low"] for area in areas.values())) / 20)
    places = {
        name: [
            round(100 * (area[key] - start) / (1 - start), 1) for key in ("low", "value", "high")
        ]
        for name, area in areas.items()
    }
    return {"start": start, "places": places}


def answer(metrics: dict[str, Any]) -> list[str]:
    """What the run found, the main point first."""
    if "leakage" in metrics:
        return _leakage_answer(metrics) + _missing_intervals(metrics)
    names, positive = ranked(metrics), metrics["data"]["positive"]
    best, scores = names[0], metrics["models"][names[0]]
    accuracy = (
        f"{in_words(scores['accuracy'])}, where the majority class gives "
        f"{metrics['baseline']['accuracy']['value']:.3f}"
    )
    if scores["auc"]["value"] is None:
        lines = [
            f"The accuracy of {best} is {accuracy}.",
            "There is no AUC without both positive and other samples.",
        ]
    else:
        highest = f", the highest of {len(names)} models" if len(names) > 1 else ""
        chance = _against_chance(scores["auc"], metrics["protocol"])
        lines = [
            f"{best} reaches an AUC of {in_words(scores['auc'])} for {positive}{highest}.{chance}",
            f"Its accuracy is {accuracy}.",
        ]
        if best in metrics["screening"]:
            sensitivity, specificity = (
                scores[f"screening_{key}"]["value"] for key in ("sensitivity", "specificity")
            )
            lines[-1] += (
                f" At a threshold set for {100 * metrics['screening'][best]['sensitivity']:g}% "
                f"sensitivity, it flags {sensitivity:.1%} of the {positive} samples and clears "
                f"{specificity:.1%} of the others."
            )
    if shared := sum(split["test_with_group_in_training"] for split in metrics["splits"]):
        lines.append(
            f"These figures may be too high: {shared} test sample(s) have their group in "
            "training too."
        )
    lines[1:1] = _shortcut_answer(metrics, best)
    lines += _missing_intervals(metrics) + _comparison_answer(metrics)
    return lines + describe_external(metrics)


def _shortcut_answer(metrics: dict[str, Any], best: str) -> list[str]:
    gain = metrics["models"][best].get("auc_over_shortcuts")
    if not gain or gain["value"] is None or (gain["low"] or 0) > 0:
        return []
    return [
        f"It does not clearly beat the shortcuts: {SHORTCUTS} give an AUC of "
        f"{in_words(metrics['shortcuts']['auc'])} by themselves. `audit` shows which of them do."
    ]


def _against_chance(auc: Estimate, protocol: str) -> str:
    low, high = auc["low"], auc["high"]
    if low is None or high is None or low <= 0.5 <= high:
        return " That cannot be told from chance."
    if high < 0.5 and protocol == "external":
        return " That is worse than chance: check that the labels are not reversed."
    return ""


def _missing_intervals(metrics: dict[str, Any]) -> list[str]:
    """Why an AUC has no interval: that of all samples, or else of a part or a difference."""

    def reason(scores: Iterable[dict[str, Any]]) -> str | None:
        return next((own["auc"]["note"] for own in scores if "note" in own["auc"]), None)

    if why := reason(metrics["models"].values()):
        return [f"The AUC has no interval: {why}."]
    lines = []
    if why := reason(metrics["comparisons"]["pairs"]):
        lines.append(f"The models' AUCs cannot be compared: {why}.")
    for key, part in metrics.items():
        if key.startswith("per_") and part and (why := reason(part["models"].values())):
            lines.append(f"The AUC {key.replace('_', ' ')} has no interval: {why}.")
    parts = (part for values in metrics["subgroups"].values() for part in values.values())
    if count := sum(bool(reason(part["models"].values())) for part in parts):
        lines.append(
            f"In {count} subgroup(s) the AUC has no interval: a class has fewer than "
            f"{FEWEST_GROUPS} groups there."
        )
    return lines


def _comparison_answer(metrics: dict[str, Any]) -> list[str]:
    gaps = {name: pair["auc"]["high"] for name, pair in versus_best(metrics).items()}
    if not gaps or None in gaps.values():
        return []
    behind, level = (
        [n for n in ranked(metrics)[1:] if (gaps[n] < 0) == is_behind]
        for is_behind in (True, False)
    )
    if not behind:
        verdict = "its AUC is not clearly ahead of any other model's"
    elif not level:
        verdict = "its AUC is clearly ahead of every other model's"
    elif len(level) < len(behind):
        verdict = f"its AUC is clearly ahead of all but {joined(level)}"
    else:
        verdict = f"its AUC is clearly ahead of only {joined(behind)}"
    return [
        f"Allowing for all the comparisons, {verdict}. It was picked on these same results, which "
        "flatters its figures."
    ]


def _leakage_answer(metrics: dict[str, Any]) -> list[str]:
    arms, areas = metrics["leakage"], {name: own["auc"] for name, own in metrics["models"].items()}
    each = " ".join(f"{arm['title']}: {in_words(areas[name])}." for name, arm in arms.items())
    lines = [
        f"AUC of each arm. {each}",
        "Leaky arms are wrong on purpose: never report them as results.",
    ]
    leaky = [areas[name]["value"] for name, arm in arms.items() if arm["leaky"]]
    if "grouped" in arms and leaky and None not in leaky:
        honest = areas["grouped"]["value"]
        lines.insert(
            0,
            f"One model has an AUC of {honest:.2f} under a grouped split, and up to "
            f"{max(leaky):.2f} with a shortcut.",
        )
    return lines


def describe_external(metrics: dict[str, Any]) -> list[str]:
    if not (external := metrics.get("external")):
        return []
    reasons = [
        f"{count} {_LEFT_OUT[reason]}" for reason, count in external["left_out"].items() if count
    ]
    lines = list(external["unchecked"])
    if reasons:
        lines.insert(
            0, f"Of {external['samples']} samples, these were left out: {joined(reasons)}."
        )
    elif not lines:
        lines = [f"None of the {external['samples']} samples duplicates the model's training data."]
    for side, names in (("model", external["model_classes"]), ("data", external["data_classes"])):
        if renamed := [f"{name} as {common}" for name, common in names.items() if name != common]:
            lines.append(f"Of the {side}'s classes, scoring took {joined(renamed)}.")
    if external["codes_assumed"]:
        lines.append(
            "The data's class codes were taken to mean what they did in training, with "
            f"{metrics['data']['positive']} as the disease. If they do not, these figures are "
            "wrong: set data.positive."
        )
    if absent := [name for name, count in metrics["data"]["classes"].items() if not count]:
        lines.append(f"No sample was {joined(absent)}, so such a prediction counts as an error.")
    if external["unfamiliar"]:
        lines.append(
            f"{external['unfamiliar']} of the {metrics['data']['samples']} scored samples are far "
            "from the training data."
        )
    lines += external["notes"]
    if external["trained_on_synthetic"]:
        lines.append("The model was trained on SYNTHETIC data.")
    return lines


def scores_by_row(metrics: dict[str, Any]) -> dict[str, dict[str, Estimate]]:
    return metrics["models"] | baselines(metrics)


def baselines(metrics: dict[str, Any]) -> dict[str, dict[str, Estimate]]:
    shortcuts = {"shortcuts": metrics["shortcuts"]} if metrics.get("shortcuts") else {}
    return shortcuts | {"majority class": metrics["baseline"]}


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
    """One line on what the columns and the parts of the paths were taken for."""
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
            + ("." if shared is None else f", and {shared} patient(s) are on both sides.")
        )
    areas = (findings["shortcuts"] or {}).items()
    if telling := [f"{name} {in_words(auc)}" for name, auc in areas if (auc["low"] or 0) > 0.5]:
        lines.append(
            f"Shortcuts that predict the class without the tissue, by AUC: {'; '.join(telling)}."
        )
    elif areas:
        lines.append(f"No shortcut clearly predicts the class: {SHORTCUTS} were tried.")
    if unreadable := findings["unreadable"]:
        lines.append(f"{len(unreadable)} image(s) cannot be read, which would stop a run.")
    return lines


def describe_protocol(metrics: dict[str, Any]) -> str:
    splits = metrics["splits"]
    repeats = splits[-1]["repeat"] + 1
    tested, folds = sum(split["test"] for split in splits), len(splits) // repeats
    times = f", repeated {repeats} times" if repeats > 1 else ""
    if metrics["protocol"] == "external":
        return f"External validation of a frozen model on {tested} samples."
    if "leakage" in metrics:
        return f"{folds}-fold cross-validation{times}. The arms named leaky are wrong on purpose."
    if metrics["protocol"] == "grouped":
        method = f"Grouped {folds}-fold cross-validation" if folds > 1 else "The official split"
        return f"{method}{times}: out-of-fold results on {tested // repeats} samples."
    shared = sum(split["test_with_group_in_training"] for split in splits)
    return (
        f"Paper protocol, one split by sample{times}: {shared} of {tested} test samples have "
        "their group in training too."
    )


def describe_run(metrics: dict[str, Any]) -> list[str]:
    return [
        *describe_data(metrics["data"]),
        describe_protocol(metrics),
        f"Positive class: {metrics['data']['positive']}. Intervals are 95%, resampled by group.",
    ]


def describe_costs(costs: dict[str, Any]) -> str:
    weights = f"{costs['parameters']:,} parameters, " if costs["parameters"] else ""
    return (
        f"{costs['train_seconds']:.2f} s to train a split, "
        f"{costs['seconds_per_sample'] * 1e3:.3g} ms per sample, "
        f"{weights}{costs['model_bytes'] / 1e6:.2f} MB"
    )
