"""What makes two runs the same: config, data, weights and precision; and which code made one."""

import hashlib
import json
import platform
from dataclasses import is_dataclass
from importlib import metadata
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from mammojax.config import base_config, flat_keys
from mammojax.data import Dataset
from mammojax.data.privacy import HIDDEN_NAME
from mammojax.errors import listing
from mammojax.features.frozen import precision_settings
from mammojax.features.function import function_digest
from mammojax.files.code import code_digest
from mammojax.files.user_code import source_digest
from mammojax.models.stored_names import stored_name
from mammojax.networks.backbones import BACKBONES

Record = dict[str, Any]

_PACKAGES = ("mammojax", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "pandas")
# A longer array among an estimator's parameters is recorded by its digest.
_MOST_LISTED = 100
# Whatever these do is done again on every run, from the folds.
_AFTER_TRAINING = tuple(f"mammojax.{name}" for name in ("evaluation", "report", "runs.results"))


def run_record(
    settings: dict[str, Any],
    dataset: Dataset,
    with_lesions: bool = False,
    weights: dict[str, str | None] | None = None,
    hide_names: bool = False,
) -> Record:
    """The content of config.json. `run` is the name of the default workdir.

    Args:
        weights: the `weights_identity` of each file, and of each backbone from the hub.
    """
    record: Record = {
        # JSON has no infinity and no NaN, so these become text.
        "config": json.loads(json.dumps(settings, default=_described), parse_constant=str),
        "data": HIDDEN_NAME if hide_names else dataset.name,
        "names_hidden": hide_names,
        "synthetic": dataset.synthetic,
        "samples": len(dataset),
        "groups": dataset.group_count,
        "fingerprint": dataset.fingerprint(with_lesions),
        "weights": weights or {},
        "precision": precision_settings(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "code": code_digest("mammojax.commands.run", without=_AFTER_TRAINING),
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in _PACKAGES},
    }
    # The hub's commits are pinned in the code, or not known until they are fetched.
    files = {key: own for key, own in record["weights"].items() if key not in BACKBONES}
    parts = _set_keys(record), record["fingerprint"], files, record["precision"], maker(record)
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return {"run": digest[:16], **record}


def _described(value: Any) -> Record:
    """An estimator, class or function in a config, by all that could change its results."""
    if isinstance(value, BaseEstimator) and not isinstance(value, FrozenEstimator):
        return _described(type(value)) | {"parameters": _plain(value.get_params(deep=False))}
    code = value if hasattr(value, "__name__") else type(value)
    is_function = callable(value) and not (isinstance(value, type) or is_dataclass(value))
    digest = function_digest if is_function else source_digest
    return {"name": stored_name(code), "source": digest(value)}


def _plain(value: Any) -> Any:
    """A parameter with NumPy's numbers as Python's, and only keys that JSON can write."""
    if isinstance(value, dict):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_short = isinstance(value, np.generic | np.ndarray) and value.size <= _MOST_LISTED
    return value.tolist() if is_short else value


def maker(record: Record) -> Record:
    """The code and the libraries that wrote a record."""
    return {key: record[key] for key in ("code", "versions")}


def config_changes(stored: Record, record: Record) -> list[str]:
    old, new = _set_keys(stored), _set_keys(record)
    return sorted({key for key, _ in old.items() ^ new.items()})


def difference(stored: Record, record: Record) -> str | None:
    """Why these are two runs, if they are. Weights that either could not tell count as the same."""
    if keys := config_changes(stored, record):
        return f"the config differs in {listing(keys, 3)}"
    if stored["fingerprint"] != record["fingerprint"]:
        if maker(stored) == maker(record):
            return "the data differs"
        return "the data differs, or this version of mammojax reads or groups it differently"
    weights = stored["weights"]
    if changed := [k for k, own in record["weights"].items() if own and weights.get(k, own) != own]:
        return f"the weights differ: {listing(changed)}"
    if stored["precision"] != record["precision"]:
        return "JAX's settings for precision differ"
    return None


def _set_keys(record: Record) -> dict[str, str]:
    """The config's values as text. Those at their default are left out, as new keys will be."""
    own, defaults = (
        {key: json.dumps(value) for key, value in flat_keys(config).items()}
        for config in (record["config"], base_config().to_dict())
    )
    return dict(own.items() - defaults.items())
