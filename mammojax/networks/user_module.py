"""A user's Linen or NNX module, behind the `init` and `apply` that the trainer calls."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, traverse_util

from mammojax.errors import InputError, first_line

Variables = dict[str, Any]

# Arguments and attributes that hold the mode, and their values in training.
_LAYER_MODES = {"deterministic": False, "use_running_average": False}
_MODES = _LAYER_MODES | {"inference": False, "train": True, "training": True}
_MODES |= {"is_train": True, "is_training": True}
# A factory's arguments that follow from the data.
_CLASS_COUNTS = ("n_classes", "num_classes", "out_features")
_FEATURE_COUNTS = ("n_features", "num_features", "in_features")
# The forms in which a batch may be given. Those of grey images are tried in this order.
_LAYOUTS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "one channel": lambda x: x[..., None],
    "as given": lambda x: x,
    "flat": lambda x: x.reshape(len(x), -1),
    "three channels": lambda x: jnp.repeat(x[..., None], 3, axis=-1),
}
_TRIAL_BATCH = 7


@dataclass(frozen=True)
class UserNetwork:
    """Equal networks share compilations and checkpoints.

    Modules need not be hashable, nor have a stable `repr`, so `digest` stands for the module.

    Attributes:
        source: a Linen or NNX module, or a class or function that builds one.
        shape: of one sample.
        layout: the form in which the module gets a batch.
        digest: of what the module computes, and of its initial weights.
    """

    source: Any = field(compare=False, repr=False)
    shape: tuple[int, ...]
    classes: int
    layout: str
    digest: str = ""

    @classmethod
    def of(cls, source: Any, shape: tuple[int, ...], classes: int) -> "UserNetwork":
        """Trace the module, to find the layout for which it gives a row of logits per sample."""
        failures: list[Exception] = []
        for layout in _LAYOUTS if len(shape) == 2 else ["as given"]:
            network = cls(source, shape, classes, layout)
            try:
                return replace(network, digest=network._traced())
            except Exception as error:  # The user's code may raise anything.
                failures.append(error)
        # A module that ran has more to say than one that got the wrong layout.
        cause = next((own for own in failures if isinstance(own, InputError)), failures[0])
        name = getattr(source, "__name__", type(source).__name__)
        raise InputError(
            f"module {name} cannot classify samples of shape {shape}: {first_line(cause)}"
        ) from cause

    def _traced(self) -> str:
        def everything(key: jax.Array, x: jax.Array) -> Any:
            variables = self.init(key, x)
            trained = self.apply(variables, x, None, True, rngs={"dropout": key}, mutable=True)
            return variables, trained, self.apply(variables, x, None, False)

        batch = jax.ShapeDtypeStruct((_TRIAL_BATCH, *self.shape), np.float32)
        program = jax.make_jaxpr(everything)(jax.random.key(0), batch)
        # Linen's layers take any number of batch axes, so a second channel axis raises no error.
        shapes = (getattr(v.aval, "shape", ()) for step in program.eqns for v in step.outvars)
        if self.layout == "one channel" and (*batch.shape, 1, 1) in shapes:
            raise ValueError("it adds a channel axis itself.")
        digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(program)).encode())
        for constant in program.consts:
            values = jax.random.key_data(constant) if _is_key(constant) else constant
            digest.update(np.asarray(values).tobytes())
        return digest.hexdigest()

    def built(self, key: jax.Array) -> nn.Module | nnx.Module:
        """The module itself or, from a factory, a new one whose weights follow from `key`."""
        module = self.source
        if not isinstance(module, nn.Module | nnx.Module):
            known = dict.fromkeys(_CLASS_COUNTS, self.classes)
            known |= dict.fromkeys(_FEATURE_COUNTS, int(np.prod(self.shape)))
            module = module(**_factory_arguments(module, known, key))
        if not isinstance(module, nn.Module | nnx.Module):
            raise InputError(f"it gives a {type(module).__name__}, which is no Flax module.")
        return module

    def init(self, key: jax.Array, x: jax.Array, *_: Any) -> Variables:
        """Linen's variables, or NNX's by their paths under "params" and "state"."""
        module = self.built(key)
        if isinstance(module, nnx.Module):
            variables = _nnx_variables(module)
        else:
            module, options = _in_mode(module, True)
            with nn.intercept_methods(functools.partial(_switch_layer, True)):
                found = module.init({"params": key}, _LAYOUTS[self.layout](x), **options)
            # What `sow` collects grows with each call, and is no state.
            flat = traverse_util.flatten_dict(nn.meta.unbox(found))
            kept = {path: own for path, own in flat.items() if not isinstance(own, tuple)}
            variables = traverse_util.unflatten_dict(kept)
        if not variables.get("params"):
            raise InputError("it has no parameters to train.")
        return variables

    def apply(
        self,
        variables: Variables,
        x: jax.Array,
        mask: jax.Array | None,
        train: bool,
        rngs: dict[str, jax.Array] | None = None,
        mutable: Any = False,
    ) -> Any:
        """The logits and, if `mutable`, the new values of all variables but the parameters."""
        key = rngs["dropout"] if rngs else jax.random.key(0)
        inputs, module = _LAYOUTS[self.layout](x), self.built(key)
        state: Any
        if isinstance(module, nnx.Module):
            module = _nnx_restored(module, variables, key, train)
            options = _mode_arguments(module, train)
            if "rngs" in inspect.signature(module.__call__).parameters:
                options["rngs"] = nnx.Rngs(jax.random.fold_in(key, 2**31 - 1))
            outputs = module(inputs, **options)
            state = _nnx_variables(module)
        else:
            module, options = _in_mode(module, train)
            # Any other stream that the module asks for falls back on "params".
            keys = dict(zip(("dropout", "params"), jax.random.split(key), strict=True))
            with nn.intercept_methods(functools.partial(_switch_layer, train)):
                outputs, state = module.apply(
                    variables, inputs, **options, rngs=keys, mutable=nn.DenyList("params")
                )
        logits = self._logits(outputs, len(x))
        if not mutable:
            return logits
        now, before = traverse_util.flatten_dict(state), traverse_util.flatten_dict(variables)
        changed = {path: now[path] for path in before if path[0] != "params"}
        return logits, traverse_util.unflatten_dict(changed)

    def with_weights(self, variables: Variables) -> nn.Module | nnx.Module:
        """A bound Linen module, or an NNX module in evaluation mode."""
        key, variables = jax.random.key(0), jax.device_put(variables)
        if isinstance(module := self.built(key), nnx.Module):
            return _nnx_restored(module, variables, key, False)
        return _in_mode(module, False)[0].bind(variables)

    def _logits(self, outputs: Any, count: int) -> jax.Array:
        shapes = [(count, self.classes)] + [(count, 1), (count,)] * (self.classes == 2)
        if not isinstance(outputs, jax.Array) or outputs.shape not in shapes:
            found = outputs.shape if isinstance(outputs, jax.Array) else type(outputs).__name__
            raise InputError(
                f"for {count} samples of {self.classes} classes it must return logits of shape "
                f"{' or '.join(map(str, shapes))}, but it returns {found}."
            )
        return outputs.reshape(count, -1).astype(jnp.float32)


def _factory_arguments(factory: Callable, known: dict[str, int], key: jax.Array) -> dict[str, Any]:
    """What it requires of the data's sizes and of random keys."""
    arguments: dict[str, Any] = {}
    for name, parameter in _signature(factory).parameters.items():
        is_required = parameter.default is parameter.empty
        if name == "rngs" and (is_required or parameter.default is None):
            arguments[name] = nnx.Rngs(key)
        elif is_required and name in known:
            arguments[name] = known[name]
        elif is_required and name in _MODES:
            arguments[name] = _MODES[name]
    return arguments


def _signature(factory: Callable) -> inspect.Signature:
    """NNX's metaclass hides the constructor's."""
    if isinstance(factory, functools.partial):
        inner = _signature(factory.func)
        given = inner.bind_partial(*factory.args, **factory.keywords).arguments
        left = [own for name, own in inner.parameters.items() if name not in given]
        return inner.replace(parameters=left)
    if isinstance(factory, type) and issubclass(factory, nnx.Module):
        return inspect.signature(functools.partial(factory.__init__, None))
    return inspect.signature(factory)


def _mode_arguments(module: Any, train: bool) -> dict[str, Any]:
    taken = inspect.signature(module.__call__).parameters
    return {name: value == train for name, value in _MODES.items() if name in taken}


def _in_mode(module: nn.Module, train: bool) -> tuple[nn.Module, dict[str, Any]]:
    """A Linen module with its mode set, and the arguments that set it in a call."""
    options = _mode_arguments(module, train)
    names = {own.name for own in fields(module)} & _MODES.keys()
    # `merge_param` wants the mode from the attribute or from the argument, never from both.
    attributes: dict[str, Any] = {
        name: None if name in options else _MODES[name] == train for name in names
    }
    return replace(module, **attributes), options


def _switch_layer(train: bool, call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
    """Give dropout and batch norm the mode where the module leaves it open or fixes it.

    In training, a mode that the module gives is kept, since it may freeze a layer on purpose.
    """
    layer = context.module
    if context.method_name != "__call__" or not type(layer).__module__.startswith("flax."):
        return call(*args, **kwargs)
    signature = inspect.signature(type(layer).__call__)
    given = signature.bind(layer, *args, **kwargs)
    for name in _LAYER_MODES.keys() & signature.parameters.keys() & vars(layer).keys():
        if not train or (given.arguments.get(name) is None and vars(layer)[name] is None):
            given.arguments[name] = None
            vars(layer)[name] = not train
    return call(*given.args[1:], **given.kwargs)


def _is_key(values: Any) -> bool:
    return jnp.issubdtype(values.dtype, jax.dtypes.prng_key)


def _path_name(path: tuple) -> str:
    return "/".join(str(step.key) for step in path if isinstance(step, jax.tree_util.DictKey))


def _nnx_variables(module: nnx.Module) -> Variables:
    parts: Any = nnx.split(module, nnx.Param, nnx.RngState, ...)
    _, params, _, state = parts
    return {
        kind: {_path_name(path): jnp.asarray(leaf) for path, leaf in leaves}
        for kind, own in (("params", params), ("state", state))
        if (leaves := jax.tree.leaves_with_path(own))
    }


def _nnx_restored(module: nnx.Module, variables: Variables, key: jax.Array, train: bool) -> Any:
    """A copy with these variables and this mode, whose random streams start from `key`."""
    parts: Any = nnx.split(module, nnx.RngState, ...)
    graph, streams, state = parts
    stored = variables["params"] | variables.get("state", {})
    state = jax.tree.map_with_path(lambda path, _: stored[_path_name(path)], state)
    leaves, structure = jax.tree.flatten(streams)
    leaves = [
        jax.random.split(jax.random.fold_in(key, number), leaf.shape)
        if _is_key(leaf)
        else jnp.zeros_like(leaf)
        for number, leaf in enumerate(leaves)
    ]
    copy = nnx.merge(graph, jax.tree.unflatten(structure, leaves), state)
    for _, part in nnx.iter_graph(copy):
        for name in _MODES.keys() & vars(part).keys() if isinstance(part, nnx.Module) else ():
            if isinstance(vars(part)[name], bool | None):
                setattr(part, name, _MODES[name] == train)
    return copy
