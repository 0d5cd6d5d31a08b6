"""Config in, results out: the one evaluation loop."""

import logging
import platform
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, clone

from mammojax.config import load_config, resolve
from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.classes import require_positive
from mammojax.data.splits import Split, protocol_splits
from mammojax.errors import InputError, listing
from mammojax.estimators.building import build_estimator, fit_by_group
from mammojax.estimators.inputs import training_inputs
from mammojax.estimators.saving import Model, save_model
from mammojax.results import Results, collect_results
from mammojax.training import cache_compilations
from mammojax.workdir import FoldResult, Workdir, claim, run_id

_log = logging.getLogger(__name__)
_PACKAGES = ("mammojax", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "pandas")


def run(
    config: ConfigDict | str | Path,
    data: str | Path | None = None,
    workdir: str | Path | None = None,
    only: Sequence[str] | None = None,
) -> Results:
    """Score a config's models on held-out data, refit and save them, and write the outputs.

    The same call again goes on from the folds that are finished.

    Args:
        config: a config, its file, or the name of a packaged one.
        data: a path or a built-in name. The default is `wdbc`, or for images `phantom`.
        workdir: where the outputs go. The default, under `runs/`, derives from config and data.
        only: names of the models to train now. The results cover all that are finished.
    """
    settings = resolve(config if isinstance(config, ConfigDict) else load_config(config))
    estimators = {
        name: build_estimator(name, entry, settings["seed"])
        for name, entry in settings["models"].items()
    }
    if unknown := [name for name in only or () if name not in estimators]:
        raise InputError(
            f"No model is named {listing(unknown)}; there are {listing(estimators, 40)}."
        )

    sizes = {name: entry.get("image_size") for name, entry in settings["models"].items()}
    image_sizes = sorted(set(filter(None, sizes.values())))
    if data is None:
        data = "phantom" if image_sizes else "wdbc"
    options = DataOptions(**settings["data"])
    dataset = load_dataset(data, options, image_sizes)
    prepared = {
        name: training_inputs(name, sizes[name], dataset, options.crops)
        for name in only or estimators
    }
    positive = require_positive(dataset)
    plan = {key: settings[key] for key in ("protocol", "folds", "repeats", "test_size", "seed")}
    splits = protocol_splits(dataset, **plan)
    final_rows = splits[0].train if settings["protocol"] == "paper" else np.arange(len(dataset))
    record = _record(settings, dataset)
    path = Path("runs", record["run"]) if workdir is None else Path(workdir).expanduser()

    cache_compilations()
    with claim(path, record) as folder:
        for name, (inputs, description) in prepared.items():
            last = _score_folds(name, estimators[name], inputs, dataset, splits, folder)
            if folder.model(name).exists():
                continue
            # A single split has just fitted the very model that is to be kept.
            if last is None or len(splits) > 1:
                _log.info("%s: fitting the model to keep", name)
                last = _fit(estimators[name], inputs, dataset, final_rows)
            save_model(Model(last, description, positive, dataset.synthetic), folder.model(name))
        results = collect_results(settings, dataset, splits, folder)
        results.write()
    return results


def _score_folds(
    name: str,
    estimator: BaseEstimator,
    inputs: Any,
    dataset: Dataset,
    splits: list[Split],
    folder: Workdir,
) -> BaseEstimator | None:
    """Fit and predict each unfinished split. Returns the last estimator fitted."""
    fitted = None
    for number, split in enumerate(splits, start=1):
        if folder.fold(name, split).exists():
            continue
        _log.info("%s: split %d of %d", name, number, len(splits))
        start = time.perf_counter()
        fitted = _fit(estimator, inputs, dataset, split.train)
        trained = time.perf_counter()
        probabilities = fitted.predict_proba(inputs[split.test])
        seconds = trained - start, time.perf_counter() - trained
        folder.save_fold(name, split, FoldResult(split.test, probabilities, *seconds))
    return fitted


def _fit(
    estimator: BaseEstimator, inputs: Any, dataset: Dataset, rows: np.ndarray
) -> BaseEstimator:
    estimator = clone(estimator)
    fit_by_group(estimator, inputs[rows], dataset.labels[rows].astype(str), dataset.groups[rows])
    return estimator


def _record(settings: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    fingerprint = dataset.fingerprint()
    return {
        "run": run_id(settings, fingerprint),
        "config": settings,
        "data": dataset.name,
        "fingerprint": fingerprint,
        "device": jax.devices()[0].device_kind,
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in _PACKAGES},
    }
