"""Configs: the keys that all share, finding a file, overriding keys, and checking them."""

import ast
import difflib
import fnmatch
import logging
import os
import re
import runpy
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.errors import InputError, listing
from mammojax.files.user_code import imported, run_file

_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
CONFIG_FOLDER = next(p for p in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if p.is_dir())

COMPUTE_DTYPES = ("float32", "bfloat16")
_CHOICES = {"protocol": ("grouped", "paper", "sites"), "compute_dtype": COMPUTE_DTYPES}
# Checked by the code that reads them.
_SECTIONS = ("models", "leakage")
# Under these keys, such text names a user's class or function.
_CODE_NAMES = {"estimator": r".*[.:].*", "module": r".+:.+"}
_CODE_NAMES["image_features"] = r"([\w.]+|.+\.py):[\w.]+"
_RANGES = {"seed": (0, 2**32 - 1), "folds": (2, 1000), "repeats": (1, 1000)}


def base_config() -> ConfigDict:
    """The keys that every config has. A config file adds its `models`."""
    config = ConfigDict(
        {
            "seed": 0,
            "protocol": "grouped",
            "folds": 5,
            "repeats": 1,
            "test_size": placeholder(float),
            "sensitivity": placeholder(float),
            "compute_dtype": "float32",
            "start_from": placeholder(str),
            "data": {
                "label": placeholder(str),
                "group": placeholder(str),
                "positive": placeholder(object),
                "task": "classes",
                "crops": False,
                "ignore": (),
                "features": (),
                "mask": (),
                "missing": (),
                "table": placeholder(str),
                "pattern": placeholder(str),
                "site": placeholder(str),
                "fold": placeholder(str),
            },
            "models": ConfigDict(sort_keys=False),
        }
    )
    config.sensitivity = 0.95  # Through the placeholder, so that None can turn it off.
    return config


def packaged_configs() -> list[str]:
    files = CONFIG_FOLDER.rglob("*.py")
    return sorted(path.relative_to(CONFIG_FOLDER).with_suffix("").as_posix() for path in files)


def load_config(source: str | Path) -> ConfigDict:
    """Run a config file, or the packaged config of that name, and return its `get_config()`."""
    return _loaded(source)[0]


def load_demonstration(source: str | Path) -> tuple[ConfigDict, Sequence[str] | None]:
    """A config for the built-in data, and the models to train there, or None for all.

    A file shortens that run with `DEMONSTRATION`: values by dotted key, and models under "only".
    """
    config, changes = _loaded(source)
    if not isinstance(changes, dict):
        raise InputError(f'{source}: DEMONSTRATION must be a dict, such as {{"folds": 2}}.')
    if changes:
        shown = ", ".join(f"{key}={value}" for key, value in changes.items())
        logging.getLogger(__name__).info("Without data, this is a short demonstration: %s", shown)
    for key, value in changes.items():
        if key != "only":
            override(config, key, str(value))
    return config, changes.get("only")


def _loaded(source: str | Path) -> tuple[ConfigDict, Any]:
    packaged = str(source).removeprefix("configs/").removesuffix(".py")
    path = Path(source)
    if not path.is_file() and packaged in packaged_configs():
        path = CONFIG_FOLDER / f"{packaged}.py"
    if not path.is_file():
        raise InputError(
            f"{source}: no such config. The packaged ones are {listing(packaged_configs(), 30)}."
        )
    try:
        names = run_file(path) if path == Path(source) else runpy.run_path(str(path))
        config = names["get_config"]()
    except Exception as error:
        raise InputError(f"{path}: its get_config() gave no config: {error!r}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path}: get_config() must return what base_config() gave it.")
    return config, names.get("DEMONSTRATION", {})


def override(config: ConfigDict, key: str, text: str) -> None:
    """Set a dotted key from the text of a command line. A `*` in it matches any name."""
    keys = list(flat_keys(_as_dict(config)))
    if "*" in key and (matches := fnmatch.filter(keys, key)):
        for match in matches:
            override(config, match, text)
        return
    if key not in keys:
        raise InputError(f"The config has no key {key!r}.{suggestion(key, keys)}")
    *parents, leaf = key.split(".")
    section = config[".".join(parents)] if parents else config
    if leaf not in section:  # A number, as among a class_weight's keys.
        leaf = _literal(leaf)
    kind = section.get_type(leaf)
    if kind in (tuple, list):
        inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
        items = [item.strip() for item in inner.split(",")]
        value = kind(_literal(item) for item in items if item)
    else:
        value = text if kind in (str, object) and text != "None" else _literal(text)
    try:
        section[leaf] = value
    except TypeError as error:
        raise InputError(f"{key} must be of type {kind.__name__}, got {text!r}.") from error


def suggestion(key: str, known: Iterable[str]) -> str:
    """A sentence that names the known keys most like this one, or nothing."""
    known = list(known)
    close = [k for k in known if k.endswith(f".{key}")] or difflib.get_close_matches(key, known)
    return f" Did you mean {listing(close)}?" if close else ""


def resolve(config: ConfigDict) -> dict[str, Any]:
    """A checked config as plain values. Its models may also hold estimators and other code."""
    settings = _plain(_as_dict(config), "")
    known = flat_keys(base_config().to_dict())
    flat = flat_keys({key: value for key, value in settings.items() if key not in _SECTIONS})
    if unknown := sorted(flat.keys() - known.keys()):
        hint = suggestion(unknown[0], known)
        raise InputError(f"The config has unknown keys: {listing(unknown)}.{hint}")
    if missing := sorted(known.keys() - flat.keys()):
        raise InputError(f"The config lacks {listing(missing)}. Start it from base_config().")
    for key, choices in _CHOICES.items():
        if flat[key] not in choices:
            raise InputError(f"{key} is {flat[key]!r}; choose from {listing(choices)}.")
    for key, (least, most) in _RANGES.items():
        if not (isinstance(flat[key], int) and least <= flat[key] <= most):
            raise InputError(
                f"{key} is {flat[key]!r}; it must be a whole number between {least} and {most}."
            )
    for key in ("test_size", "sensitivity"):
        if flat[key] is not None and not (isinstance(flat[key], Real) and 0 < flat[key] < 1):
            raise InputError(f"{key} is {flat[key]!r}; it must lie between 0 and 1.")
    if not (isinstance(models := settings.get("models"), dict) and models):
        raise InputError("The config has no models. Add one as config.models.NAME = {...}.")
    for name, entry in models.items():
        if name == "baseline" or not (
            isinstance(name, str) and re.fullmatch(r"\w[\w-]{,99}", name)
        ):
            raise InputError(f"A model cannot be named {name!r}; use letters, digits, _ and -.")
        if hasattr(entry, "fit"):
            models[name] = {"estimator": entry}
        elif not isinstance(entry, dict):
            raise InputError(
                f'models.{name} is {entry!r}; it must be an entry such as {{"estimator": "SVC"}}.'
            )
    return settings


def flat_keys(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of nested dictionaries, by their dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        flat |= flat_keys(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def _as_dict(config: ConfigDict) -> dict[str, Any]:
    try:
        return config.to_dict()
    except TypeError as error:  # From sorting the keys.
        raise InputError("An entry of the config has both names and numbers as keys.") from error


def _plain(value: Any, key: str) -> Any:
    """`value` in Python's own types, with the code that it names imported."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict | ConfigDict):
        return {
            _plain(name, key): _plain(own, f"{key}.{name}".removeprefix("."))
            for name, own in value.items()
        }
    if isinstance(value, list | tuple | range):
        items = [_plain(item, key) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not key.startswith("models."):
        if not isinstance(value, str | int | float | None):
            raise InputError(
                f"{key} is {value!r}, but outside its models a config holds only numbers, text, "
                "and tuples or dictionaries of them."
            )
    elif isinstance(value, str) and (pattern := _CODE_NAMES.get(key.rpartition(".")[2])):
        try:
            return imported(value) if re.fullmatch(pattern, value) else value
        except InputError as error:
            raise InputError(f"{key}: {error}") from error
    return value


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False", "none": "None"}.get(text, text))
    except (ValueError, SyntaxError, TypeError):
        return text
