"""Training a KAN for regression: coarse to fine grids, under a decreasing smoothness penalty.

A validation set picks the stage. The targets are standardised, and the inputs may have any scale,
since the knots follow them.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from mammojax.estimators.kan.solvers import Problem, by_gauss_newton, by_lbfgs, gauss_newton_work
from mammojax.layers import Curves, adapt_grid, importance, keep_edges
from mammojax.layers.kan import host

# The smoothness penalty. A strong one at first keeps a network out of poor minima.
_FIRST_STRENGTH, _STRENGTH_AFTER_A_CUT, _LAST_STRENGTH, _EASING = 0.1, 1e-3, 1e-16, 10
# A stage must lower the held-out error by this share to be kept.
_WORTHWHILE = 0.01
# Beyond the samples, each end of a curve continues its polynomial for this share of their range,
# and then as a straight line.
_MARGIN = 0.05
# Gauss-Newton is chosen while a step takes fewer multiplications than this.
_GAUSS_NEWTON_WORK = 5e9
# Below this, the threads of NumPy's BLAS and of SciPy's mostly wait for each other.
_ONE_THREAD_WORK = 1e9
_GAUSS_NEWTON_STEPS, _LBFGS_STEPS = 30, 500


class Stage(NamedTuple):
    network: list[Curves]
    strength: float
    error: float
    """Mean squared, on the held-out samples."""


@dataclass
class Refinement:
    """The samples of one fit, and the stages that it has been through.

    Attributes:
        x: (samples, in).
        y: (samples, out).
        held_out: a boolean for each sample. With none, the training error takes their place.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    held_out: np.ndarray
    solver: str
    history: list[dict[str, float]]

    def fit(
        self, network: list[Curves], grid_sizes: Sequence[int], sparsity: float
    ) -> list[Curves]:
        """Train through the grids, then once more with the held-out samples too."""
        best = self._eased(self._stage(network, grid_sizes[0], _FIRST_STRENGTH), grid_sizes[0])
        if sparsity:
            best = self._pruned(best, sparsity)
        for size in grid_sizes[1:]:
            if _coefficients(best.network, size) > self.y.size:
                break
            finer = self._eased(self._stage(best.network, size, best.strength), size)
            best = finer if finer.error < (1 - _WORTHWHILE) * best.error else best
        return self._solved(best.network, self.weights, best.strength)

    def _eased(self, best: Stage, size: int) -> Stage:
        """Weaken the penalty until that has failed to help twice in a row."""
        now, misses = best, 0
        while misses < 2 and now.strength > _LAST_STRENGTH:
            now, misses = self._stage(now.network, size, now.strength / _EASING), misses + 1
            if now.error < (1 - _WORTHWHILE) * best.error:
                best, misses = now, 0
        return best

    def _pruned(self, best: Stage, sparsity: float) -> Stage:
        """Remove the weakest hidden nodes, then edges, while each cut costs under `sparsity`.

        A cut that costs more is tried at half the size, and last with the second weakest alone.
        """
        size = best.network[0].grid_size
        for ranked in (_nodes_by_importance, _edges_by_importance):
            cut = slice(0, max(1, len(ranked(best.network, self.x)) // 2))
            while len(parts := ranked(best.network, self.x)) > 1:
                keep = [np.ones(curves.scale_base.shape, bool) for curves in best.network]
                for depth, edges in parts[cut]:
                    keep[depth][edges] = False
                smaller = keep_edges(best.network, self.x, keep)
                trial = self._eased(self._stage(smaller, size, _STRENGTH_AFTER_A_CUT), size)
                if trial.error < best.error + sparsity:
                    best, cut = trial, slice(0, max(1, min(cut.stop - cut.start, len(parts) // 4)))
                elif cut.start:
                    break
                else:
                    cut = slice(0, cut.stop // 2) if cut.stop > 1 else slice(1, 2)
        return best

    def _stage(self, network: list[Curves], size: int, strength: float) -> Stage:
        network = _regridded(network, self.x, size, is_first=not self.history)
        network = self._solved(network, self.weights * ~self.held_out, strength)
        errors = np.square(host.activations(network, self.x)[1][-1] - self.y).mean(axis=1)
        judged = self.held_out if self.held_out.any() else slice(None)
        error = float(np.average(errors[judged], weights=self.weights[judged]))
        self.history.append(
            {"grid_size": size, "edges": _edges(network), "penalty": strength, "error": error}
        )
        return Stage(network, strength, error)

    def _solved(self, network: list[Curves], weights: np.ndarray, strength: float) -> list[Curves]:
        strengths = [strength * np.asarray(curves.mask) for curves in network]
        roughness = [_roughness(curves) for curves in network]
        problem = Problem(self.x, self.y, weights / weights.sum(), roughness, strengths)
        count = _coefficients(network, network[0].grid_size)
        work = gauss_newton_work(count, self.y.size)
        if self.solver == "gauss-newton" or (self.solver == "auto" and work < _GAUSS_NEWTON_WORK):
            with _blas().limit(limits=1 if work < _ONE_THREAD_WORK else None):
                return by_gauss_newton(network, problem, _GAUSS_NEWTON_STEPS)
        return by_lbfgs(network, problem, _LBFGS_STEPS)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def straight_network(
    x: np.ndarray, widths: Sequence[int], order: int, rng: np.random.RandomState
) -> list[Curves]:
    """Random straight lines of the standardised `x`, with no edges from its constant columns."""
    network: list[Curves] = []
    varies = np.ptp(x, axis=0) > 0
    for shape in itertools.pairwise([x.shape[1], *widths]):
        # On equal intervals, equally spaced coefficients make a straight line.
        line = (2 * np.arange(order + 1) - order)[:, None]
        coef = rng.normal(size=shape)[:, None] * line / np.sqrt(shape[0])
        mask = np.ones(shape) * (1 if network else varies[:, None])
        curves = Curves(
            coef, np.ones(shape), np.zeros(shape), mask=mask, spline_order=order, outside="linear"
        )
        network.append(host.on_host(curves))
    return network


def _nodes_by_importance(network: list[Curves], x: np.ndarray) -> list[tuple[int, tuple]]:
    """For each hidden node, the weakest first: a layer, and the index of its edges in that."""
    shares = importance(network, x).nodes[1:-1]
    nodes = [(d, n) for d, layer in enumerate(shares) if len(layer) > 1 for n in range(len(layer))]
    return [(d, np.s_[:, n]) for d, n in sorted(nodes, key=lambda at: shares[at[0]][at[1]])]


def _edges_by_importance(network: list[Curves], x: np.ndarray) -> list[tuple[int, tuple]]:
    """The same for each edge that is left."""
    shares = importance(network, x).edges
    masks = (np.asarray(curves.mask) for curves in network)
    edges = [(d, tuple(edge)) for d, mask in enumerate(masks) for edge in np.argwhere(mask)]
    return sorted(edges, key=lambda at: shares[at[0]][at[1]])


def rescaled(curves: Curves, inputs: tuple = (1.0, 0.0), outputs: tuple = (1.0, 0.0)) -> Curves:
    """The same splines where inputs and outputs are each multiplied and then shifted."""
    scale, shift = (np.reshape(part, (-1, 1)) for part in inputs)
    return curves.replace(
        knots=curves.knots * scale + shift,
        coef=curves.coef * outputs[0],
        bias=curves.bias * outputs[0] + outputs[1],
    )


def _regridded(network: list[Curves], x: np.ndarray, size: int, is_first: bool) -> list[Curves]:
    """With standardised hidden nodes, so that no layer can dodge its penalty, and new knots."""
    layers, values = host.activations(network, x)
    for depth, hidden in enumerate(values[1:-1], 1):
        scale = 1 / np.maximum(hidden.std(axis=0), 1e-3)
        change = (scale, -hidden.mean(axis=0) * scale)
        layers[depth - 1] = rescaled(layers[depth - 1], outputs=change)
        layers[depth] = rescaled(layers[depth], inputs=change)
        values[depth] = hidden * scale + change[1]
    # The first layer's inputs never move, so its knots would come out the same again.
    kept = int(not is_first and layers[0].grid_size == size)
    return layers[:kept] + [
        adapt_grid(curves, inputs, size, uniformity=0.5, margin=_MARGIN)
        for curves, inputs in zip(layers[kept:], values[kept:], strict=False)
    ]


def _roughness(curves: Curves) -> np.ndarray:
    """The quadratic form of a curve's mean squared slope and curvature, on a grid of length 1."""
    order, size, knots = curves.spline_order, curves.grid_size, np.asarray(curves.knots)
    spans = knots[:, order + 1 : -1] - knots[:, 1 : -order - 1]
    steps = np.diff(np.eye(size + order), axis=0)
    bends = np.diff(steps * (spans.mean(axis=1, keepdims=True) / spans)[..., None], axis=1)
    return size * steps.T @ steps / 12 + size**3 * bends.mT @ bends / 200


def _edges(network: list[Curves]) -> int:
    return sum(int(np.asarray(curves.mask).sum()) for curves in network)


def _coefficients(network: list[Curves], size: int) -> int:
    return _edges(network) * (size + network[0].spline_order)
