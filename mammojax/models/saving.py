"""A model as a folder: JSON, arrays and any backbone. No pickle."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from mammojax.errors import InputError, first_line, listing
from mammojax.files import atomic, file_digest, write_json
from mammojax.models import checks, format1
from mammojax.models.encoding import Decoder, Encoder
from mammojax.models.familiarity import Familiarity
from mammojax.models.inputs import ImageInput, TableInput
from mammojax.models.stored_names import Trust
from mammojax.selection.thresholds import OperatingPoint

FORMAT_VERSION = 2
# What a model remembers of its training data, which is no part of its size.
MEMORY_FILES = _FAMILIARITY, _TRAINING = "familiarity.npz", "training.npz"

_KEYS = {"format", "classes", "positive", "synthetic", "inputs", "screening", "parameters"}
_CODE = "<code>"
_TREE, _ARRAYS = "estimator.json", "estimator.npz"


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
    """Write the folder, whole or not at all.

    Args:
        training: the arrays that `load_training` gives back.
        X: what the pipeline was fitted on, for a synthetic sample of its kind.
    """
    encode = Encoder()
    tree = encode({"pipeline": model.pipeline, "checks": checks.make_checks(model.pipeline, X)})
    with atomic(folder) as scratch:
        scratch.mkdir()
        (scratch / _TREE).write_text(json.dumps(tree, separators=(",", ":")))
        np.savez(scratch / _FAMILIARITY, **asdict(model.familiarity))
        np.savez(scratch / _TRAINING, **training)
        inputs = model.inputs
        if isinstance(inputs, ImageInput):
            inputs = inputs.stored_in(scratch)
        # Only a user's function is no JSON.
        settings = json.loads(json.dumps(vars(inputs), default=lambda own: {_CODE: encode(own)}))
        np.savez(scratch / _ARRAYS, **encode.arrays)  # type: ignore[arg-type]
        description = {
            "format": FORMAT_VERSION,
            "mammojax": metadata.version("mammojax"),
            "description": in_words,
            "classes": model.classes,
            "positive": model.positive,
            "synthetic": model.synthetic,
            "inputs": settings,
            "versions": checks.versions_behind(encode),
            "trust": checks.untrusted(encode),
            "screening": model.screening and model.screening._asdict(),
            "parameters": getattr(model.pipeline[-1], "n_parameters_", None),
            "sha256": {path.name: file_digest(path) for path in sorted(scratch.iterdir())},
        }
        write_json(scratch / "model.json", description)


def load_model(folder: str | Path, trust: Iterable[Any] = ()) -> Model:
    """Open a saved model of any format so far.

    Args:
        trust: the classes and functions from outside mammojax and its libraries that the model may
            use: themselves, or their names as `module.Name` or `file.py:Name`.
    """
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
        find = Trust(folder, trust)
        find.require(description.get("trust", ()))
        pipeline, decode = _estimator(folder, description, find)
        settings = json.loads(
            json.dumps(description["inputs"]),
            object_hook=lambda own: decode(own[_CODE]) if _CODE in own else own,
        )
        if files := settings.get("weights"):
            settings["weights"] = [name and str(folder / Path(name).name) for name in files]
        kind = TableInput if "columns" in settings else ImageInput
        classes, positive = description["classes"], description["positive"]
        if len(getattr(pipeline, "classes_", classes)) != len(classes) or positive not in classes:
            raise ValueError("model.json names other classes than the estimator has")
        return Model(
            pipeline,
            kind(**settings),
            classes,
            positive,
            description["synthetic"],
            Familiarity(**_arrays(folder / _FAMILIARITY)),
            description["screening"] and OperatingPoint(**description["screening"]),
        )


def _estimator(folder: Path, description: dict[str, Any], find: Trust) -> tuple[Pipeline, Decoder]:
    """The pipeline, once it has given its stored answers."""
    if description["format"] == 1:
        pipeline, arrays, versions = format1.migrated(folder / "estimator.skops")
        tree = {"dict": {"pipeline": pipeline, "checks": []}}
    else:
        tree, arrays = json.loads((folder / _TREE).read_bytes()), _arrays(folder / _ARRAYS)
        versions = description["versions"]
    decode = Decoder(arrays, find)
    try:
        stored = decode(tree)
        problem = checks.failure(stored["checks"])
    except InputError:
        raise
    except Exception as error:  # Another version may fail in any way.
        problem = f"it cannot be rebuilt ({first_line(error)})"
    if problem is None:
        return stored["pipeline"], decode
    remedies = []
    if other := [
        f"{name}=={own}" for name, own in versions.items() if checks.installed(name) != own
    ]:
        remedies.append(f"the versions that saved it: pip install {' '.join(other)}")
    if own_code := description.get("trust"):
        remedies.append(f"the code of {listing(own_code)} as it was then")
    if not remedies:
        raise ValueError(f"{problem}, under the versions that saved it")
    raise InputError(
        f"{folder}: the model does not work here as when it was saved: {problem}. Use "
        f"{'; and '.join(remedies)}"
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
