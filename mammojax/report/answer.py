"""What a comparison of models found, in a few sentences."""

from collections.abc import Iterable
from typing import Any

from mammojax.evaluation import Estimate
from mammojax.evaluation.intervals import FEWEST_GROUPS
from mammojax.evaluation.levels import LEVELS
from mammojax.report.formatting import in_words, joined
from mammojax.report.headline import Headline
from mammojax.report.summary import SHORTCUTS


def answer(head: Headline) -> list[str]:
    """The main point first."""
    metrics, best = head.metrics, head.names[0]
    lines = [
        _area(head, best),
        *_shortcuts(head, best),
        " ".join([*_decisions(head, best), *_screening(head, best)]),
        *_sites(head, best),
    ]
    if shared := sum(split["test_with_group_in_training"] for split in metrics["splits"]):
        lines.append(
            f"These figures may be too high: {shared} test sample(s) have their group in "
            "training too."
        )
    return [line for line in lines if line] + missing_intervals(metrics) + _comparison(head)


def _area(head: Headline, best: str) -> str:
    auc, count = head.models[best]["auc"], len(head.names)
    if auc["value"] is None:
        return f"There is no AUC without both positive and other {head.unit}s."
    highest = f", the highest of {count} models" * (count > 1)
    return (
        f"{best} reaches an AUC of {in_words(auc)}{head.per} for "
        f"{head.metrics['data']['positive']}{highest}."
        + _against_chance(auc, head.metrics["protocol"])
    )


def _decisions(head: Headline, best: str) -> list[str]:
    scores, baseline = head.models[best], head.block["baseline"]
    if head.is_rare:
        return [
            f"Its sensitivity at 90% specificity is "
            f"{in_words(scores['sensitivity_at_90_specificity'])}, and its average precision "
            f"{in_words(scores['average_precision'])}, where chance gives "
            f"{in_words(baseline['average_precision']).split()[0]}."
        ]
    if scores["accuracy"]["value"] is None:
        return []
    whose = f"The accuracy of {best}" if scores["auc"]["value"] is None else "Its accuracy"
    return [
        f"{whose} is {in_words(scores['accuracy'])}, where the majority class gives "
        f"{baseline['accuracy']['value']:.3f}."
    ]


def _screening(head: Headline, best: str) -> list[str]:
    metrics = head.metrics
    if best not in metrics["screening"] or head.models[best]["auc"]["value"] is None:
        return []
    sensitivity, specificity = (
        metrics["models"][best][f"screening_{key}"]["value"]
        for key in ("sensitivity", "specificity")
    )
    return [
        f"At a threshold set for {100 * metrics['screening'][best]['sensitivity']:g}% "
        f"sensitivity, it flags {sensitivity:.1%} of the {metrics['data']['positive']} "
        f"{head.sample_unit}s and clears {specificity:.1%} of the others."
    ]


def _sites(head: Headline, best: str) -> list[str]:
    sites = (head.metrics["per_site"] or {}).get("sites", {})
    areas = {name: own["models"].get(best, {}).get("auc") for name, own in sites.items()}
    order = sorted(
        (own["value"], name) for name, own in areas.items() if own and own["value"] is not None
    )
    if len(order) < 2:
        return []
    low, high = (f"{in_words(areas[name])} at site {name}" for _, name in (order[0], order[-1]))
    return [f"Across {len(order)} sites, its AUC runs from {low} to {high}."]


def _shortcuts(head: Headline, best: str) -> list[str]:
    gain = head.models[best].get("auc_over_shortcuts")
    if not gain or gain["value"] is None or (gain["low"] or 0) > 0:
        return []
    return [
        f"It does not clearly beat the shortcuts: {SHORTCUTS} give an AUC of "
        f"{in_words(head.block['shortcuts']['auc'])} by themselves. `audit` shows which of them do."
    ]


def _against_chance(auc: Estimate, protocol: str) -> str:
    low, high = auc["low"], auc["high"]
    if low is None or high is None or low <= 0.5 <= high:
        return " That is not significantly different from chance."
    if high < 0.5 and protocol == "external":
        return " That is worse than chance: check that the labels are not reversed."
    return ""


def missing_intervals(metrics: dict[str, Any]) -> list[str]:
    """Why an AUC has no interval: that of all samples, or else of a part or a difference."""

    def reason(scores: Iterable[dict[str, Any]]) -> str | None:
        return next((own["auc"]["note"] for own in scores if "note" in own["auc"]), None)

    if why := reason(metrics["models"].values()):
        return [f"The AUC has no interval: {why}."]
    lines = []
    if why := reason(metrics["comparisons"]["pairs"]):
        lines.append(f"The models' AUCs cannot be compared: {why}.")
    for level in LEVELS:
        if (part := metrics[f"per_{level}"]) and (why := reason(part["models"].values())):
            lines.append(f"The AUC per {level} has no interval: {why}.")
    parts = (part for values in metrics["subgroups"].values() for part in values.values())
    if count := sum(bool(reason(part["models"].values())) for part in parts):
        lines.append(
            f"In {count} subgroup(s) the AUC has no interval: a class has fewer than "
            f"{FEWEST_GROUPS} groups there."
        )
    return lines


def _comparison(head: Headline) -> list[str]:
    gaps = {name: pair["auc"]["high"] for name, pair in head.versus_best.items()}
    if not gaps or None in gaps.values():
        return []
    behind, level = (
        [n for n in head.names[1:] if (gaps[n] < 0) == is_behind] for is_behind in (True, False)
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
