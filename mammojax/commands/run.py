"""Config in, results out: the one evaluation loop."""

import functools
import logging
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from mammojax.config import load_config, resolve
from mammojax.data import DataOptions, Dataset, load_dataset
from mammojax.data.classes import require_positive
from mammojax.data.privacy import without_names
from mammojax.data.tables.features import feature_names
from mammojax.errors import InputError, ModelsFailed, TrainingError, first_line, listing
from mammojax.models import inspection, preflight
from mammojax.models.description import describe
from mammojax.models.familiarity import Familiarity
from mammojax.models.fingerprints import fingerprints
from mammojax.models.inputs import ImageInput
from mammojax.models.recipe import Recipe, fit_by_group, set_everywhere
from mammojax.models.saving import Model, save_model
from mammojax.networks.backbones.weights import weights_identity
from mammojax.parallel import in_parallel
from mammojax.report.svg import as_svg
from mammojax.runs import leakage
from mammojax.runs.claiming import claim, default_workdir
from mammojax.runs.identity import run_record
from mammojax.runs.results import Results, collect_results, write_results
from mammojax.runs.workdir import FoldResult, Workdir
from mammojax.selection.splits import Split, protocol_splits
from mammojax.selection.thresholds import OperatingPoint, Scores, held_out_scores, training_scores
from mammojax.training import cache_compilations, checkpoints, hosts

_log = logging.getLogger(__name__)
_CHECKPOINT_SECONDS = 120
# Splits that are fitted at the same time each copy the features.
_MOST_BYTES_SIDE_BY_SIDE = 128 * 2**20


def run(
    config: ConfigDict | str | Path,
    data: str | Path | None = None,
    workdir: str | Path | None = None,
    only: Sequence[str] | None = None,
    checkpoint_seconds: float | None = None,
    hide_names: bool = False,
) -> Results:
    """Score a config's models on held-out data, refit and save them, and write the outputs.

    The same call again goes on from the finished folds and the last checkpoint. After
    `jax.distributed.initialize`, every process makes the call, and the first one writes.

    Args:
        config: a config, its file, or the name of a packaged one.
        data: a path or a built-in name. By default `wdbc`, or `phantom` if a model needs images.
        workdir: where the outputs go. The default, under `runs/`, derives from the config,
            the data, the weights and the code.
        only: names of the models to train now. The results cover all that are finished.
        checkpoint_seconds: how often a network in training is saved; by default, every 120.
        hide_names: whether the outputs number the samples, and show none of their names or images.

    Raises:
        ModelsFailed: if any model did, once the others' outputs are written.
    """
    settings = resolve(config if isinstance(config, ConfigDict) else load_config(config))
    leaks = "leakage" in settings
    recipes = leakage.recipes(settings) if leaks else Recipe.all_of(settings)
    if unknown := [name for name in only or () if name not in recipes]:
        raise InputError(f"No model is named {listing(unknown)}; there are {listing(recipes, 40)}.")
    chosen = [recipes[name] for name in dict.fromkeys(only or recipes)]

    preflight.require_devices()
    if data is None:
        data = "wdbc" if all(r.takes_tables for r in recipes.values()) and not leaks else "phantom"
    options = DataOptions(**settings["data"])
    sizes = sorted({recipe.image_size for recipe in chosen if recipe.image_size})
    needs_images = leaks or not all(recipe.takes_tables for recipe in recipes.values())
    given = load_dataset(data, options, sizes, needs_images=needs_images)
    inputs = {recipe.name: recipe.input_for(given, options.crops) for recipe in chosen}
    require_positive(given)
    on_images = given.inputs.has_images
    backbones = {own for recipe in recipes.values() if on_images for own in recipe.weights}
    weights = {
        file or name: weights_identity(name, file) for name, file in sorted(backbones, key=str)
    }
    with_lesions = any(recipe.takes_lesions for recipe in recipes.values())
    record = run_record(settings, given, with_lesions, weights, hide_names)
    path = Path(default_workdir(record) if workdir is None else workdir).expanduser()

    cache_compilations()
    dataset = leakage.with_copies(given, settings, sizes) if leaks else given
    plan = {key: settings[key] for key in ("protocol", "folds", "repeats", "test_size", "seed")}
    if leaks:
        splits = {name: leakage.splits(name, dataset, plan) for name in recipes}
    else:
        splits = dict.fromkeys(recipes, protocol_splits(dataset, **plan))
    paper = settings["protocol"] == "paper"
    final_rows = splits[chosen[0].name][0].train if paper else np.arange(len(dataset))

    seconds = _CHECKPOINT_SECONDS if checkpoint_seconds is None else checkpoint_seconds
    with claim(path, record) as folder:
        training = _Training(settings, dataset, final_rows, folder, seconds)
        finished = {name for name in recipes if training.is_finished(name, splits[name])}
        waiting = [recipe for recipe in chosen if recipe.name not in finished]
        preflight.require_resources(waiting, on_images, path)
        failures = {}
        for recipe in waiting:
            if failure := training.attempt(recipe, inputs[recipe.name], splits[recipe.name]):
                failures[recipe.name] = failure
            else:
                finished.add(recipe.name)

        results = None
        if finished:
            shown = without_names(dataset) if hide_names else dataset
            scored = {name: recipe for name, recipe in recipes.items() if name in finished}
            results, folds = collect_results(settings, shown, scored, splits, folder)
            # A cause may name a file.
            results.metrics["failed"] = {
                name: "" if hide_names else _cause(error) for name, error in failures.items()
            }
            if leaks:
                results.metrics.update(
                    leakage.findings(results.metrics, dataset, splits),
                    data=(without_names(given) if hide_names else given).summary(),
                )
            write_results(results, folder.record(), shown, folds)
    if failures:
        lines = (
            f"Model {name!r} cannot train on {dataset.name}: {_cause(error)}"
            for name, error in failures.items()
        )
        raise ModelsFailed("\n".join(lines), results) from next(iter(failures.values()))
    assert results is not None
    return results


def _cause(error: Exception) -> str:
    is_refusal = isinstance(error, ValueError | TrainingError)
    return first_line(error) if is_refusal else f"{type(error).__name__}: {first_line(error)}"


@dataclass
class _Training:
    """Trains a run's models. The one of each that is kept is fitted on `final_rows`."""

    settings: dict[str, Any]
    dataset: Dataset
    final_rows: np.ndarray
    folder: Workdir
    checkpoint_seconds: float

    def __post_init__(self) -> None:
        dataset = self.dataset
        self.y = np.unique(dataset.labels, return_inverse=True)[1]
        self.positive = dataset.classes.index(str(dataset.positive))
        self.lesions = dataset.lesions()
        # A saved model remembers these. Their augmented copies would add nothing.
        self.originals = self.final_rows[dataset.is_original[self.final_rows]]
        self.fingerprints = functools.cache(lambda: fingerprints(dataset, self.originals))
        self.familiarity = functools.cache(
            lambda size: Familiarity.of(dataset.inputs, size, self.originals, dataset.groups)
        )

    def is_finished(self, name: str, splits: list[Split]) -> bool:
        return self.folder.has_model(name) and all(self.folder.has_fold(name, s) for s in splits)

    def attempt(self, recipe: Recipe, its_input: Any, splits: list[Split]) -> Exception | None:
        """Finish a model, or give the error that stopped it, so that the others can go on."""
        name = recipe.name
        if kept := self.folder.set_aside(name):
            _log.warning(
                "%s: another version of the code began this model, so it starts again. That work "
                "is kept in %s.",
                name,
                kept,
            )
        try:
            with checkpoints(self.folder.checkpoints(name), self.checkpoint_seconds):
                self._train(recipe, its_input, splits)
        except OSError:  # A full disk would stop the others too.
            raise
        except Exception as error:
            # Only a refusal is sure to have reached every host.
            if jax.process_count() > 1 and not isinstance(error, ValueError | TrainingError):
                raise
            _log.warning("%s: failed", name)
            traceback.clear_frames(error.__traceback__)  # They hold its features and weights.
            return error
        self.folder.drop_checkpoints(name)
        return None

    def _train(self, recipe: Recipe, its_input: Any, splits: list[Split]) -> None:
        """Fit and predict each unfinished split, then save the model to keep."""
        name = recipe.name
        is_kept = self.folder.has_model(name)
        jobs: list[Split | None] = [own for own in splits if not self.folder.has_fold(name, own)]
        if not is_kept and not any(map(self._is_final, jobs)):
            jobs.append(None)
        X = its_input.of(self.dataset.inputs)

        def work(split: Split | None) -> tuple[Pipeline, FoldResult | None]:
            if split is None:
                _log.info("%s: fitting the model to keep", name)
                return self._fit(estimator, X, self.final_rows), None
            number = next(n for n, own in enumerate(splits, start=1) if own is split)
            _log.info("%s: split %d of %d", name, number, len(splits))
            return self._score_split(estimator, X, split)

        side_by_side = recipe.fits_on_one_core and X.nbytes <= _MOST_BYTES_SIDE_BY_SIDE
        estimator = self._estimator(recipe, its_input, X)
        done = in_parallel(work, jobs) if side_by_side else map(work, jobs)
        for split, (fitted, result) in zip(jobs, done, strict=True):
            if split and result:
                self.folder.save_fold(name, split, result)
            if self._is_final(split):
                final = fitted
            else:
                self.folder.drop_checkpoints(name)
        if not is_kept:
            self._keep(recipe, final, its_input, X, self._final_point(name, final, splits))

    def _is_final(self, split: Split | None) -> bool:
        """Whether this job gives the model to keep. None is the job that does nothing else."""
        return split is None or np.array_equal(split.train, self.final_rows)

    def _estimator(self, recipe: Recipe, its_input: Any, X: Any) -> BaseEstimator:
        estimator = recipe.build(self.settings["seed"], isinstance(its_input, ImageInput))
        if "leakage" in self.settings:
            estimator = leakage.with_encoder(recipe.name, estimator, X, self.y)
        return set_everywhere(estimator, "pos_label", self.positive)

    def _fit(self, estimator: BaseEstimator, X: Any, rows: np.ndarray) -> Pipeline:
        groups = self.dataset.groups[rows]
        return fit_by_group(estimator, X[rows], self.y[rows], groups, self.lesions[rows])

    def _score_split(
        self, estimator: BaseEstimator, X: Any, split: Split
    ) -> tuple[Pipeline, FoldResult]:
        start = time.perf_counter()
        fitted = self._fit(estimator, X, split.train)
        trained = time.perf_counter()
        probabilities = fitted.predict_proba(X[split.test])
        result = FoldResult(
            split.test,
            probabilities,
            trained - start,
            time.perf_counter() - trained,
            learning_curve=inspection.learning_curve(fitted),
        )
        if sensitivity := self.settings["sensitivity"]:
            rows = split.train
            # A search is not run again: its winner is.
            again = estimator if isinstance(estimator, Pipeline) else fitted
            scores = training_scores(
                fitted,
                lambda inner: self._fit(again, X, rows[inner]),
                X[rows],
                self.y[rows],
                self.dataset.groups[rows],
                self.positive,
                sensitivity,
                self.settings["seed"],
            )
            point = scores.operating_point(self.y[rows], self.positive, sensitivity)
            result = result._replace(threshold=point.threshold, threshold_source=point.source)
        return fitted, result

    def _final_point(
        self, name: str, final: Pipeline, splits: list[Split]
    ) -> OperatingPoint | None:
        if not (sensitivity := self.settings["sensitivity"]):
            return None
        folds = [self.folder.load_fold(name, split) for split in splits if split.repeat == 0]
        if self._is_final(splits[0]):
            return OperatingPoint(
                float(folds[0].threshold), sensitivity, str(folds[0].threshold_source)
            )
        # This model trained on all the data, so the test folds are on its training side.
        scores = held_out_scores(final) or Scores(
            np.concatenate([fold.rows for fold in folds]),
            np.vstack([fold.probabilities for fold in folds]),
            "out of fold",
        )
        return scores.operating_point(self.y, self.positive, sensitivity)

    def _keep(
        self, recipe: Recipe, final: Pipeline, its_input: Any, X: Any, point: OperatingPoint | None
    ) -> None:
        dataset, rows, memory = self.dataset, self.originals, dict(self.fingerprints())
        name, size, names = recipe.name, None, None
        if isinstance(its_input, ImageInput):
            size = its_input.size
            memory["embeddings"] = inspection.embeddings(final, X[rows])
            memory |= {"labels": self.y[rows], "groups": dataset.groups[rows]}
        else:
            names = feature_names(its_input.columns)
        facts = dataset.classes, str(dataset.positive), dataset.synthetic
        model = Model(final, its_input, *facts, self.familiarity(size), point)
        figures = inspection.own_figures(final, X[rows], names)
        self.folder.save_figures(
            name, {caption: as_svg(figure, dataset.synthetic) for caption, figure in figures}
        )
        words = describe(final, its_input, recipe.for_data(size is not None).named_keys)
        self.folder.drop_model(name)
        # Last, since a model's folder marks it as finished.
        hosts.by_leader(save_model)(model, memory, self.folder.model(name), words)
