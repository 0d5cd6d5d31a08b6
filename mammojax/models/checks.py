"""Synthetic samples and their answers, which show whether a loaded model predicts as it did."""

from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mammojax.errors import first_line
from mammojax.estimators import MODULES
from mammojax.models.encoding import Encoder
from mammojax.models.stored_names import library_code

# An estimator, a sample, its answer, and how far that may be missed.
Check = dict[str, Any]

_METHODS = ("predict_proba", "decision_function", "transform", "predict")
_MOST_ROWS, _MOST_VALUES = 16, 2**16
_TOLERANCE = 1e-3
# Accelerators multiply matrices in fewer bits.
_TOLERANCE_OF_NETWORKS = 2e-2
_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost-cpu", "xgboost"]}
_DISTRIBUTIONS |= {name: [name] for name in ("lightgbm", "flax", "jax", "numpy", "scipy", "pandas")}


def make_checks(pipeline: Any, X: Any = None) -> list[Check]:
    """Checks that cover all of `pipeline` that is not ours. `X` is what it was trained on.

    Where one of our estimators holds another library's, only that part is checked, which takes
    no compilation. A user's code is checked within the whole pipeline.
    """
    checks: list[Check] = []
    covered: set[int] = set()
    for part in _encoded(pipeline).instances:
        if id(part) in covered or not isinstance(part, BaseEstimator):
            continue
        inside = _encoded(part)
        has_ours = any(name.removeprefix("mammojax.") in MODULES for name in inside.code)
        if has_ours and not untrusted(inside):
            continue
        tolerance = _TOLERANCE_OF_NETWORKS if has_ours else _TOLERANCE
        with suppress(Exception):  # An unfitted parameter, or a part that takes no such sample.
            sample = _like(X) if part is pipeline and X is not None else _noise(part.n_features_in_)
            check = {"part": part, "sample": sample, "tolerance": tolerance}
            check["answer"] = _answer(check)
            if failure([check]) is None:  # Else it answers at random.
                checks.append(check)
                covered.update(map(id, inside.instances))
    return checks


def failure(checks: list[Check]) -> str | None:
    """What went wrong with the first check that fails."""
    for check in checks:
        part, wanted, tolerance = check["part"], check["answer"], check["tolerance"]
        try:
            found = _answer(check)
        except Exception as error:  # Another version may fail in any way.
            return f"its {type(part).__name__} fails on the stored sample ({first_line(error)})"
        if found.shape != wanted.shape or not np.allclose(
            found, wanted, tolerance, tolerance, equal_nan=True
        ):
            return f"its {type(part).__name__} gives another answer for the stored sample"
    return None


def untrusted(encoded: Encoder) -> list[str]:
    """The names that `--trust` must give."""
    return [name for name in encoded.code if library_code(name) is None]


def versions_behind(encoded: Encoder) -> dict[str, str]:
    """Of the installed distributions whose code is named or inherited from."""
    bases = [base for code in encoded.code.values() for base in getattr(code, "__mro__", ())]
    names = [*encoded.code, *(base.__module__ for base in bases)]
    packages = {name.partition(".")[0] for name in names} - {"mammojax"}
    providers = (metadata.packages_distributions() if untrusted(encoded) else {}) | _DISTRIBUTIONS  # type: ignore[operator]
    used = sorted(name for package in packages for name in providers.get(package, ()))
    return {name: version for name in used if (version := installed(name))}


def installed(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return None


def _encoded(value: Any) -> Encoder:
    encode = Encoder()
    encode(value)
    return encode


def _answer(check: Check) -> np.ndarray:
    method = next(name for name in _METHODS if hasattr(check["part"], name))
    return np.asarray(getattr(check["part"], method)(np.array(check["sample"])), float)


def _row_count(width: int) -> int:
    return int(np.clip(_MOST_VALUES // width, 2, _MOST_ROWS))


def _like(X: Any) -> np.ndarray:
    """Rows that are nobody's: each cell is a random quantile of its column, short of the tails."""
    rng = np.random.default_rng(0)
    ordered = np.sort(np.asarray(X[np.sort(rng.permutation(len(X))[: 4 * _MOST_ROWS])]), axis=0)
    shares = rng.uniform(0.1, 0.9, (_row_count(ordered[0].size), *ordered.shape[1:]))
    return np.take_along_axis(ordered, (shares * len(ordered)).astype(int), axis=0)


def _noise(width: int) -> np.ndarray:
    """Rows from small to large, since nothing says what scale a part's inputs have."""
    scales = np.geomspace(0.1, 100, _row_count(width))[:, None]
    return scales * np.random.default_rng(0).normal(size=(len(scales), width))
