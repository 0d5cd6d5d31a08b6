"""Fitting what one version of scikit-learn stored to the version that is installed."""

import functools
import inspect
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import sklearn

TREE = "sklearn.tree._tree.Tree"


def current_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's state, with what the installed version of its class expects beside it."""
    if kind.__module__.startswith("mammojax."):
        return _default_parameters(kind) | state
    is_sklearns = kind.__module__.startswith("sklearn.")
    if not is_sklearns or state.get("_sklearn_version") == sklearn.__version__:
        return state
    is_fitted = any(key.endswith("_") for key in state)
    added = _default_parameters(kind) | (_bookkeeping(kind) if is_fitted else {})
    return added | state | {"_sklearn_version": sklearn.__version__}


@functools.cache
def _default_parameters(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.items()
    return {name: own.default for name, own in parameters if own.default is not own.empty}


@functools.cache
def _bookkeeping(kind: type) -> dict[str, Any]:
    """The private or empty attributes that `fit` sets here, from a fit on a few made-up rows."""
    with suppress(Exception), warnings.catch_warnings():  # Not every class fits by its defaults.
        warnings.simplefilter("ignore")
        fitted = kind().fit(np.random.default_rng(0).random((12, 2)), np.arange(12) % 2)
        return {key: own for key, own in vars(fitted).items() if key[0] == "_" or own is None}
    return {}


def current_tree(arguments: list[Any], state: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """A `Tree`'s arguments and state. Since 1.10, both also describe categorical splits."""
    count, layout = _tree_form()
    stored = state["nodes"]
    categories = arguments[3] if len(arguments) > 3 else np.full(arguments[0], -1)
    if stored.dtype.names == layout.names or (categories >= 0).any():
        return arguments, state
    nodes = np.zeros(len(stored), layout)
    if "split_kind" in layout.names:
        nodes["split_kind"] = np.where(stored["left_child"] < 0, -1, 0)  # A leaf, or a threshold.
    for name in set(layout.names) & set(stored.dtype.names):
        nodes[name] = stored[name]
    return [*arguments[:3], categories][:count], state | {"nodes": nodes}


@functools.cache
def _tree_form() -> tuple[int, Any]:
    """How many arguments a `Tree` takes here, and the type of its nodes."""
    from sklearn.tree import DecisionTreeClassifier  # Slow to import.

    _, arguments, state = DecisionTreeClassifier().fit([[0], [1]], [0, 1]).tree_.__reduce__()
    return len(arguments), state["nodes"].dtype
