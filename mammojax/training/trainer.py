"""AdamW on masked batches over all devices, with a schedule, early stopping and checkpoints."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mammojax.errors import InputError, TrainingError
from mammojax.platforms import full_precision
from mammojax.progress import with_progress
from mammojax.training.batches import Batch, Batches, Rows, full_batch_size, padded, read_ahead
from mammojax.training.checkpoints import Checkpoint
from mammojax.training.compilation import jit_with_effort
from mammojax.training.devices import Devices

Variables = dict[str, Any]

# Multipliers of the learning rate, over the run's length in thousandths.
_SCHEDULES = {
    "constant": optax.constant_schedule(1.0),
    "cosine": optax.warmup_cosine_decay_schedule(0.1, 1.0, warmup_steps=50, decay_steps=1000),
}
# Validation waits for the end of an epoch, and for at least this many steps since the last.
_STEPS_BETWEEN_CHECKS = 10


class Network(Protocol):
    """The two methods of a Linen module that the trainer calls."""

    def init(self, *args: Any, **kwargs: Any) -> Any: ...

    def apply(self, *args: Any, **kwargs: Any) -> Any: ...


@dataclass(frozen=True)
class Task:
    """What is trained. Equal tasks share compilations, so every field must be hashable.

    Attributes:
        network: called as `network(inputs, mask, train)`.
        loss: (outputs, targets) -> loss of each sample.
        augment: (key, inputs) -> inputs, applied on the device to training batches alone.
        masks_padding: whether the network keeps the rows outside `mask` out of its batch
            statistics. If not, batches are filled with other training samples, of weight zero.
    """

    network: Network
    loss: Callable[[jax.Array, jax.Array], jax.Array]
    augment: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    masks_padding: bool = True


@dataclass(frozen=True)
class Settings:
    """How it is trained.

    Attributes:
        epochs: passes over the data, at most.
        batch_size: samples per step, or None for all of them.
        schedule: "cosine" (after a short warm-up) or "constant".
        patience: validation checks worse than the best before training stops; None never stops.
        tolerance: a validation loss within this of the best is not worse.
        stop_epoch: end here, with the schedule still laid out for `epochs`.
    """

    epochs: int
    batch_size: int | None
    learning_rate: float
    weight_decay: float = 0.0
    schedule: str = "cosine"
    patience: int | None = None
    tolerance: float = 0.0
    stop_epoch: int | None = None
    seed: int = 0
    progress: bool = False


class Trained(NamedTuple):
    variables: Variables
    """As NumPy arrays: those of the last check that was no worse than the best."""
    epoch: int
    """When those were reached."""
    history: list[dict[str, float]]
    """`epoch`, `loss` and, where validated, `validation_loss` at each check."""


@dataclass
class _Progress:
    """The trainer's own state. Each random key and the next batch follow from the seed and step."""

    seed: int
    step: int = 0
    ended: bool = False
    kept_step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """Of each step since the last check."""

    def check(
        self, settings: Settings, per_epoch: int, per_check: int, held_out: float | None
    ) -> bool:
        """Record the losses, and say whether the present weights are the ones to keep."""
        check = {"epoch": self.step // per_epoch, "loss": float(np.mean(self.losses))}
        if held_out is not None:
            check["validation_loss"] = float(held_out)
        self.losses.clear()
        self.history.append(check)
        _require_finite(list(check.values()), self.step, settings)
        best = min(past.get("validation_loss", 0) for past in self.history)
        if held_out is None or held_out <= best + settings.tolerance:
            self.kept_step = self.step
        elif (self.step - self.kept_step) // per_check == settings.patience:
            self.ended = True
        return self.kept_step == self.step


class State(NamedTuple):
    variables: Variables
    optimiser: optax.OptState
    step: jax.Array


class Rates(NamedTuple):
    """Settings that enter a step as values, so that changing them compiles nothing."""

    learning_rate: jax.Array
    weight_decay: jax.Array
    total_steps: jax.Array
    seed: jax.Array


def train(
    task: Task,
    settings: Settings,
    inputs: Rows,
    targets: np.ndarray,
    weights: np.ndarray,
    validate: Callable[[Variables], float] | None = None,
    pretrained: Variables | None = None,
) -> Trained:
    """Minimise the weighted mean loss.

    Args:
        validate: gives the loss on held-out data.
        pretrained: variables of some of the network's submodules, to start from.
    """
    if settings.schedule not in _SCHEDULES:
        raise InputError(f"schedule is {settings.schedule!r}; choose from {list(_SCHEDULES)}.")
    count = len(targets)
    size = settings.batch_size or full_batch_size(count)
    size = size if task.masks_padding else min(size, count)
    steps_per_epoch = math.ceil(count / size)
    total_steps = settings.epochs * steps_per_epoch
    last_step = (settings.stop_epoch or settings.epochs) * steps_per_epoch
    steps_per_check = steps_per_epoch * math.ceil(_STEPS_BETWEEN_CHECKS / steps_per_epoch)
    # Scaled so that a batch's weighted sum estimates the mean over all samples.
    weights = (weights * (steps_per_epoch / weights.sum())).astype(np.float32)

    devices = Devices.of()
    samples = Batch(inputs, targets, weights)
    batches = Batches(samples, size, steps_per_epoch, settings.seed, not task.masks_padding)
    floats = np.array([settings.learning_rate, settings.weight_decay, total_steps], np.float32)
    rates = Rates(*devices.copied([*floats, np.uint32(settings.seed)]))
    state = _initial_state(task, rates.seed, batches.example)
    for kind, submodules in (pretrained or {}).items():
        state.variables[kind].update(devices.copied(_on_host(submodules)))

    done, kept = _Progress(settings.seed), None
    checkpoint = Checkpoint.if_planned(
        lambda: _identity(task, settings, samples, pretrained, bool(validate))
    )
    if checkpoint and (saved := checkpoint.restore((state, state.variables if validate else None))):
        (state, kept), done = saved[0], _Progress(**saved[1])
        state = devices.copied(state)

    calls = [] if done.ended else _calls(done.step, last_step, batches.per_call, steps_per_check)
    stacks = read_ahead(inputs, lambda call: batches.stacked(calls[call]), len(calls))
    for call, stack in zip(
        with_progress(calls, len(calls), "Training", settings.progress), stacks, strict=True
    ):
        stack = devices.split(stack, axis=1)
        state, loss = _steps(task, settings.schedule, state, stack, len(call), rates)
        # Waiting here keeps the reader from running far ahead of the device.
        done.losses += np.asarray(loss)[: len(call)].tolist()
        done.step, done.ended = call.stop, call.stop == last_step
        if done.ended or not done.step % steps_per_check:
            held_out = validate(state.variables) if validate else None
            if done.check(settings, steps_per_epoch, steps_per_check, held_out) and validate:
                kept = _on_host(state.variables)
        if checkpoint and ((done.ended and checkpoint.exists) or checkpoint.is_due()):
            best = (kept or state.variables) if validate else None
            checkpoint.save(done.step, (state, best), vars(done))
        if done.ended:
            break

    variables = kept or _on_host(state.variables)
    for leaf in jax.tree.leaves(variables):
        _require_finite(leaf, done.kept_step, settings)
    return Trained(variables, done.kept_step // steps_per_epoch, done.history)


def forward(network: Network, variables: Variables, inputs: Rows, batch_size: int) -> np.ndarray:
    """The network's outputs for all `inputs`, computed in batches of one shape."""
    devices, count = Devices.of(), len(inputs)
    variables = devices.copied(variables)
    lone_image = count == 1 and len(inputs.shape) > 2
    size = devices.filled(1 if lone_image else batch_size)
    own = devices.own_rows(size)

    def load(index: int) -> np.ndarray:
        rows = np.arange(index * size, min((index + 1) * size, count))[own]
        return padded(np.asarray(inputs[rows]), own.stop - own.start)

    batches = map(devices.split, read_ahead(inputs, load, math.ceil(count / size)))
    return np.concatenate([np.asarray(_apply(network, variables, x)) for x in batches])[:count]


def _calls(first: int, last: int, per_call: int, per_check: int) -> list[range]:
    """The steps of each call of the device. None runs past a check."""
    calls = []
    while first < last:
        calls.append(
            range(first, min(first + per_call, (first // per_check + 1) * per_check, last))
        )
        first = calls[-1].stop
    return calls


def _identity(task: Task, settings: Settings, *data: Any) -> str:
    """A name for all that a training's result depends on, which is the same in any process."""
    import joblib  # Here, so that `lbfgs` imports with JAX, Flax and optax alone.

    parts = [getattr(part, "__qualname__", None) or repr(part) for part in vars(task).values()]
    return joblib.hash((parts, repr(replace(settings, progress=False)), data))


def _on_host(variables: Variables) -> Variables:
    # A copy, since the next step reuses the device's buffers.
    return jax.tree.map(np.array, variables)


def _require_finite(values: list[float] | np.ndarray, step: int, settings: Settings) -> None:
    if not np.isfinite(values).all():
        raise TrainingError(
            f"Training diverged: the loss or the weights became NaN or infinite by step {step}. "
            f"Lower learning_rate (now {settings.learning_rate:g}), and check the inputs for "
            "extreme values."
        )


def _optimiser(learning_rate: jax.typing.ArrayLike, weight_decay: jax.typing.ArrayLike) -> Any:
    return optax.adamw(learning_rate, weight_decay=weight_decay)


@jit_with_effort(0, static_argnames="task")
def _initial_state(task: Task, seed: jax.Array, inputs: jax.Array) -> State:
    return Devices.of().whole(first_state(task, seed, inputs))


def first_state(task: Task, seed: jax.Array, inputs: jax.Array) -> State:
    variables = task.network.init(jax.random.key(seed), inputs, jnp.ones(1, bool), False)
    optimiser = _optimiser(0.0, 0.0).init(variables["params"])
    return State(dict(variables), optimiser, jnp.int32(0))


@jit_with_effort(1, static_argnames="network")
def _apply(network: Network, variables: Variables, inputs: jax.Array) -> jax.Array:
    with _precision_for(inputs):
        outputs = network.apply(variables, inputs, jnp.ones(len(inputs), bool), False)
    return Devices.of().whole(outputs)


def _precision_for(inputs: jax.Array) -> AbstractContextManager:
    """Networks on tables are small, and keep all of float32. Those on images take the fast way."""
    return full_precision() if inputs.ndim == 2 else nullcontext()


@jit_with_effort(1, static_argnames=("task", "schedule"), donate_argnames="state")
def _steps(
    task: Task, schedule: str, state: State, stack: Batch, count: jax.Array, rates: Rates
) -> tuple[State, jax.Array]:
    """A step on each of a stack's first `count` batches, and their losses."""

    def one(index: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, losses = carry
        state, loss = take_step(
            task, schedule, state, Batch(*(part[index] for part in stack)), rates
        )
        return state, losses.at[index].set(loss.astype(losses.dtype))

    start = state, jnp.zeros(len(stack.weights))
    return Devices.of().whole(jax.lax.fori_loop(0, count, one, start))


def take_step(
    task: Task, schedule: str, state: State, batch: Batch, rates: Rates
) -> tuple[State, jax.Array]:
    # Keys derive from the step, so no random state is carried along.
    key = jax.random.fold_in(jax.random.key(rates.seed), state.step)
    augment_key, dropout_key = jax.random.split(key)
    inputs = task.augment(augment_key, batch.inputs) if task.augment else batch.inputs

    def mean_loss(params: Variables) -> tuple[jax.Array, Any]:
        outputs, statistics = task.network.apply(
            {**state.variables, "params": params},
            inputs,
            batch.weights > 0,
            True,
            rngs={"dropout": dropout_key},
            mutable="batch_stats",
        )
        return jnp.sum(task.loss(outputs, batch.targets) * batch.weights), statistics

    params = state.variables["params"]
    with _precision_for(inputs):
        (loss, statistics), gradients = jax.value_and_grad(mean_loss, has_aux=True)(params)
    rate = rates.learning_rate * _SCHEDULES[schedule](1000 * state.step / rates.total_steps)
    updates, optimiser = _optimiser(rate, rates.weight_decay).update(
        gradients, state.optimiser, params
    )
    variables = {**state.variables, **statistics, "params": optax.apply_updates(params, updates)}
    return State(variables, optimiser, state.step + 1), loss
