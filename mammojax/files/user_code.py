"""A user's classes and functions: finding them by name, naming them, and noticing a change."""

import ast
import dataclasses
import hashlib
import importlib.util
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mammojax.errors import InputError, first_line

# A run records the versions of these, so their source is no part of its identity.
_VERSIONED = {"mammojax", "sklearn", "xgboost", "lightgbm", "numpy", "scipy", "pandas"}
_VERSIONED |= {"jax", "jaxlib", "flax", "optax", *sys.stdlib_module_names} - {"__main__"}
_CONSTANTS = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, Path, range)


def run_file(path: Path) -> dict[str, Any]:
    """A Python file's globals. Like a script, it can import the modules beside it.

    The `__module__` of what it defines is its path, so that a config named `xgboost.py` hides
    no library.
    """
    path = path.expanduser().resolve()
    _search_last(path.parent)
    return runpy.run_path(str(path), run_name=str(path))


def imported(name: str) -> Any:
    """What `module:Name`, `module.Name` or `file.py:Name` stands for."""
    _search_last(Path.cwd())
    file, _, inside = name.rpartition(":")
    try:
        if file.endswith(".py"):
            return reduce(getattr, inside.split("."), SimpleNamespace(**run_file(Path(file))))
        return pkgutil.resolve_name(name)
    except Exception as error:  # The user's module may raise anything.
        raise InputError(f"{name} cannot be imported: {first_line(error)}.") from error


def _search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def name_of(code: Any) -> str:
    """`module.Name` of a class or a function. A config file's module is named after the file."""
    module = getattr(code, "__module__", None) or type(code).__module__
    name = getattr(code, "__qualname__", None) or getattr(code, "__name__", type(code).__name__)
    return f"{Path(module).stem if module.endswith('.py') else module}.{name}"


def source_digest(value: Any) -> str:
    """Of a class, function or object, with all of the user's code that it reaches.

    An imported module counts with its whole file. In a config file, a script or a notebook only
    the compiled definitions count, with the global values that they read.
    """
    digest = hashlib.sha256()
    for part in source_parts(value):
        digest.update(part if isinstance(part, bytes) else f"{part!r}\0".encode())
    return digest.hexdigest()[:16]


def source_parts(value: Any, all_globals: bool = False) -> Iterator[Any]:
    """The numbers, text and bytes that `source_digest` is made of.

    Args:
        all_globals: whether the values that an imported module's functions read count too, such as
            a network that it loaded from a file.
    """
    seen: dict[int, Any] = {}

    def walk(own: Any) -> Iterator[Any]:
        if isinstance(own, _CONSTANTS):
            yield own
        elif id(own) not in seen:
            if not isinstance(own, tuple | frozenset):  # Python shares equal ones as it likes.
                seen[id(own)] = own
            is_function = isinstance(own, FunctionType)
            for part in _function_contents(own, all_globals) if is_function else _contents(own):
                yield from walk(part)
            yield b")"

    return walk(value)


def _contents(value: Any) -> list[Any]:
    """What decides how `value` behaves."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(source_digest, value))
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, ModuleType):
        return _module_contents(value)
    if isinstance(value, type):
        return _class_contents(value)
    if isinstance(value, property):
        return [value.fget]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name != "parent"]
        return [type(value), {name: getattr(value, name, None) for name in names}]
    with suppress(TypeError, ValueError, RuntimeError):  # Not all that offers an array gives one.
        if hasattr(value, "__array__"):
            array = host_array(value)
            if array.dtype.hasobject:
                return [array.tolist()]
            return [array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()]
    with suppress(TypeError):  # An object may refuse to show its state.
        return [name_of(value), type(value), value.__reduce_ex__(4)[1:3]]
    return [name_of(value)]


def host_array(value: Any) -> np.ndarray:
    """Also of a PyTorch tensor that NumPy refuses: with a gradient, on a GPU or in bfloat16."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.element_size() < 4 else value
    return np.asarray(value)


def _module_contents(module: ModuleType) -> list[Any]:
    if (file := _source_file(module.__name__)) is None:
        return [module.__name__]
    if _is_library(module.__name__):
        return [file.read_bytes()]
    used = {
        own.__name__ if isinstance(own, ModuleType) else own.__module__
        for own in vars(module).values()
        if isinstance(own, ModuleType | FunctionType | type)
    }
    # A constant does not tell which module it came from.
    for line in ast.parse(file.read_bytes()).body if file.suffix == ".py" else ():
        if isinstance(line, ast.ImportFrom):
            name = "." * line.level + (line.module or "")
            used.add(importlib.util.resolve_name(name, module.__package__))
    return [file.read_bytes(), *(sys.modules[name] for name in sorted(filter(_source_file, used)))]


def _class_contents(kind: type) -> list[Any]:
    module = _imported_module(kind.__module__)
    if _is_library(kind.__module__):
        return [kind.__qualname__, module]
    members = {
        name: own
        for name, own in vars(kind).items()
        if isinstance(own, FunctionType | property | staticmethod | classmethod)
        or (module is None and not name.startswith("__") and _is_setting(own))
    }
    return [kind.__qualname__, module, kind.__bases__, members]


def _function_contents(function: FunctionType, all_globals: bool) -> list[Any]:
    home = function.__globals__.get("__name__", "__main__")
    module = _imported_module(home)
    enclosed: list[Any] = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # An empty cell.
            enclosed += filter(_is_setting, [cell.cell_contents])
    if _is_library(home):
        return [function.__name__, module, getattr(function, "__wrapped__", enclosed)]
    names = _names(function.__code__)
    scopes = [function.__globals__] if all_globals or module is None else []
    for own in map(function.__globals__.get, names if all_globals else ()):
        if isinstance(own, ModuleType) and not _is_library(own.__name__):
            scopes.append(vars(own))
    read = [own for scope in scopes for own in map(scope.get, names) if _is_setting(own)]
    defaults = function.__defaults__, function.__kwdefaults__
    return [module, function.__code__, defaults, enclosed, read]


def _names(code: CodeType) -> list[str]:
    inner = [own for own in code.co_consts if isinstance(own, CodeType)]
    return [*code.co_names, *(name for own in inner for name in _names(own))]


def _is_setting(value: Any) -> bool:
    """Data, code or a model, as opposed to a logger, a lock or an open file."""
    return (
        isinstance(value, (*_CONSTANTS, dict, list, tuple, set, frozenset, ModuleType))
        or callable(value)
        or any(hasattr(value, name) for name in ("get_params", "__array__"))
        or not _is_library(type(value).__module__)
    )


def _imported_module(name: str) -> ModuleType | None:
    return sys.modules[name] if _source_file(name) else None


def _source_file(module: str | None) -> Path | None:
    """Of a module that was imported, unless a run records its version."""
    if not module or module == "__main__" or module.endswith(".py"):
        return None
    file = getattr(sys.modules.get(module), "__file__", None)
    is_own = file and module.partition(".")[0] not in _VERSIONED and Path(file).is_file()
    return Path(str(file)) if is_own else None


def _is_library(module: str) -> bool:
    if file := _source_file(module):
        return bool({"site-packages", "dist-packages"} & set(file.parts))
    return module.partition(".")[0] in _VERSIONED
