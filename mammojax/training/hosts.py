"""Several processes that run one program. With one process, all of this does nothing.

Every process must make the same calls in the same order.
"""

import functools
import json
import os
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils

from mammojax.errors import InputError


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """Start `jax.distributed` at `HOST:PORT` or, with "auto", as the cluster's scheduler says."""
    try:
        if coordinator == "auto":
            jax.distributed.initialize(None, processes, process, _gpus_under_slurm())
        else:
            jax.distributed.initialize(
                coordinator,
                processes,
                process,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,
            )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot join the other hosts at {coordinator}: {error}") from error
    # CPUs connect at their first exchange, and wait only briefly for each other then.
    anywhere(False)


def _gpus_under_slurm() -> list[int] | None:
    """All that this task sees, if they are its own. None leaves JAX to pick one by its number."""
    visible, tasks = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("SLURM_NTASKS")
    if not (visible and tasks) or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    count = len(visible.split(","))
    is_alone = tasks == os.environ.get("SLURM_STEP_NUM_NODES")
    return list(range(count)) if is_alone or count == 1 else None


def is_leader() -> bool:
    return jax.process_index() == 0


def by_leader[**P, T](action: Callable[P, T]) -> Callable[P, T]:
    """Only process 0 acts. The others wait, and get its result, as JSON gives it, or its error."""

    @functools.wraps(action)
    def acting(*arguments: P.args, **options: P.kwargs) -> T:
        if jax.process_count() == 1:
            return action(*arguments, **options)
        if not is_leader():
            outcome = _from_leader({})
            if "error" in outcome:
                raise InputError(f"Process 0 stopped: {outcome['error']}")
            return outcome["result"]
        try:
            result = action(*arguments, **options)
        except Exception as error:
            _from_leader({"error": str(error)})
            raise
        return _from_leader({"result": result})["result"]

    return acting


def anywhere(flags: np.ndarray | bool) -> np.ndarray:
    """Whether each flag is set in any process."""
    return np.asarray(_gathered(np.asarray(flags)).any(axis=0))


def own_share(rows: np.ndarray) -> np.ndarray:
    """This process's part of `rows`. Some are repeated, so that all parts are equally long."""
    count = jax.process_count()
    return np.resize(rows, (count, -(-len(rows) // count)))[jax.process_index()]


def joined_shares(values: np.ndarray, rows: int) -> np.ndarray:
    """What the processes made of `own_share`, for all the rows."""
    return _gathered(values).reshape(-1, *values.shape[1:])[:rows]


def _gathered(values: np.ndarray) -> np.ndarray:
    """(processes, *values.shape). It travels as bytes, so that any dtype arrives unchanged."""
    if jax.process_count() == 1:
        return values[None]
    everyone = multihost_utils.process_allgather(np.frombuffer(values.tobytes(), np.uint8))
    return np.frombuffer(everyone.tobytes(), values.dtype).reshape(-1, *values.shape)


def _from_leader(message: dict) -> dict:
    text = json.dumps(message).encode()
    length = _gathered(np.array(len(text)))[0]
    return json.loads(_gathered(np.array(text, f"S{length}"))[0])
