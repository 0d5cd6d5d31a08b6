"""A fitted estimator as JSON and arrays, and back.

JSON's own values stand for themselves. Any other is a JSON object whose first key tells its kind.
An instance is stored as its class's name and its state, as `copy` would take it apart.
"""

import copyreg
import dataclasses
import inspect
import math
import sys
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from mammojax.errors import InputError, first_line
from mammojax.files.user_code import name_of, source_digest
from mammojax.models.sklearn_versions import TREE, current_state, current_tree
from mammojax.models.stored_names import stored_name

Arrays = dict[str, np.ndarray]
# The constructor, its arguments and the state of those whose own way calls private functions.
_TAKEN_APART: dict[type, Callable[[Any], tuple]] = {
    np.random.RandomState: lambda own: (np.random.RandomState, (), own.get_state(legacy=False)),
    np.random.Generator: lambda own: (np.random.Generator, (own.bit_generator,)),
    np.random.BitGenerator: lambda own: (type(own), (), own.state),
    np.ma.MaskedArray: lambda own: (np.ma.MaskedArray, (own.data, np.ma.getmaskarray(own))),
    pd.Index: lambda own: (pd.Index, (own.tolist(),)),
    pd.Series: lambda own: (pd.Series, (own.to_numpy(), own.index, None, own.name)),
    pd.DataFrame: lambda own: (pd.DataFrame, (dict(own.items()),)),
    MappingProxyType: lambda own: (MappingProxyType, (dict(own),)),
}


class Encoder:
    """Turns values into JSON. It gathers their arrays, their code by name, and their instances."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.code: dict[str, Any] = {}
        self.instances: list[Any] = []
        # Each value is held here, so that its id is not used again.
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self(item) for item in value]
        if kind is tuple:
            return {"tuple": self(list(value))}
        if kind is dict:
            if all(type(key) is str for key in value):
                return {"dict": {key: self(own) for key, own in value.items()}}
            return {"pairs": [[self(key), self(own)] for key, own in value.items()]}
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if kind is bytes:
            return {"bytes": self(np.frombuffer(value, np.uint8))}
        if isinstance(value, np.dtype):
            return {"dtype": self(np.empty(0, value))}
        if isinstance(value, np.generic):
            return {"scalar": self(value.item()), "type": value.dtype.str}
        if isinstance(value, jax.Array):
            if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
                return self._instance(
                    value, jax.random.wrap_key_data, (jax.random.key_data(value),)
                )
            return {"jax": self(np.asarray(value))}
        if kind in (np.ndarray, np.memmap):
            return self._array(value)
        if callable(value) and hasattr(code := original_of(value), "__name__"):
            return {"code": self._name(code)}
        if isinstance(value, nn.Module):
            return {"module": self._name(kind), "fields": self(_given_fields(value))}
        return self._instance(value, *_taken_apart(value))

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": self(array.ravel().tolist()), "shape": list(array.shape)}
        if array.dtype == jnp.bfloat16:
            return {"bfloat16": self(array.view(np.uint16))}
        key = str(len(self.arrays))
        self.arrays[key], self._seen[id(array)] = array, (array, {"array": key})
        return {"array": key}

    def _name(self, code: Any) -> str:
        if name_of(code).startswith("jax._src.nn.initializers.") and "<locals>" in name_of(code):
            code = jax.nn.initializers.zeros  # A trained network asks it only for shapes.
        name = stored_name(code)
        if name.endswith("<lambda>") or inspect.ismethod(code):
            raise InputError(
                f"{name} cannot be saved, since a model stores a function by its name. Define it "
                "with def, at the top level of a file."
            )
        first = self.code.setdefault(name, code)
        if first is not code and source_digest(first) != source_digest(code):
            raise InputError(f"Two different classes or functions are both named {name}.")
        return name

    def _instance(
        self,
        value: Any,
        make: Any,
        arguments: tuple,
        state: Any = None,
        items: Any = None,
        pairs: Any = None,
    ) -> dict[str, Any]:
        how = "call"
        if make.__name__.startswith("__pyx_unpickle"):  # Cython's: a class, a checksum, a state.
            how, make, state, arguments = "new", arguments[0], state or arguments[2], ()
        elif make.__name__ in ("__newobj__", "newObj"):
            how, make, arguments = "new", arguments[0], arguments[1:]
        if isinstance(value, BaseEstimator) and isinstance(state, dict):
            # Only `fit` needs its requests for metadata.
            state = {key: own for key, own in state.items() if key != "_metadata_request"}
        node = {how: self._name(make), "id": len(self.instances)}
        self._seen[id(value)] = value, {"same": len(self.instances)}
        self.instances.append(value)
        parts = {"arguments": list(arguments), "items": list(items or ())}
        parts["entries"] = [list(pair) for pair in pairs or ()]
        node |= {key: self(own) for key, own in parts.items() if own}
        return node if state is None else node | {"state": self(state)}


def original_of(code: Any) -> Any:
    """Cloning an estimator copies JAX's wrapped functions. This is the one that was copied."""
    if not type(code).__module__.startswith(("jax.", "jaxlib.")) or isinstance(code, type):
        return code
    # The copy of a compiled function has no name, but holds the function that was compiled.
    named = code if hasattr(code, "__name__") else (code.__getstate__() or {}).get("fun", code)
    home = sys.modules.get(getattr(named, "__module__", ""))
    found = getattr(home, getattr(named, "__qualname__", getattr(named, "__name__", "")), None)
    return found if type(found) is type(code) else named


def _taken_apart(value: Any) -> tuple:
    for kind, take_apart in (_TAKEN_APART | copyreg.dispatch_table).items():
        if isinstance(value, kind):
            return tuple(take_apart(value))
    try:
        if isinstance(parts := value.__reduce_ex__(4), str):
            raise TypeError(f"it is the global {parts}")
        return parts
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A {name_of(type(value))} cannot be saved: {first_line(error)}."
        ) from error


def _given_fields(module: nn.Module) -> dict[str, Any]:
    return {
        field.name: getattr(module, field.name)
        for field in dataclasses.fields(module)
        if field.init
        and field.name != "parent"
        and getattr(module, field.name) is not field.default
    }


class Decoder:
    """Undoes `Encoder`. `find` gives the class or function of a name, or refuses it."""

    def __init__(self, arrays: Arrays, find: Callable[[str], Any]) -> None:
        self._arrays, self._find = arrays, find
        self._instances: dict[int, Any] = {}

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node:
            case {"dict": entries}:
                return {key: self(own) for key, own in entries.items()}
            case {"array": key}:
                return self._arrays[key]
            case {"tuple": items}:
                return tuple(self(items))
            case {"pairs": pairs}:
                return dict(self(pairs))
            case {"float": text}:
                return float(text)
            case {"scalar": item, "type": kind}:
                return np.array(self(item), kind)[()]
            case {"objects": items, "shape": shape}:
                return np.fromiter(self(items), object, len(items)).reshape(shape)
            case {"bytes": array}:
                return self(array).tobytes()
            case {"dtype": array}:
                return self(array).dtype
            case {"bfloat16": array}:
                return self(array).view(jnp.bfloat16)
            case {"jax": array}:
                return jnp.asarray(self(array))
            case {"code": name}:
                return self._find(name)
            case {"same": number}:
                return self._instances[number]
            case {"module": name, "fields": fields}:
                return self._find(name)(**self(fields))
        return self._instance(node)

    def _instance(self, node: dict[str, Any]) -> Any:
        make, arguments = (
            self._find(node.get("call") or node["new"]),
            self(node.get("arguments", [])),
        )
        if name_of(make) == TREE:
            arguments, state = current_tree(arguments, self(node["state"]))
            _set_state(tree := make(*arguments), state)
            self._instances[node["id"]] = tree
            return tree
        value = make(*arguments) if "call" in node else make.__new__(make, *arguments)
        self._instances[node["id"]] = value
        for item in self(node.get("items", [])):
            value.append(item)
        for key, own in self(node.get("entries", [])):
            value[key] = own
        if "state" in node:
            _set_state(value, self(node["state"]))
        return value


def _set_state(value: Any, state: Any) -> None:
    if isinstance(value, BaseEstimator) and isinstance(state, dict):
        state = current_state(type(value), state)
    if hasattr(type(value), "__setstate__"):
        value.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(value).update(attributes)
    for name, own in slots.items():
        object.__setattr__(value, name, own)
