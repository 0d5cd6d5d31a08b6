"""Two ways to fit a KAN's coefficients by penalised least squares.

The networks here are on the host, and are splines alone: their scales are 1 and 0.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import LinAlgError

from mammojax.estimators.kan.steps import Linearised, Penalty, Step, in_coefficients, in_samples
from mammojax.layers import Curves, kan_forward
from mammojax.layers.kan import host
from mammojax.platforms import enable_x64, float64_on_host
from mammojax.training.lbfgs import lbfgs

# (samples, in) and whether to give slopes -> (samples, in, splines).
Basis = Callable[[np.ndarray, bool], np.ndarray]

_ROWS_AT_ONCE = 2048
# Keeps a step finite where the loss is zero.
_LEAST_DAMPING = 1e-30


class Problem(NamedTuple):
    """Minimise the weighted squared error, plus strength c' roughness c for each edge's c.

    Attributes:
        x: (samples, in).
        y: (samples, out).
        weights: (samples,), summing to 1.
        roughness: (in, splines, splines) for each layer.
        strengths: (in, out) for each layer.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    roughness: list[np.ndarray]
    strengths: list[np.ndarray]


class _Pass(NamedTuple):
    """Through one layer: outputs = design . kernel + bias."""

    design: np.ndarray
    kernel: np.ndarray
    outputs: np.ndarray


def edge_roughness(coef: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """c' roughness c for each edge: (in, out). It takes NumPy's arrays or JAX's."""
    return (coef * (roughness @ coef)).sum(axis=1)


def by_lbfgs(network: list[Curves], problem: Problem, steps: int) -> list[Curves]:
    """L-BFGS in float64, on the device unless that is a TPU. A step costs as much as a gradient."""
    with float64_on_host() if jax.default_backend() == "tpu" else enable_x64():
        coefs = [curves.coef for curves in network]
        best = lbfgs(_loss_on_device, coefs, network, problem, steps=steps, tolerance=1e-3)
    return _with_coefs(network, jax.tree.map(np.array, best.params))


def by_gauss_newton(network: list[Curves], problem: Problem, steps: int) -> list[Curves]:
    """Levenberg and Marquardt's method on the host.

    It takes tens of steps where L-BFGS takes thousands, and compiles nothing, but a step is costly:
    see `gauss_newton_work`.
    """
    penalties = list(map(Penalty, problem.roughness, problem.strengths))
    count = sum(np.count_nonzero(p.strengths) * p.roughness.shape[1] for p in penalties)
    if not count:
        return network
    used = np.flatnonzero(problem.weights)
    problem = problem._replace(x=problem.x[used], y=problem.y[used], weights=problem.weights[used])
    chunks = [slice(i, i + _ROWS_AT_ONCE) for i in range(0, len(used), _ROWS_AT_ONCE)]
    bases = list(map(_basis, network))
    # The first layer's inputs never change, so nor do its splines' values.
    first = bases[0](problem.x, False)

    def evaluated(coefs: list[np.ndarray]) -> tuple[float, list[_Pass]]:
        passes: list[_Pass] = []
        for curves, basis, coef in zip(network, bases, coefs, strict=True):
            design = basis(passes[-1].outputs, False) if passes else first
            kernel = coef * np.asarray(curves.mask)[:, None]
            passes.append(_Pass(design, kernel, np.tensordot(design, kernel) + curves.bias))
        return float(_loss(coefs, passes[-1].outputs, problem)), passes

    coefs = [np.asarray(curves.coef) for curves in network]
    loss, passes = evaluated(coefs)
    damping, size = 1e-3 * loss, problem.y.size
    room = np.zeros((3, size, size)) if size < count else None
    for _ in range(steps):
        at = (passes, bases, problem)
        if room is not None:
            step = in_samples(_linearised(*at, slice(None)), coefs, penalties, room)
        else:
            step = in_coefficients((_linearised(*at, rows) for rows in chunks), coefs, penalties)
        for moves, next_damping in _trials(step, damping):
            moved = list(map(np.subtract, coefs, moves))
            if (trial := evaluated(moved))[0] < loss:
                damping = next_damping
                break
        else:
            break
        gain, coefs = 1 - trial[0] / loss, moved
        loss, passes = trial
        if gain < 1e-3:
            break
    return _with_coefs(network, coefs)


def _trials(step: Step, damping: float) -> Iterator[tuple[list[np.ndarray], float]]:
    """Ever shorter steps, each with the damping to go on with if it lowers the loss."""
    for _ in range(20):
        with contextlib.suppress(LinAlgError):
            moves = step(damping + _LEAST_DAMPING)
            yield moves, damping / 4
            # Far cheaper than solving again.
            yield [move / 2 for move in moves], damping * 2
        damping *= 5


def gauss_newton_work(coefficients: int, residuals: int) -> float:
    """The multiplications in one step, at most."""
    size, other = sorted((coefficients, residuals))
    return size**2 * (other + size / 3)


def _basis(curves: Curves) -> Basis:
    each = np.eye(curves.coef.shape[1])
    splines = [host.spline_function(curves, i, each) for i in range(curves.in_features)]
    return lambda inputs, slope: np.stack(
        [spline(own, slope) for spline, own in zip(splines, inputs.T, strict=True)], axis=1
    )


def _linearised(
    passes: list[_Pass], bases: list[Basis], problem: Problem, rows: slice
) -> Linearised:
    """At some samples."""
    roots, targets = np.sqrt(problem.weights[rows, None]), problem.y.shape[1]
    # The slope of each residual in a layer's outputs: (rows, targets, out).
    slopes = [roots[..., None] * np.eye(targets)]
    for depth in range(len(passes) - 1, 0, -1):
        rises = bases[depth](passes[depth - 1].outputs[rows], True)
        edges = rises.swapaxes(0, 1) @ passes[depth].kernel
        slopes.append(slopes[-1] @ edges.transpose(1, 2, 0))
    designs = [own.design[rows] for own in passes]
    return Linearised(
        (roots * (passes[-1].outputs[rows] - problem.y[rows])).ravel(),
        [own.repeat(targets, axis=0) if targets > 1 else own for own in designs],
        [own.reshape(-1, own.shape[2]) for own in slopes[::-1]],
    )


def _loss(coefs: list[np.ndarray], outputs: np.ndarray, problem: Problem) -> np.ndarray:
    penalties = (
        (strengths * edge_roughness(coef, roughness)).sum()
        for coef, roughness, strengths in zip(coefs, *problem[3:], strict=True)
    )
    return sum(penalties, problem.weights @ ((outputs - problem.y) ** 2).sum(axis=1))


def _loss_on_device(coefs: list, network: list[Curves], problem: Problem) -> jax.Array:
    return jnp.asarray(_loss(coefs, kan_forward(_with_coefs(network, coefs), problem.x), problem))


def _with_coefs(network: list[Curves], coefs: list[np.ndarray]) -> list[Curves]:
    return [curves.replace(coef=coef) for curves, coef in zip(network, coefs, strict=True)]
