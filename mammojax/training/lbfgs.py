"""Full-batch L-BFGS from optax, as one compiled loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mammojax.errors import TrainingError
from mammojax.platforms import full_precision
from mammojax.training.compilation import jit_with_effort

# Progress is judged over this many steps, since single ones vary widely.
_WINDOW = 20
# The first of these that holds ends the search.
_REASONS = ("not finite", "line search failed", "converged", "step limit")


class _Point(NamedTuple):
    params: Any
    loss: float
    steps: int


class Minimum(_Point):
    """The lowest point that was met. It unpacks as `params, loss, steps`.

    Attributes:
        reason: why the search ended.
            "converged": the loss fell by less than `tolerance`, or the gradient vanished.
            "step limit": it was still falling after `steps`.
            "line search failed": the gradient is not small, but leads to no lower point. The loss
            has a kink, or is at the limit of its precision, which float64 would raise.
            "not finite": the loss or its gradient stopped being a number.
    """

    reason = "converged"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, reason={self.reason!r})"


def lbfgs(
    loss: Callable[..., jax.Array],
    params: Any,
    *args: Any,
    steps: int = 1000,
    tolerance: float = 1e-4,
) -> Minimum:
    """Minimise `loss(params, *args)`. Calls with one function and equal shapes compile once.

    >>> best = lbfgs(lambda p, target: jnp.sum((p - target) ** 2), jnp.zeros(2), 3.0)
    >>> round(float(best.params[0]), 3), best.reason
    (3.0, 'converged')

    Args:
        params: any pytree of floating arrays.
        steps: at most.
        tolerance: stop once 20 steps lower the loss by less than this share of it.
    """
    params, value, taken, reason = _minimise(loss, params, args, int(steps), float(tolerance))
    if not jnp.isfinite(value):
        raise TrainingError("L-BFGS cannot start: the loss is NaN or infinite.")
    best = Minimum(params, float(value), int(taken))
    best.reason = _REASONS[int(reason)]
    return best


class _Search(NamedTuple):
    params: Any
    optimiser: Any
    best: Any
    lowest: jax.Array
    at_last_check: jax.Array
    step: jax.Array
    first_slope: jax.Array
    endings: jax.Array
    """Whether each of `_REASONS` holds."""


@jit_with_effort(1, static_argnames="loss")
def _minimise(
    loss: Callable[..., jax.Array], params: Any, args: tuple, steps: jax.Array, tolerance: jax.Array
) -> tuple[Any, jax.Array, jax.Array, jax.Array]:
    def objective(params: Any) -> jax.Array:
        return loss(params, *args)

    optimiser = optax.lbfgs(memory_size=20)
    value_and_grad = optax.value_and_grad_from_state(objective)

    def step(now: _Search) -> _Search:
        value, grad = value_and_grad(now.params, state=now.optimiser)
        updates, state = optimiser.update(
            grad, now.optimiser, now.params, value=value, grad=grad, value_fn=objective
        )
        # A failed line search can end above its start, so the best point is kept apart.
        is_lower, is_check = value < now.lowest, now.step % _WINDOW == 0
        lowest = jnp.where(is_lower, value, now.lowest)
        has_stalled = is_check & (now.at_last_check - lowest <= tolerance * jnp.abs(lowest))
        slope = optax.tree.norm(grad).astype(value.dtype)
        first_slope = jnp.where(now.step == 0, slope, now.first_slope)
        is_steep = slope > jnp.finfo(value.dtype).eps ** 0.5 * first_slope
        search = optax.tree.get(state, "info")
        has_failed = jnp.maximum(search.decrease_error, search.curvature_error) > 0
        endings = [
            ~jnp.isfinite(value) | jnp.isnan(slope),
            has_stalled & has_failed & is_steep,
            has_stalled | (slope == 0),
            now.step >= steps,
        ]
        return _Search(
            optax.apply_updates(now.params, updates),
            state,
            optax.tree.where(is_lower, now.params, now.best),
            lowest,
            jnp.where(is_check, lowest, now.at_last_check),
            now.step + 1,
            first_slope,
            jnp.stack(endings),
        )

    infinite = jnp.full((), jnp.inf, jax.eval_shape(objective, params).dtype)
    state, none = optimiser.init(params), jnp.zeros(len(_REASONS), bool)
    start = _Search(params, state, params, infinite, infinite, jnp.int32(0), infinite, none)
    # Rounded products would spoil both the curvature estimates and the line search.
    with full_precision():
        end = jax.lax.while_loop(lambda now: ~now.endings.any(), step, start)
    return end.best, end.lowest, end.step - 1, end.endings.argmax()
