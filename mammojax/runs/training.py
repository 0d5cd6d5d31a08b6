"""Training a run's arms into its workdir: the unfinished folds, then the final model."""

import functools
import logging
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
from sklearn.pipeline import Pipeline

from mammojax.data import Dataset
from mammojax.data.inputs import Inputs
from mammojax.data.tables.features import feature_names
from mammojax.errors import InputError, TrainingError, listing
from mammojax.files import atomic
from mammojax.models import inspection, preflight
from mammojax.models.description import describe
from mammojax.models.familiarity import Familiarity
from mammojax.models.fingerprints import fingerprints, joined
from mammojax.models.recipe import set_everywhere
from mammojax.models.saving import Model, save_model
from mammojax.models.stacking import IMAGES, OF_IMAGES, add_members
from mammojax.parallel import in_parallel
from mammojax.report.svg import as_svg
from mammojax.runs import stacked_folds
from mammojax.runs.experiment import Arm
from mammojax.runs.fitting import Fitter
from mammojax.runs.outlining import Reference, training_lesions
from mammojax.runs.starting import Start
from mammojax.runs.workdir import FoldResult, Workdir
from mammojax.selection.splits import Split
from mammojax.selection.thresholds import OperatingPoint, Scores, held_out_scores
from mammojax.training import checkpoints, hosts

_log = logging.getLogger(__name__)
# Splits that are fitted at the same time each copy the features.
_MOST_BYTES_SIDE_BY_SIDE = 128 * 2**20
# An image model's inner folds stop once they have scored this many groups of each class.
_ENOUGH_TO_STACK = 300


@dataclass
class Training:
    """The model that is kept of each arm is fitted on `final_rows`."""

    settings: dict[str, Any]
    dataset: Dataset
    final_rows: np.ndarray
    folder: Workdir
    checkpoint_seconds: float
    start: Start | None = None

    def __post_init__(self) -> None:
        dataset = self.dataset
        self.fitter = Fitter(
            np.unique(dataset.labels, return_inverse=True)[1],
            dataset.groups,
            training_lesions(dataset),
            dataset.classes.index(str(dataset.positive)),
            self.settings["sensitivity"],
            self.settings["seed"],
            Reference.of(dataset) if dataset.inputs.has_images else None,
        )
        # A saved model remembers these, of the images or else of the table, for all arms alike.
        rows = self.final_rows[dataset.is_original[self.final_rows]]
        self._table: Any = dataset.clinical or dataset.inputs
        self._fingerprints = functools.cache(
            lambda of_images: fingerprints(
                dataset if of_images else replace(dataset, inputs=self._table), rows
            )
        )
        self._familiarity = functools.cache(
            lambda size: Familiarity.of(
                dataset.inputs if size else self._table, size, rows, dataset.groups
            )
        )

    def finish(
        self, arms: list[Arm], wanted: list[str]
    ) -> tuple[dict[str, Arm], dict[str, Exception]]:
        """Train the `wanted` arms. Gives all that are finished, and why any others failed."""
        by_name = {arm.name: arm for arm in arms}
        finished = {arm.name for arm in arms if self._is_finished(arm)}
        needed = (own for name in wanted for own in (*by_name[name].members.values(), name))
        waiting = [by_name[name] for name in dict.fromkeys(needed) if name not in finished]
        recipes = [arm.recipe for arm in waiting]
        preflight.require_resources(recipes, self.dataset.inputs.has_images, self.folder.path)
        failures: dict[str, Exception] = {}
        with TemporaryDirectory(prefix="mammojax-") as shared_fits:
            for arm in waiting:
                if lost := [name for name in arm.members.values() if name in failures]:
                    cause = f"it is stacked on {listing(lost)}, which failed."
                    failures[arm.name] = InputError(cause)
                elif failure := self._attempt(arm, Path(shared_fits)):
                    failures[arm.name] = failure
                else:
                    finished.add(arm.name)
        return {name: arm for name, arm in by_name.items() if name in finished}, failures

    def _is_finished(self, arm: Arm) -> bool:
        has_fold = functools.partial(self.folder.has_fold, arm.name)
        return self.folder.has_model(arm.name) and all(map(has_fold, arm.splits))

    def _attempt(self, arm: Arm, shared_fits: Path) -> Exception | None:
        """Finish an arm, or give the error that stopped it, so that the others can continue."""
        name = arm.name
        if kept := self.folder.set_aside(name):
            _log.warning(
                "%s: another version of the code began this model, so it starts again. That work "
                "is kept in %s.",
                name,
                kept,
            )
        try:
            with checkpoints(self.folder.checkpoints(name), self.checkpoint_seconds):
                self._train(arm, shared_fits)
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

    def _train(self, arm: Arm, shared_fits: Path) -> None:
        name, fitter = arm.name, self.fitter
        is_kept = self.folder.has_model(name)
        jobs: list[Split | None] = [s for s in arm.splits if not self.folder.has_fold(name, s)]
        if not is_kept and not any(map(self._is_final, jobs)):
            jobs.append(None)
        inputs, final_rows = self._stacked(arm) if arm.members else (arm.inputs, self.final_rows)
        dataset = replace(self.dataset, inputs=inputs)
        feed = arm.recipe.input_for(dataset, self.settings["data"]["crops"])
        X, estimator = (
            feed.of(inputs),
            arm.recipe.build(fitter.seed, inputs.has_images, shared_fits),
        )
        estimator = arm.adapt(estimator, X, fitter.y) if arm.adapt else estimator
        set_everywhere(estimator, "pos_label", fitter.positive)
        if self.start:
            self.start.give_to(estimator)
        to_stack = 0 if not arm.is_member else _ENOUGH_TO_STACK if inputs.has_images else np.inf

        def work(split: Split | None) -> tuple[Pipeline, FoldResult | None]:
            if split is None:
                _log.info("%s: fitting the final model", name)
                return fitter.fit(estimator, X, final_rows), None
            number = next(n for n, own in enumerate(arm.splits, start=1) if own is split)
            _log.info("%s: split %d of %d", name, number, len(arm.splits))
            if arm.members:
                return self._score_stack(arm, estimator, split)
            return fitter.score_split(estimator, X, split, to_stack)

        side_by_side = arm.recipe.fits_on_one_core and X.nbytes <= _MOST_BYTES_SIDE_BY_SIDE
        done = in_parallel(work, jobs) if side_by_side else map(work, jobs)
        for split, (fitted, result) in zip(jobs, done, strict=True):
            if split and result:
                self.folder.save_fold(name, split, result)
            if self._is_final(split):
                final = fitted
            else:
                self.folder.drop_checkpoints(name)
        if not is_kept:
            self._keep(arm, final, inputs, feed, X, final_rows[dataset.is_original[final_rows]])

    def _is_final(self, split: Split | None) -> bool:
        """Whether this job gives the final model. None is the job that does nothing else."""
        return split is None or np.array_equal(split.train, self.final_rows)

    def _member_folds(self, arm: Arm, split: Split) -> dict[str, FoldResult]:
        return {role: self.folder.load_fold(name, split) for role, name in arm.members.items()}

    def _stacked(self, arm: Arm) -> tuple[Inputs, np.ndarray]:
        """The inputs and the rows that a stack's final model is fitted on."""
        if self._is_final(arm.splits[0]):
            return stacked_folds.of_split(self._member_folds(arm, arm.splits[0]), self.dataset)
        folds = {role: self._first_repeat(name, arm.splits) for role, name in arm.members.items()}
        return stacked_folds.of_all(folds, self.dataset)

    def _score_stack(self, arm: Arm, estimator: Any, split: Split) -> tuple[Pipeline, FoldResult]:
        members = self._member_folds(arm, split)
        logits, rows = stacked_folds.of_split(members, self.dataset)
        fitted, own = self.fitter.score_split(estimator, logits.values, split._replace(train=rows))
        return fitted, own._replace(
            train_seconds=sum(part.train_seconds for part in (own, *members.values())),
            predict_seconds=sum(part.predict_seconds for part in (own, *members.values())),
            outlines=members[IMAGES].outlines,
        )

    def _first_repeat(self, name: str, splits: list[Split]) -> list[FoldResult]:
        return [self.folder.load_fold(name, split) for split in splits if split.repeat == 0]

    def _final_point(self, arm: Arm, final: Pipeline) -> OperatingPoint | None:
        if not (sensitivity := self.fitter.sensitivity):
            return None
        folds = self._first_repeat(arm.name, arm.splits)
        if self._is_final(arm.splits[0]):
            return OperatingPoint(
                float(folds[0].threshold), sensitivity, str(folds[0].threshold_source)
            )
        # This model trained on all the data, so the test folds are part of its training set.
        scores = held_out_scores(final) or Scores(
            np.concatenate([fold.rows for fold in folds]),
            np.vstack([fold.probabilities for fold in folds]),
            "out of fold",
        )
        return scores.operating_point(self.fitter.y, self.fitter.positive, sensitivity)

    def _keep(
        self, arm: Arm, final: Pipeline, inputs: Inputs, feed: Any, X: Any, rows: np.ndarray
    ) -> None:
        dataset, on_images = self.dataset, inputs.has_images
        size, names = (feed.size, None) if on_images else (None, feature_names(feed.columns))
        if arm.members:  # They recognise their own samples.
            memory, familiarity = {}, Familiarity.of(inputs, size, rows, dataset.groups)
        else:
            memory, familiarity = dict(self._fingerprints(on_images)), self._familiarity(size)
        if self.dataset.inputs.has_images and not (on_images or arm.members):
            memory |= {OF_IMAGES + key: own for key, own in self._fingerprints(True).items()}
        if on_images:
            memory["embeddings"] = inspection.embeddings(final, X[rows])
            memory |= {"labels": self.fitter.y[rows], "groups": dataset.groups[rows]}
        synthetic = dataset.synthetic
        if self.start and self.start.take_from(final):
            memory |= joined(self._fingerprints(True), self.start.memory)
            synthetic |= self.start.synthetic
        elif self.start and arm.name in self.start.models:  # A stack on such a model.
            synthetic |= self.start.synthetic
        facts = dataset.classes, str(dataset.positive), synthetic
        model = Model(final, feed, *facts, familiarity, self._final_point(arm, final))
        figures = inspection.own_figures(final, X[rows], names)
        self.folder.save_figures(
            arm.name, {caption: as_svg(figure, dataset.synthetic) for caption, figure in figures}
        )
        if arm.members:
            members, columns = " and ".join(arm.members.values()), listing(self._table.schema, 40)
            words = f"LogisticRegression on the logits of {members} ({columns})"
        else:
            words = describe(final, feed, arm.recipe.for_data(on_images).named_keys)

        @hosts.by_leader
        def save() -> None:
            # The members' copies are not synced to the disk, but their checksums tell.
            with atomic(self.folder.model(arm.name), durable=False) as scratch:
                save_model(model, memory, scratch, words, X=X[rows])
                add_members(
                    scratch, {r: self.folder.model(name) for r, name in arm.members.items()}
                )

        self.folder.drop_model(arm.name)
        save()  # Last, since a model's folder marks it as finished.
