"""Two ways to fit a KAN's coefficients by penalised least squares.

The networks here are on the host, and are splines alone: their scales are 1 and 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from mammojax.layers import Curves, kan_forward
from mammojax.layers.kan import host
from mammojax.training.compilation import enable_x64
from mammojax.training.lbfgs import lbfgs

_ROWS_AT_ONCE = 2048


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


def edge_roughness(coef: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """c' roughness c for each edge: (in, out). It takes NumPy's arrays or JAX's."""
    return (coef * (roughness @ coef)).sum(axis=1)


def by_lbfgs(network: list[Curves], problem: Problem, steps: int) -> list[Curves]:
    """L-BFGS on the device, in float64. A step costs as much as a gradient."""
    with enable_x64():
        coefs = [curves.coef for curves in network]
        best = lbfgs(_loss_on_device, coefs, network, problem, steps=steps, tolerance=1e-3)
    return _with_coefs(network, jax.tree.map(np.array, best.params))


def by_gauss_newton(network: list[Curves], problem: Problem, steps: int) -> list[Curves]:
    """Levenberg and Marquardt's method on the host.

    It takes tens of steps where L-BFGS takes thousands, and compiles nothing, but a step costs
    samples x coefficients^2.
    """
    live = [np.nonzero(np.asarray(curves.mask)) for curves in network]
    blocks = np.concatenate(
        [
            strengths[i, o, None, None] * roughness[i]
            for (i, o), roughness, strengths in zip(live, *problem[3:], strict=True)
        ]
    )
    if not blocks.size:
        return network
    splits = np.cumsum([len(i) for i, _ in live])[:-1]
    places = np.arange(blocks[..., 0].size).reshape(blocks.shape[:2])

    def evaluated(edges: np.ndarray) -> tuple[float, list[Curves], list[np.ndarray]]:
        coefs = [np.array(curves.coef) for curves in network]
        for coef, (i, o), own in zip(coefs, live, np.split(edges, splits), strict=True):
            coef[i, :, o] = own
        layers, values = host.activations(_with_coefs(network, coefs), problem.x)
        return float(_loss(coefs, values[-1], problem)), layers, values

    edges = np.concatenate([c.coef[i, :, o] for c, (i, o) in zip(network, live, strict=True)])
    loss, network, values = evaluated(edges)
    damping = 1e-3 * loss
    for _ in range(steps):
        curvature, slope = _normal_equations(network, values, problem, live)
        curvature[places[:, :, None], places[:, None]] += blocks
        slope += (blocks @ edges[..., None]).ravel()
        diagonal = np.diag(curvature).copy()
        for _ in range(20):
            np.fill_diagonal(curvature, diagonal + damping + 1e-14 * diagonal.max())
            try:
                move = cho_solve(cho_factor(curvature, check_finite=False), slope)
            except LinAlgError:
                move = np.zeros_like(slope)
            trial = evaluated(edges - move.reshape(edges.shape))
            if trial[0] < loss:
                break
            damping *= 5
        else:
            break
        gain, edges = 1 - trial[0] / loss, edges - move.reshape(edges.shape)
        (loss, network, values), damping = trial, damping / 4
        if gain < 1e-3:
            break
    return network


def _normal_equations(
    network: list[Curves], values: list[np.ndarray], problem: Problem, live: list[tuple]
) -> tuple[np.ndarray, np.ndarray]:
    """J'J and J'r, where r are the weighted residuals and J their slopes in the live edges."""
    count = sum(len(i) for i, _ in live) * network[0].coef.shape[1]
    curvature, slope = np.zeros((count, count)), np.zeros(count)
    used = np.flatnonzero(problem.weights)
    for rows in np.split(used, range(_ROWS_AT_ONCE, len(used), _ROWS_AT_ONCE)):
        roots = np.sqrt(problem.weights[rows, None])
        # The slope of each residual in the present layer's outputs: (rows, residuals, out).
        slopes = roots[..., None] * np.eye(problem.y.shape[1])
        columns = []
        for depth in reversed(range(len(network))):
            curves, (sources, targets), inputs = network[depth], live[depth], values[depth][rows].T
            design = np.stack([host.design(curves, *own) for own in enumerate(inputs)], axis=1)
            columns.append(slopes[:, :, targets, None] * design[:, None, sources])
            if depth:
                edges = [host.edges(curves, *own, slope=True) for own in enumerate(inputs)]
                slopes = slopes @ np.stack(edges, axis=2)
        jacobian = np.concatenate(columns[::-1], axis=2).reshape(-1, count)
        curvature += jacobian.T @ jacobian
        slope += jacobian.T @ (roots * (values[-1] - problem.y)[rows]).ravel()
    return curvature, slope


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
