"""Whether this machine's accelerator gives the CPU's answers, and how fast."""

import json
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mammojax.errors import InputError, TrainingError, first_line, listing
from mammojax.files import write_json
from mammojax.files.destination import Destination
from mammojax.platforms import host_device, is_portable, portable
from mammojax.training.workloads import WORKLOADS, Workload

_FORMAT = "mammojax check-device 1"
_PACKAGES = ("mammojax", "jax", "jaxlib", "flax", "optax", "numpy", "libtpu")
_TIMING_SECONDS, _FEWEST_CALLS = 0.3, 3
# An array that should be all zeros is judged against this share of its largest companion.
_SMALLEST_SCALE = 1e-2


def check_device(out: Path, only: Sequence[str] | None = None) -> dict[str, Any]:
    """Run the checks on the first device, and write their report. It raises if one fails.

    The reference is the CPU with all tuned code off. The report holds versions, the kind of
    device, errors and times: no path, name or setting of the user's.
    """
    if unknown := [name for name in only or () if name not in WORKLOADS]:
        raise InputError(f"No check is named {listing(unknown)}. Choose from {listing(WORKLOADS)}.")
    destination, device = Destination(out, [], _is_report), jax.local_devices()[0]
    if host_device().platform != "cpu":
        raise InputError("JAX_PLATFORMS hides the CPU, which is the reference. Add cpu to it.")
    print(f"Checking {device.device_kind} against the CPU's portable code.", flush=True)
    if device.platform == "cpu":
        print("JAX sees no accelerator, so this checks the code that is tuned for CPUs.")

    with portable(), jax.default_device(host_device()):
        references = {name: _reference(WORKLOADS[name]()) for name in only or WORKLOADS}
    checks = {name: _checked(name, *reference, device) for name, reference in references.items()}
    failed = [name for name, check in checks.items() if not check["passed"]]
    report = {"format": _FORMAT, "passed": not failed, **_system(device), "checks": checks}
    with destination.writing() as path:
        write_json(path, report)
    print(f"Wrote {out}. It holds nothing private, so you can attach it to an issue.")
    if failed:
        raise TrainingError(f"These checks failed on {device.device_kind}: {listing(failed)}.")
    return report


def _reference(work: Workload) -> tuple[Workload, dict[str, Any]]:
    return work, jax.device_get(work.compared(jax.jit(work.function)(*work.arguments)))


def _checked(name: str, work: Workload, expected: dict[str, Any], device: Any) -> dict[str, Any]:
    try:
        check = _measured(work, expected, device)
    except Exception as error:  # Whatever a driver raises, the other checks are still of use.
        # The message may hold paths, so it stays out of the file.
        check, detail = {"passed": False, "raised": type(error).__name__}, first_line(error)
    else:
        errors = check["relative_errors"].values()
        worst = "not finite" if None in errors else f"{max(errors):.1e}"
        detail = f"error {worst} (limit {work.tolerance:.0e}) {check['milliseconds']:9.2f} ms"
    print(f"  {name:14} {'ok' if check['passed'] else 'FAILED':7}{detail}", flush=True)
    return {"description": work.description, **check}


def _measured(work: Workload, expected: dict[str, Any], device: Any) -> dict[str, Any]:
    arguments, function = jax.device_put(work.arguments, device), jax.jit(work.function)

    def errors() -> dict[str, float | None]:
        found = work.compared(function(*arguments))
        return {part: _relative_error(found[part], expected[part]) for part in expected}

    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    check: dict[str, Any] = {
        "first_call_seconds": round(time.perf_counter() - start, 2),
        "milliseconds": round(1000 * _median_seconds(lambda: function(*arguments)), 4),
        "tolerance": work.tolerance,
        "relative_errors": errors(),
    }
    if work.rounds and device.platform != "cpu":
        # Rounded products would hide a fault, so the verdict comes from a pass without them.
        check["relative_errors_as_timed"] = check["relative_errors"]
        with jax.default_matmul_precision("highest"):
            check["relative_errors"] = errors()
    passed = all(e is not None and e <= work.tolerance for e in check["relative_errors"].values())
    return {"passed": passed, **check}


def _relative_error(found: Any, expected: Any) -> float | None:
    """The largest among the arrays, each by its norm. None if something is not finite."""
    ours, theirs = ([np.asarray(a, float) for a in jax.tree.leaves(t)] for t in (found, expected))
    scales = np.array([np.linalg.norm(array) for array in theirs])
    gaps = np.array([np.linalg.norm(a - b) for a, b in zip(ours, theirs, strict=True)])
    worst = np.max(gaps / np.maximum(scales, _SMALLEST_SCALE * scales.max()))
    return float(f"{worst:.2e}") if np.isfinite(worst) else None


def _median_seconds(call: Callable[[], Any]) -> float:
    seconds: list[float] = []
    while len(seconds) < _FEWEST_CALLS or sum(seconds) < _TIMING_SECONDS:
        start = time.perf_counter()
        jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _system(device: Any) -> dict[str, Any]:
    versions = {
        name: own.version for name in _PACKAGES for own in metadata.distributions(name=name)
    }
    return {
        "device": {"platform": device.platform, "kind": device.device_kind},
        "devices": jax.local_device_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), **versions},
        "portable": is_portable(),
        "matmul_precision": jax.config.values["jax_default_matmul_precision"],
    }


def _is_report(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["format"] == _FORMAT)
    except (LookupError, TypeError, ValueError):
        return False
