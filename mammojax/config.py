"""Configs: the keys that all share, finding a file, overriding keys, and checking them."""

import ast
import difflib
import fnmatch
import re
import runpy
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mammojax.errors import InputError, listing

_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
CONFIG_FOLDER = next(p for p in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if p.is_dir())

COMPUTE_DTYPES = ("float32", "bfloat16")
_CHOICES = {"protocol": ("grouped", "paper"), "compute_dtype": COMPUTE_DTYPES}
# Checked by the code that reads them.
_SECTIONS = ("models", "leakage")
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
    packaged = str(source).removeprefix("configs/").removesuffix(".py")
    path = Path(source)
    if not path.is_file() and packaged in packaged_configs():
        path = CONFIG_FOLDER / f"{packaged}.py"
    if not path.is_file():
        raise InputError(
            f"{source}: no such config. The packaged ones are {listing(packaged_configs(), 30)}."
        )
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:
        raise InputError(f"{path}: its get_config() gave no config: {error!r}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path}: get_config() must return what base_config() gave it.")
    return config


def override(config: ConfigDict, key: str, text: str) -> None:
    """Set a dotted key from the text of a command line. A `*` in it matches any name."""
    keys = list(_flat(config.to_dict()))
    if "*" in key and (matches := fnmatch.filter(keys, key)):
        for match in matches:
            override(config, match, text)
        return
    if key not in keys:
        close = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys)
        hint = f" Did you mean {listing(close)}?" if close else ""
        raise InputError(f"The config has no key {key!r}.{hint}")
    *parents, leaf = key.split(".")
    section = config[".".join(parents)] if parents else config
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


def resolve(config: ConfigDict) -> dict[str, Any]:
    """A checked config as plain values."""
    settings = config.to_dict()
    known = _flat(base_config().to_dict())
    flat = _flat({key: value for key, value in settings.items() if key not in _SECTIONS})
    if odd := flat.keys() ^ known.keys():
        raise InputError(f"The config has unknown or missing keys: {listing(sorted(odd))}.")
    for key, choices in _CHOICES.items():
        if flat[key] not in choices:
            raise InputError(f"{key} is {flat[key]!r}; choose from {listing(choices)}.")
    for key, (least, most) in _RANGES.items():
        if flat[key] is None or not least <= flat[key] <= most:
            raise InputError(f"{key} is {flat[key]}; it must lie between {least} and {most}.")
    for key in ("test_size", "sensitivity"):
        if flat[key] is not None and not 0 < flat[key] < 1:
            raise InputError(f"{key} is {flat[key]}; it must lie between 0 and 1.")
    if not settings.get("models"):
        raise InputError("The config has no models.")
    for name in settings["models"]:
        if name == "baseline" or not re.fullmatch(r"\w[\w-]*", name):
            raise InputError(f"A model cannot be named {name!r}; use letters, digits, _ and -.")
    return settings


def _flat(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False", "none": "None"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
