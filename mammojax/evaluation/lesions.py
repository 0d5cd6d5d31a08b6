"""Dice, hits and false marks, from each image's record of its outline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mammojax.evaluation.intervals import FEWEST_GROUPS, Estimate, estimate, group_weights, widened

# Each metric is one column's sum over another's.
_RATIOS = {
    "dice": ("dice", "has_mask"),
    "lesion_hit_rate": ("hits", "lesions"),
    "false_marks_per_image": ("false_marks", "is_judged"),
    "false_lesion_rate": ("false_lesion", "is_normal"),
}
LESION_METRICS = tuple(_RATIOS)
_SHARES = ("lesion_hit_rate", "false_lesion_rate")
_COUNTS = ["lesions", "hits", "false_marks", "false_lesion"]
FALSE_MARK_RATES = (0.125, 0.25, 0.5, 1, 2, 4)


def image_figures(records: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A row for each image, with `marks` and `borders` as recorded. What does not apply is NA."""

    def figures(record: dict[str, Any]) -> dict[str, Any]:
        if record["annotation"] == "none":
            return record
        found = [lesions for _, is_found, lesions in record["marks"] if is_found]
        is_normal = record["annotation"] == "normal"
        return record | {
            "hits": len({lesion for own in found for lesion in own}),
            "false_marks": sum(not own for own in found),
            "false_lesion": int(bool(found or record["borders"])) if is_normal else None,
        }

    columns = ["annotation", "dice", *_COUNTS, "marks", "borders"]
    table = pd.DataFrame(map(figures, records), columns=columns)
    return table.astype({"dice": float} | dict.fromkeys(_COUNTS, "Int64"))


def score_lesions(images: pd.DataFrame, seed: int, cross_validated: bool) -> dict[str, Estimate]:
    """One model's metrics, from its `image_figures` and their `group`. Repeats are pooled."""
    kind = images["annotation"]
    sums = (
        images[["dice", *_COUNTS]]
        .astype(float)
        .assign(has_mask=kind == "mask", is_normal=kind == "normal", is_judged=kind != "none")
        .groupby(images["group"])
        .sum()
    )
    values = sums.to_numpy(float)
    blocks = [weights @ values for weights in group_weights(len(sums), len(sums), seed)]
    totals, scores = dict(zip(sums, np.vstack(blocks).T, strict=True)), {}
    for metric, (part, whole) in _RATIOS.items():
        with np.errstate(invalid="ignore"):
            draws = totals[part] / totals[whole]
        draws = widened(metric, draws) if cross_validated else draws
        groups = int((sums[whole] > 0).sum())
        draws = draws if groups >= FEWEST_GROUPS else draws[:1]
        scores[metric] = estimate(draws, groups if metric in _SHARES else 0)
    return scores


def froc(images: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """False marks for each image, and the share of lesions hit, as the least score falls."""
    judged = images[images["annotation"] != "none"]
    events: list[tuple[float, int, int]] = []
    for marks in judged["marks"]:
        hit: set[int] = set()
        for score, _, lesions in sorted(marks, reverse=True):
            events.append((score, int(not lesions), len({*lesions} - hit)))
            hit.update(lesions)
    steps = pd.DataFrame(events, columns=["score", "false", "hits"], dtype=float)
    sums = np.vstack([[0, 0], steps.groupby("score").sum()[::-1].cumsum()])
    return sums[:, 0] / len(judged), sums[:, 1] / judged["lesions"].sum()


def lesion_facts(images: pd.DataFrame) -> dict[str, Any]:
    """What one model's metrics rest on, and its hit rate within each of `FALSE_MARK_RATES`."""
    once = images.drop_duplicates("id")
    kinds, count = once["annotation"].value_counts(), int(once["lesions"].sum())
    rates = {}
    if count:
        false_marks, hits = froc(images)
        rates = {f"{most:g}": float(hits[false_marks <= most].max()) for most in FALSE_MARK_RATES}
    return {
        "images": {kind: int(kinds.get(kind, 0)) for kind in ("mask", "shape", "normal", "none")},
        "lesions": count,
        "froc": rates,
    }
