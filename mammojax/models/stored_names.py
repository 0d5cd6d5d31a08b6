"""The names under which classes and functions are stored, and which of them load without trust."""

import importlib
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from mammojax.errors import InputError
from mammojax.estimators import MODULES
from mammojax.files.user_code import imported, name_of

# Our classes are stored as `mammojax.Name`, so they may move between modules.
_OURS = MODULES | {
    "CalibratedByGroup": "mammojax.estimators.adapters",
    "Decision": "mammojax.estimators.lesions.decision",
    "GroupedFolds": "mammojax.selection.folds",
    "LeadingComponents": "mammojax.estimators.adapters",
    "MedianImputer": "mammojax.estimators.adapters",
    "UserClassifier": "mammojax.models.user_classifier",
}
_CONTAINERS = (
    r"builtins\.(bool|bytearray|complex|dict|float|frozenset|int|list|object|range|set|slice|str|tuple)"
    r"|collections\.(Counter|OrderedDict|defaultdict|deque)|functools\.partial|pathlib\.\w*Path"
    r"|types\.(MappingProxyType|SimpleNamespace)|numpy\.ma\.MaskedArray"
    r"|numpy\.random\.(Generator|MT19937|PCG64|RandomState)"
    r"|scipy\.sparse\.(coo|csc|csr)_(array|matrix)|scipy\.interpolate\.BSpline"
)
_SKLEARN = r"sklearn\.(?!datasets|externals|conftest|utils|_|.*\btests\b)[\w.]+"
# Where functions that do not know their public module are found.
_FUNCTION_HOMES = ["numpy", "scipy.special", "jax.nn", "jax.nn.initializers", "jax.numpy"]
_FUNCTION_HOMES += ["jax.lax", "jax.random", "mammojax.layers", "mammojax.layers.nnx"]


def _is_class(code: Any, package: str) -> bool:
    return isinstance(code, type) and code.__module__.startswith((package, "_loss"))


def _is_defined_in(code: Any, package: str) -> bool:
    return callable(code) and name_of(code).startswith(package)


def _is_elementwise(code: Any, package: str) -> bool:
    """A ufunc, a compiled JAX function or a type of numbers. Plain functions include `load`."""
    if package == "jax":
        return _is_defined_in(code, package) and not isinstance(code, FunctionType)
    return isinstance(code, np.ufunc) or (isinstance(code, type) and issubclass(code, np.generic))


# Names that may be imported for any model, and what must then hold of the thing imported.
_LIBRARY_CODE: dict[str, Callable[[Any, str], bool]] = {
    _CONTAINERS: lambda *_: True,
    rf"{_SKLEARN}|sklearn\._loss\.(?!tests)[\w.]+|sklearn\.utils\.Bunch": _is_class,
    r"sklearn\.(feature_selection|metrics(\.pairwise)?)\.\w+": _is_defined_in,
    r"sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest": _is_class,
    r"sklearn\.cluster\._kmeans\._kmeans_single_(elkan|lloyd)": _is_defined_in,
    r"scipy\._(lib|external)\.array_api_compat\.numpy\._aliases\.asarray": _is_defined_in,
    r"sklearn\.utils\.check_array|sklearn\.metrics\._scorer\.\w+Scorer": _is_defined_in,
    r"(xgboost|lightgbm)(\.basic|\.core|\.sklearn)?\.(Booster|(XGB|LGBM)\w+)": _is_class,
    r"(numpy|scipy\.special|jax\.numpy)\.\w+": _is_elementwise,
    r"(jax\.)?numpy\.(max|mean|median|min|nan_to_num|sum)": _is_defined_in,
    r"jax\.nn(\.initializers)?\.\w+|jax\.random\.wrap_key_data": _is_defined_in,
    r"jax\.lax\.(Precision|conv_general_dilated|dot_general)": _is_defined_in,
    r"flax\.(linen|nnx|core\.frozen_dict)(\.\w+)+": _is_class,
    r"flax\.core\.FrozenDict|flax\.typing\.HashableMapping": _is_class,
    r"flax\.(linen|nnx)(\.\w+)*\.(\w+_pool|dot_product_attention|promote_dtype)": _is_defined_in,
    r"mammojax\.layers(\.nnx)?\.\w+": _is_class,
}


def stored_name(code: Any) -> str:
    """The most public name of a library's class or function, and the full one of a user's."""
    name = name_of(code)
    module, _, leaf = name.rpartition(".")
    if module.startswith("mammojax.") and leaf in _OURS:
        return f"mammojax.{leaf}"
    parts = ("sklearn._loss._loss" if module == "_loss" else module).split(".")
    for home in (*(".".join(parts[: n + 1]) for n in range(len(parts))), *_FUNCTION_HOMES):
        is_there = getattr(sys.modules.get(home), "__dict__", {}).get(leaf) is code
        if is_there and _conditions(f"{home}.{leaf}"):
            return f"{home}.{leaf}"
    return name


def library_code(name: str) -> Any:
    """The class or function of that name, if it is ours or may be loaded unasked. Else None."""
    module, _, leaf = name.rpartition(".")
    if module == "mammojax" and leaf in _OURS:
        return getattr(importlib.import_module(_OURS[leaf]), leaf)
    if conditions := _conditions(name):
        code = getattr(importlib.import_module(module), leaf)
        if any(holds(code, name.partition(".")[0]) for holds in conditions):
            return code
    return None


def _conditions(name: str) -> list[Callable[[Any, str], bool]]:
    return [holds for pattern, holds in _LIBRARY_CODE.items() if re.fullmatch(pattern, name)]


class Trust:
    """Gives a saved model the code that it names: a library's, or what the user has named too.

    Args:
        named: classes and functions, or their names as `module.Name`, `module:Name` or
            `file.py:Name`.
    """

    def __init__(self, folder: Path, named: str | Iterable[Any]) -> None:
        self.folder = folder
        self.named = named.split(",") if isinstance(named, str) else list(named)
        self.found: dict[str, Any] = {}

    def require(self, names: Iterable[str]) -> None:
        """Refuse unless all of these are trusted. This imports nothing."""
        if missing := [name for name in names if self._entry(name) is None]:
            wanted = ",".join(names).replace("__main__.", "SCRIPT.py:")
            raise InputError(
                f"{self.folder}: this model runs code from outside mammojax: {', '.join(missing)}. "
                f"If you trust that code, add --trust={wanted} (in Python, trust=[...] with the "
                "names or the classes themselves)."
            )

    def __call__(self, name: str) -> Any:
        if name not in self.found:
            self.found[name] = library_code(name) or self._trusted(name)
        return self.found[name]

    def _trusted(self, name: str) -> Any:
        self.require([name])
        entry = self._entry(name)
        try:
            return imported(entry.strip()) if isinstance(entry, str) else entry
        except InputError as error:
            raise InputError(
                f"{self.folder}: {error} Put its module in the current folder or on PYTHONPATH, "
                f"or name its file, as in --trust=FILE.py:{name.rpartition('.')[2]}."
            ) from error

    def _entry(self, name: str) -> Any:
        """What a script or a notebook defined may since have moved to any module."""
        moved = name.startswith("__main__.") and name.removeprefix("__main__")
        spelled = {_spelling(entry): entry for entry in self.named}
        with suppress(StopIteration):
            return spelled.get(name) or next(
                entry for own, entry in spelled.items() if moved and own.endswith(moved)
            )
        return None


def _spelling(entry: Any) -> str:
    if not isinstance(entry, str):
        return stored_name(entry)
    module, colon, inside = entry.strip().rpartition(":")
    return f"{Path(module).stem if module.endswith('.py') else module}{'.' * len(colon)}{inside}"
