"""The networks' learning curves under `grouped`: a figure, and whether each has levelled off."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.reproduction import fits
from benchmarks.reproduction.results import stored_fits
from benchmarks.reproduction.trials import GROUPED
from benchmarks.reproduction.verdicts import has_levelled, last_fall

Curves = dict[str, list[np.ndarray]]
HEADER = ["Network", "Epochs", "First loss", "Last loss", "Level in", "Would need"]
_COLUMNS = 3


def learning_curves(runs: Path, trial: str) -> Curves:
    """Each fold's rows of epoch, training loss and held-out loss. A shared encoder comes once."""
    curves: Curves = {}
    for model, entry in fits.entries(trial).items():
        own = [fit["curve"] for fit in stored_fits(runs, trial, model, GROUPED).values()]
        if own and len(own[0]):
            if "encoder" not in entry:
                curves[model] = own
            elif not any(np.array_equal(own[0], old[0], equal_nan=True) for old in curves.values()):
                curves[f"encoder of {model}"] = own
    return curves


def summary(name: str, folds: list[np.ndarray]) -> list[str]:
    losses = [fold[:, 1] for fold in folds]
    epochs, level = int(folds[0][-1, 0]), sum(map(has_levelled, losses))
    first, last = np.mean([(own[0], own[-1]) for own in losses], axis=0)
    need = ""
    if falling := [own for own in losses if not has_levelled(own) and last_fall(own) > 0]:
        to_zero = max(own[-1] / last_fall(own) for own in falling) * epochs / 5
        need = f"{math.ceil(to_zero / 10) * 10} more epochs to reach zero at its last rate"
    elif level < len(folds):
        need = "a lower rate: its loss rose again"
    return [
        name,
        str(epochs),
        f"{first:.3f}",
        f"{last:.3f}",
        f"{level} of {len(folds)} folds",
        need,
    ]


def draw(curves: Curves, path: Path) -> None:
    rows = math.ceil(len(curves) / _COLUMNS)
    figure = Figure((3.2 * min(len(curves), _COLUMNS), 2.4 * rows), layout="constrained")
    for place, (name, folds) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, min(len(curves), _COLUMNS), place)
        for fold in folds:
            lines = axes.plot(*fold.T[:2], "C0", *fold.T[::2], "C1", linewidth=0.7, alpha=0.7)
        top = 1.5 * max(np.median(fold[:5, 1]) for fold in folds)
        axes.set(title=name, xlabel="Epoch", ylabel="Loss", ylim=(0, top))
        if np.isfinite(folds[0][:, 2]).any():
            axes.legend(lines, ["Training", "Held out"], frameon=False, fontsize="small")
    figure.savefig(path, dpi=80)
