"""A digest of the code behind a stored result, so that no version number is kept by hand."""

import functools
import hashlib
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Read by pattern, since parsing every file would slow each start.
_FROM_IMPORT = re.compile(r"^ *from (mammojax[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NAMED_MODULE = re.compile(r"""(?:import |["'])(mammojax\.[\w.]+)""")
# The libraries that compute, by the name that they are imported under.
_LIBRARIES = {
    "PIL": ["pillow"],
    "cv2": ["opencv-python-headless"],
    "flax": ["flax"],
    "jax": ["jax", "jaxlib"],
    "lightgbm": ["lightgbm"],
    "numpy": ["numpy"],
    "optax": ["optax"],
    "pydicom": ["pydicom"],
    "scipy": ["scipy"],
    "skimage": ["scikit-image"],
    "sklearn": ["scikit-learn"],
    "xgboost": ["xgboost", "xgboost-cpu"],
}


@functools.cache
def code_digest(*modules: str, without: tuple[str, ...] = ()) -> str:
    """Of these modules of ours, all that they import, and the versions of their libraries.

    Args:
        without: modules and packages that are imported, but play no part in the result.
    """
    text = "\0".join(_source(name) for name in sorted(imported_by(modules, without)))
    versions = [_versions(library) for library in _LIBRARIES if library in text]
    return hashlib.sha256(f"{versions} {text}".encode()).hexdigest()[:16]


def imported_by(modules: tuple[str, ...], without: tuple[str, ...] = ()) -> set[str]:
    """These modules or whole packages, and all of ours that they import or name in a string."""
    found: set[str] = set()
    waiting = list(modules)
    for package in modules:
        files = _ROOT.joinpath(*package.split(".")).rglob("[!_]*.py")
        waiting += [".".join(file.relative_to(_ROOT).with_suffix("").parts) for file in files]
    while waiting:
        name = waiting.pop()
        if name not in found and _source(name) and not name.startswith(without):
            found.add(name)
            waiting += _imports(name)
    return found


@functools.cache
def _imports(module: str) -> list[str]:
    source = _source(module)
    names = _NAMED_MODULE.findall(source)
    for parent, items in _FROM_IMPORT.findall(source):
        children = [f"{parent}.{item}" for item in re.findall(r"(\w+)(?: as \w+)?", items)]
        names += [child if _source(child) else parent for child in children]
    return names


@functools.cache
def _source(module: str) -> str:
    """Empty if there is no such module."""
    path = _ROOT.joinpath(*module.split("."))
    for file in (path.with_suffix(".py"), path / "__init__.py"):
        if file.is_file():
            return file.read_text(encoding="utf-8")
    return ""


@functools.cache
def _versions(library: str) -> list[str]:
    versions = []
    for distribution in _LIBRARIES[library]:
        with suppress(metadata.PackageNotFoundError):
            versions.append(metadata.version(distribution))
    return versions
