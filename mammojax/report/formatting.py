"""Numbers, names and colours as the terminal, the page and the figures show them."""

from pathlib import Path
from typing import Any

from mammojax.evaluation import Estimate

# For the first models in rank, told apart under colour blindness too. The others are grey.
COLOURS = ("#0b6bb0", "#d55e00", "#009e73", "#b5569a", "#c79100", "#3aa7dd")

_TITLES = {
    "auc": "AUC",
    "macro_auc": "Macro AUC",
    "f1": "F1",
    "weighted_f1": "Weighted F1",
    "sensitivity_at_90_specificity": "Sensitivity at 90% specificity",
    "sensitivity_at_95_specificity": "Sensitivity at 95% specificity",
    "false_lesion_rate": "Normal images with a false lesion",
    "auc_over_shortcuts": "AUC over shortcuts",
}


def title(metric: str) -> str:
    return _TITLES.get(metric, metric[:1].upper() + metric[1:].replace("_", " "))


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
    """A data set's name, or those of a pool, without the folders above."""
    return " + ".join(Path(own).name or own for own in name.split(" + "))


def colour(rank: int) -> str:
    return COLOURS[rank] if rank < len(COLOURS) else "#b4bcc6"
