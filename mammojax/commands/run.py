"""Config in, results out: the one evaluation loop."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from numpy.typing import ArrayLike

from mammojax.config import load_config, load_demonstration, resolve
from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.classes import require_positive
from mammojax.data.in_memory import Given, as_sources
from mammojax.data.privacy import without_names
from mammojax.errors import InputError, ModelsFailed, TrainingError, first_line, listing
from mammojax.models import preflight
from mammojax.networks.backbones.weights import weights_identity
from mammojax.runs.claiming import claim, default_workdir
from mammojax.runs.clinical import ClinicalStudy
from mammojax.runs.experiment import Experiment
from mammojax.runs.identity import Record, run_record
from mammojax.runs.leakage import Leakage
from mammojax.runs.results import Results, collect_results, write_results
from mammojax.runs.starting import Start
from mammojax.runs.stored_splits import with_stored_splits
from mammojax.runs.training import Training
from mammojax.training import cache_compilations

_CHECKPOINT_SECONDS = 120


def run(
    config: ConfigDict | str | Path,
    data: Given | None = None,
    workdir: str | Path | None = None,
    only: Sequence[str] | None = None,
    checkpoint_seconds: float | None = None,
    hide_names: bool = False,
    *,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Results:
    """Score a config's models on held-out data, refit and save them, and write the outputs.

    The same call again resumes from the finished folds and the last checkpoint. After
    `jax.distributed.initialize`, every process makes the call, and the first one writes.

    Args:
        config: a config, its file, or the name of a packaged one.
        data: a path, a built-in name or a DataFrame; a list of those, to pool them; or an array of
            rows or images. By default `wdbc`, or `phantom` if a model needs images.
        workdir: where the outputs go. The default, under `runs/`, derives from the config,
            the data, the weights and the code.
        only: names of the models to train now. The results cover all that are finished.
        checkpoint_seconds: how often a network in training is saved; by default, every 120.
        hide_names: whether the outputs number the samples, and show none of their names or images.
        labels, groups: each sample's class and patient, for an array or a DataFrame.

    Raises:
        ModelsFailed: if any model did, once the others' outputs are written.
    """
    if data is None and not isinstance(config, ConfigDict):
        config, shown_models = load_demonstration(config)
        only = only or shown_models
    settings = resolve(config if isinstance(config, ConfigDict) else load_config(config))
    experiment = (Leakage if Leakage.name in settings else Experiment)(settings)
    recipes = experiment.recipes
    if unknown := [name for name in only or () if name not in recipes]:
        raise InputError(f"No model is named {listing(unknown)}; there are {listing(recipes, 40)}.")
    chosen = [recipes[name] for name in dict.fromkeys(only or recipes)]

    preflight.require_devices()
    start = None
    if settings["start_from"]:
        if isinstance(experiment, Leakage):
            raise InputError("The leakage experiment takes no start_from.")
        start = Start.load(settings["start_from"], recipes.values())
    if data is None:
        data = "phantom" if experiment.needs_images or start else "wdbc"
    sources, options = as_sources(data, DataOptions(**settings["data"]), labels, groups)
    sizes = sorted({recipe.image_size for recipe in chosen if recipe.image_size})
    given = load_dataset(sources, options, sizes, needs_images=experiment.needs_images)
    for recipe in chosen:
        recipe.input_for(given, options.crops)  # Refuses data that the model cannot take.
    require_positive(given)
    if given.clinical is not None:
        experiment = ClinicalStudy(settings)
    given = start.marking(given) if start else given
    record = _record(experiment, given, hide_names, start)
    path = Path(default_workdir(record) if workdir is None else workdir).expanduser()

    cache_compilations()
    dataset = experiment.samples(given, sizes)
    arms = experiment.arms(dataset)
    seconds = _CHECKPOINT_SECONDS if checkpoint_seconds is None else checkpoint_seconds
    with claim(path, record) as folder:
        arms = with_stored_splits(arms, dataset, folder, settings["seed"])
        is_refitted = settings["protocol"] != "paper"
        final_rows = np.arange(len(dataset)) if is_refitted else arms[0].splits[0].train
        training = Training(settings, dataset, final_rows, folder, seconds, start)
        finished, failures = training.finish(arms, [recipe.name for recipe in chosen])

        results = None
        if finished:
            shown = without_names(dataset) if hide_names else dataset
            scored = {name: arm.recipe for name, arm in finished.items()}
            splits = {arm.name: arm.splits for arm in arms}
            results, folds = collect_results(settings, shown, scored, splits, folder)
            results.metrics.update(
                experiment.findings(results.metrics, dataset, finished),
                experiment=experiment.name,
                # A cause may name a file.
                failed={name: "" if hide_names else _cause(own) for name, own in failures.items()},
            )
            if start:
                results.metrics["start_from"] = start.findings(shown)
            if dataset is not given:
                results.metrics["data"] = (without_names(given) if hide_names else given).summary()
            write_results(results, folder.record(), shown, folds)
    if failures:
        lines = (
            f"Model {name!r} cannot train on {dataset.name}: {_cause(error)}"
            for name, error in failures.items()
        )
        raise ModelsFailed("\n".join(lines), results) from next(iter(failures.values()))
    assert results is not None
    return results


def _record(
    experiment: Experiment, dataset: Dataset, hide_names: bool, start: Start | None
) -> Record:
    recipes = experiment.recipes.values()
    backbones = {own for recipe in recipes if dataset.inputs.has_images for own in recipe.weights}
    weights = {
        file or name: weights_identity(name, file) for name, file in sorted(backbones, key=str)
    }
    if start:
        weights["start_from"] = start.digest
    with_lesions = any(recipe.takes_lesions for recipe in recipes)
    if experiment.settings["protocol"] == "sites":  # Only then do the sites decide the results.
        dataset = replace(dataset, given_folds=dataset.sites)
    return run_record(experiment.settings, dataset, with_lesions, weights, hide_names)


def _cause(error: Exception) -> str:
    is_refusal = isinstance(error, ValueError | TrainingError)
    return first_line(error) if is_refusal else f"{type(error).__name__}: {first_line(error)}"
