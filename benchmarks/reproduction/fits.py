"""Fitting each model on each split of each arm. A finished fit is one small file."""

import functools
import hashlib
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from benchmarks.reproduction import samples
from benchmarks.reproduction.samples import FOLDS, HOLD_OUTS, SEED
from benchmarks.reproduction.trials import (
    AUGMENT_FIRST,
    ENCODER_FIRST,
    GROUPED,
    PAPER,
    SHARE_OF_EPOCHS_ON_COPIES,
    TRAINING_SCORED,
    TRIALS,
)
from mammojax.data.images.augmented import CHANGES
from mammojax.features.frozen import FrozenBackbone
from mammojax.features.hog import hog_features
from mammojax.files import atomic
from mammojax.models import inspection
from mammojax.models.inputs import several
from mammojax.models.recipe import Recipe, fit_by_group
from mammojax.networks.backbones.weights import load_backbone
from mammojax.training import cache_compilations

ON_IMAGES = ("CNNClassifier", "HybridClassifier")
FILES_PER_IMAGE = 1 + len(CHANGES)
# The image networks are too costly for every hold-out.
_NETWORK_HOLD_OUTS = 3


class Job(NamedTuple):
    """Splits of one arm, for one model or for all that share an encoder."""

    trial: str
    models: tuple[str, ...]
    arm: str
    numbers: tuple[int, ...]


@functools.cache
def entries(trial: str) -> dict[str, dict[str, Any]]:
    return TRIALS[trial].entries()


def kind_of(entry: dict[str, Any]) -> str:
    """ "networks" and "backbones" gain from an accelerator, and "classical" models do not."""
    if entry["estimator"] in (*ON_IMAGES, "KANClassifier"):
        return "networks"
    is_plain = entry.get("image_features", "pixels") in ("pixels", "hog")
    return "classical" if is_plain and "encoder" not in entry else "backbones"


def split_count(entry: dict[str, Any], arm: str) -> int:
    if arm in (GROUPED, AUGMENT_FIRST):
        return FOLDS if arm == GROUPED else 1
    return _NETWORK_HOLD_OUTS if entry["estimator"] in ON_IMAGES else HOLD_OUTS


def result_path(runs: Path, trial: str, model: str, arm: str, number: int) -> Path:
    """Another entry or other samples lead to another folder."""
    identity = entries(trial)[model], samples.load(TRIALS[trial].samples, runs / "samples").digest
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
    return runs / "fits" / trial / f"{model}-{digest}" / f"{arm}-{number}.npz"


def waiting_jobs(runs: Path, trial: str, models: list[str]) -> Iterator[Job]:
    families: dict[str, list[str]] = {}
    for model in models:
        entry = entries(trial)[model]
        key = repr((entry["image_features"], entry["encoder"])) if "encoder" in entry else model
        families.setdefault(key, []).append(model)
    for family in families.values():
        entry = entries(trial)[family[0]]
        for arm in TRIALS[trial].arms(family[0]):
            numbers = [
                number
                for number in range(split_count(entry, arm))
                if not all(result_path(runs, trial, own, arm, number).exists() for own in family)
            ]
            # One encoder serves every split, and both of its arms.
            parts = [numbers] if arm == ENCODER_FIRST else [[number] for number in numbers]
            if numbers and arm != TRAINING_SCORED:
                yield from (Job(trial, tuple(family), arm, tuple(part)) for part in parts)


def attempt(runs: Path, note: str, deadline: float, job: Job) -> None:
    """A failure, such as weights that cannot be fetched, leaves a row that was not run."""
    if (start := time.time()) > deadline:
        return
    try:
        run_job(job, runs, note)
        outcome = f"{time.time() - start:.1f} s"
    except Exception:
        outcome = f"failed\n{traceback.format_exc(-4)}"
    print(job.trial, job.models[0], job.arm, *job.numbers, outcome, flush=True)


def run_job(job: Job, runs: Path, note: str) -> None:
    cache_compilations()
    name = TRIALS[job.trial].samples
    given, on_copies = samples.load(name, runs / "samples"), job.arm == AUGMENT_FIRST
    recipes = [Recipe.of(model, entry_of(job.trial, model, on_copies)) for model in job.models]
    X = _inputs(runs, name, recipes[0], on_copies)
    originals = np.repeat(np.arange(len(given.y)), FILES_PER_IMAGE if on_copies else 1)
    y, rows = given.y[originals], np.arange(len(X))
    # Inner splits know as much of the patients as the outer one does.
    groups = given.groups if job.arm == GROUPED else rows
    estimators = [recipe.build(SEED, 0 not in given.inputs) for recipe in recipes]

    seen, encoder_curve = None, None
    for number in job.numbers:
        start = time.perf_counter()
        if on_copies:
            share = samples.SOURCES[name].test_size
            train, test = train_test_split(rows, test_size=share, stratify=y, random_state=number)
        else:
            is_test = given.tests[GROUPED if job.arm == GROUPED else PAPER][number]
            train, test = rows[~is_test], rows[is_test]
        if not recipes[0].encoder:
            seen = X
        elif seen is None or job.arm != ENCODER_FIRST:
            known = rows if job.arm == ENCODER_FIRST else train
            encoder = clone(estimators[0][:-1]).fit(X[known], y[known])
            seen, encoder_curve = encoder.transform(X), inspection.learning_curve(encoder)
        scored = {job.arm: test} | ({TRAINING_SCORED: rows} if job.arm == ENCODER_FIRST else {})
        for recipe, estimator in zip(recipes, estimators, strict=True):
            own = Pipeline(estimator.steps[-1:]) if recipe.encoder else estimator
            fitted = fit_by_group(own, seen[train], y[train], groups[train])
            for arm, part in scored.items():
                _save(
                    result_path(runs, job.trial, recipe.name, arm, number),
                    rows=originals[part].astype(np.int32),
                    probabilities=fitted.predict_proba(seen[part]).astype(np.float32),
                    curve=encoder_curve if recipe.encoder else inspection.learning_curve(fitted),
                    seconds=time.perf_counter() - start,
                    machine=f"{_device_name()}, JAX {jax.__version__}{note and ', '}{note}",
                )


def _device_name() -> str:
    device = jax.local_devices()[0]
    return "CPU" if device.platform == "cpu" else device.device_kind


def entry_of(trial: str, model: str, on_copies: bool) -> dict[str, Any]:
    def shortened(entry: dict[str, Any]) -> dict[str, Any]:
        if "network" in entry:
            return entry | {"network": shortened(entry["network"])}
        if "epochs" in entry:
            return entry | {"epochs": max(1, round(entry["epochs"] * SHARE_OF_EPOCHS_ON_COPIES))}
        return entry

    entry = entries(trial)[model]
    return shortened(entry) if on_copies else entry


def _inputs(runs: Path, name: str, recipe: Recipe, on_copies: bool) -> np.ndarray:
    if 0 in (inputs := samples.load(name, runs / "samples").inputs):
        return inputs[0]
    view = runs, name, recipe.image_size, recipe.image_contrast, on_copies
    if recipe.estimator in ON_IMAGES:
        return _images(*view)
    if recipe.image_features == "pixels":
        return _images(*view).reshape(-1, inputs[recipe.image_size][0].size)
    makers = several(recipe.image_features)
    return np.hstack([_features(maker, recipe.image_pooled, *view) for maker in makers])


@functools.lru_cache(maxsize=2)
def _images(runs: Path, name: str, size: int, contrast: Any, on_copies: bool) -> np.ndarray:
    images = samples.load(name, runs / "samples").inputs[size] / np.float32(255)
    if contrast:
        images = (images * contrast[0] + contrast[1]).clip(0, 1)
    return with_all_copies(images) if on_copies else images


def with_all_copies(images: np.ndarray) -> np.ndarray:
    """As in Mammogram Mastery's augmented folder: each image, then a copy for each change."""
    rng, files = np.random.default_rng(SEED), np.repeat(images[:, None], FILES_PER_IMAGE, axis=1)
    for own in files:
        own[1:] = [change(own[0], rng).clip(0, 1) for change in CHANGES.values()]
    return files.reshape(-1, *images.shape[1:])


def _features(maker: str, pooled: bool, runs: Path, *view: Any) -> np.ndarray:
    identity = maker, pooled, view, samples.load(view[0], runs / "samples").digest
    path = runs / "features" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.npz"
    if not path.exists():
        compute = hog_features if maker == "hog" else _frozen(maker, pooled)
        _save(path, features=compute(_images(runs, *view)))
    with np.load(path) as stored:
        return stored["features"]


def _frozen(name: str, pooled: bool) -> FrozenBackbone:
    return FrozenBackbone(*load_backbone(name), pooled)


def _save(path: Path, **arrays: Any) -> None:
    with atomic(path, durable=False) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
