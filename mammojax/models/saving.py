"""A model as a folder: `model.json`, `estimator.skops`, arrays and any backbone. No pickle."""

import functools
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from mammojax.errors import InputError, listing
from mammojax.estimators import MODULES
from mammojax.files import atomic, file_digest, write_json
from mammojax.models.entries import ESTIMATORS
from mammojax.models.familiarity import Familiarity
from mammojax.models.format1 import with_todays_modules
from mammojax.models.inputs import ImageInput, TableInput
from mammojax.networks.backbones.weights import load_weights, save_weights
from mammojax.selection.thresholds import OperatingPoint

FORMAT_VERSION = 1
# What a model remembers of its training data, which is no part of its size.
MEMORY_FILES = _FAMILIARITY, _TRAINING = "familiarity.npz", "training.npz"

_KEYS = {"format", "classes", "positive", "synthetic", "inputs", "screening", "parameters"}
_DISTANCES = ("Chebyshev", "Euclidean", "Manhattan", "Minkowski")
# Beside what skops trusts by itself.
_TRUSTED = [
    *(f"{module}.{name}" for name, module in (MODULES | ESTIMATORS).items()),
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "mammojax.estimators.adapters.CalibratedByGroup",
    "mammojax.estimators.adapters.LeadingComponents",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    *(f"sklearn.metrics._dist_metrics.{kind}Distance64" for kind in _DISTANCES),
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
]


@dataclass(frozen=True)
class Model:
    """A pipeline, and all that is needed to feed it new samples.

    Attributes:
        pipeline: predicts the numbers of `classes`.
        synthetic: whether it was trained on generated data.
        familiarity: tells samples that are far from the training data.
        screening: the threshold for `flagged`, if the run set one.
    """

    pipeline: Pipeline
    inputs: TableInput | ImageInput
    classes: list[str]
    positive: str
    synthetic: bool
    familiarity: Familiarity
    screening: OperatingPoint | None

    @property
    def image_size(self) -> int | None:
        return self.inputs.size if isinstance(self.inputs, ImageInput) else None


def save_model(
    model: Model, training: dict[str, Any], folder: Path, in_words: str = "", X: Any = None
) -> None:
    """`training` holds the arrays that `load_training` gives back."""
    with atomic(folder) as scratch:
        scratch.mkdir()
        _skops().dump(model.pipeline, scratch / "estimator.skops")
        np.savez(scratch / _FAMILIARITY, **asdict(model.familiarity))
        np.savez(scratch / _TRAINING, **training)
        inputs = model.inputs
        if isinstance(inputs, ImageInput) and inputs.backbones:
            for name, path in inputs.backbones.items():
                save_weights(load_weights(name, path), scratch / f"{name}.safetensors")
            inputs = replace(inputs, weights=[f"{name}.safetensors" for name in inputs.backbones])
        description = {
            "format": FORMAT_VERSION,
            "mammojax": metadata.version("mammojax"),
            "description": in_words,
            "classes": model.classes,
            "positive": model.positive,
            "synthetic": model.synthetic,
            "inputs": asdict(inputs),
            "screening": model.screening and model.screening._asdict(),
            "parameters": getattr(model.pipeline[-1], "n_parameters_", None),
            "sha256": {path.name: file_digest(path) for path in sorted(scratch.iterdir())},
        }
        write_json(scratch / "model.json", description)


def load_model(folder: str | Path, trust: Iterable[Any] = ()) -> Model:
    folder = Path(folder).expanduser()
    if not (folder / "model.json").is_file():
        nearby = [
            path.parent
            for pattern in ("*", "models/*")
            for path in folder.glob(f"{pattern}/model.json")
        ]
        hint = (
            f"Did you mean {listing(nearby)}?"
            if nearby
            else "A run saves them in WORKDIR/models/NAME."
        )
        raise InputError(f"{folder}: not a saved model. {hint}")
    with _reading(folder):
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: saved in format {description['format']}, but this version reads up to "
                f"format {FORMAT_VERSION}. Upgrade mammojax."
            )
        _verify(folder, description)
        if files := description["inputs"].get("weights"):
            description["inputs"]["weights"] = [str(folder / Path(name).name) for name in files]
        kind = TableInput if "columns" in description["inputs"] else ImageInput
        pipeline = _skops().loads(with_todays_modules(folder / "estimator.skops"), trusted=_TRUSTED)
        classes, positive = description["classes"], description["positive"]
        if len(pipeline[-1].classes_) != len(classes) or positive not in classes:
            raise ValueError("model.json names other classes than the estimator has")
        return Model(
            pipeline,
            kind(**description["inputs"]),
            classes,
            positive,
            description["synthetic"],
            Familiarity(**_arrays(folder / _FAMILIARITY)),
            description["screening"] and OperatingPoint(**description["screening"]),
        )


def is_whole_model(folder: Path) -> bool:
    """Whether all its files are there and match their checksums."""
    with suppress(InputError), _reading(folder):
        description = json.loads((folder / "model.json").read_bytes())
        _verify(folder, description)
        return description.keys() >= _KEYS
    return False


def _verify(folder: Path, description: dict[str, Any]) -> None:
    for name, checksum in description["sha256"].items():
        if file_digest(folder / Path(name).name) != checksum:
            raise ValueError(f"{name} does not match its checksum")


def load_training(folder: str | Path) -> dict[str, np.ndarray]:
    """Fingerprints of the training samples and, of images, `embeddings`, `labels` and `groups`."""
    with _reading(Path(folder)):
        return _arrays(Path(folder).expanduser() / _TRAINING)


@functools.cache
def _skops() -> Any:
    """skops imports all of scikit-learn, whose adapters would import these for seconds on Colab."""
    adapters = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "cupy", "dask")}
    hidden = adapters - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import skops.io
    finally:
        for name in hidden:
            del sys.modules[name]
    return skops.io


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each parser has errors of its own for a damaged file.
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{folder}: the model is damaged or not ours: {cause}") from error


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as file:
        return dict(file)
