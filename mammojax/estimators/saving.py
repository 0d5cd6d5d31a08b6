"""A fitted model as a folder: `model.json` and `estimator.skops`, with no pickle."""

import hashlib
import json
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator

from mammojax.errors import InputError, listing
from mammojax.estimators.building import ESTIMATORS, parameter_count
from mammojax.files import atomic, write_json

FORMAT_VERSION = 1

_TRUSTED = [f"{cls.__module__}.{cls.__name__}" for cls in ESTIMATORS.values()] + ["numpy.dtype"]


@dataclass(frozen=True)
class Model:
    """An estimator, and all that is needed to feed it new samples.

    Attributes:
        inputs: how samples become the estimator's `X`: see `mammojax.estimators.inputs`.
        synthetic: whether it was trained on generated data.
    """

    estimator: BaseEstimator
    inputs: dict[str, Any]
    positive: str
    synthetic: bool


def save_model(model: Model, folder: Path) -> None:
    content = skops.io.dumps(model.estimator)
    with atomic(folder) as scratch:
        description = {
            "format": FORMAT_VERSION,
            "mammojax": metadata.version("mammojax"),
            "classes": model.estimator.classes_.tolist(),
            "positive": model.positive,
            "synthetic": model.synthetic,
            "inputs": model.inputs,
            "parameters": parameter_count(model.estimator),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        write_json(scratch / "model.json", description)
        (scratch / "estimator.skops").write_bytes(content)


def load_model(folder: str | Path) -> Model:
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
    try:
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: saved in format {description['format']}, but this version reads up to "
                f"format {FORMAT_VERSION}. Upgrade mammojax."
            )
        content = (folder / "estimator.skops").read_bytes()
        if hashlib.sha256(content).hexdigest() != description["sha256"]:
            raise ValueError("estimator.skops does not match its checksum")
        estimator = skops.io.loads(content, trusted=_TRUSTED)
        return Model(estimator, *(description[key] for key in ("inputs", "positive", "synthetic")))
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder}: the model is damaged or not ours: {error}") from error
