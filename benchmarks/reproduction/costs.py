"""What the image networks' missing fits would cost, from a few timed steps on the CPU."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reproduction import fits, samples
from benchmarks.reproduction.samples import FOLDS, SEED
from benchmarks.reproduction.trials import AUGMENT_FIRST, GROUPED, TRIALS
from mammojax.models.recipe import Recipe
from mammojax.training import cache_compilations

HEADER = ["Network", "Seconds an epoch", "Epochs", "Missing fits", "Core-hours for those"]
METHOD = (
    "What the missing fits would need on a CPU: the processor time of two training steps, scaled "
    "to a grouped fold. A loss that is not level after these epochs would need more."
)
_TIMED_STEPS = 2


def _path(runs: Path, trial: str, model: str) -> Path:
    return fits.result_path(runs, trial, model, GROUPED, 0).with_name("seconds-an-image.txt")


def _network(trial: str, model: str, on_copies: bool = False) -> dict[str, Any]:
    entry = fits.entry_of(trial, model, on_copies)
    return entry.get("network", entry) | {"image_size": entry["image_size"]}


def _missing(runs: Path, trial: str, model: str) -> list[fits.Job]:
    is_network = fits.entries(trial)[model]["estimator"] in fits.ON_IMAGES
    return list(fits.waiting_jobs(runs, trial, [model])) if is_network else []


def measure(runs: Path, trial: str, model: str) -> None:
    """Store the processor time of training on one image once, if any fit is missing."""
    if not _missing(runs, trial, model) or (path := _path(runs, trial, model)).exists():
        return
    cache_compilations()
    entry = _network(trial, model) | {"validation_fraction": 0.0}
    given = samples.load(TRIALS[trial].samples, runs / "samples")

    def seconds_an_image(epochs: int) -> float:
        network = Recipe.of(model, entry | {"epochs": epochs}).build(SEED, on_images=True)
        rows, side = np.arange(network[-1].batch_size), entry["image_size"]
        images, start = given.inputs[side][rows] / np.float32(255), time.process_time()
        network.fit(images, rows % len(given.classes))
        return (time.process_time() - start) / len(rows)

    _compiling, short, long = map(seconds_an_image, (1, 1, 1 + _TIMED_STEPS))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str((long - short) / _TIMED_STEPS))


def summary(runs: Path, trial: str, model: str) -> list[str]:
    """A row under `HEADER`, or nothing. Samples held out from training count as trained on."""
    name = TRIALS[trial].samples
    if not (runs / "samples" / f"{name}.npz").exists():
        return []
    if not ((jobs := _missing(runs, trial, model)) and _path(runs, trial, model).exists()):
        return []
    count = len(samples.load(name, runs / "samples").y)
    on_all = float(_path(runs, trial, model).read_text()) * count

    def epoch(arm: str) -> float:
        held_out = 1 / FOLDS if arm == GROUPED else samples.SOURCES[name].test_size
        return on_all * (1 - held_out) * (fits.FILES_PER_IMAGE if arm == AUGMENT_FIRST else 1)

    def epochs(arm: str) -> int:
        return _network(trial, model, arm == AUGMENT_FIRST)["epochs"]

    hours = sum(epoch(job.arm) * epochs(job.arm) for job in jobs) / 3600
    figures = f"{epoch(GROUPED):.1f}", epochs(GROUPED), len(jobs), f"{hours:.1f}"
    return [f"`{model}`", *map(str, figures)]
