"""The linear algebra of a damped Gauss-Newton step, in the coefficients or in the samples.

With r the weighted residuals, J their slopes in the coefficients c, and P the penalty's matrix, the
step solves (J'J + P + damping I) step = J'r + P c. Both ways give it, at the cost of a system as
large as c or as r. Coefficients and steps are (in, splines, out) for each layer.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsyrk

Step = Callable[[float], list[np.ndarray]]


class Penalty(NamedTuple):
    """Of one layer: strengths[i, o] c' roughness[i] c on each edge; 0 if it is pruned."""

    roughness: np.ndarray
    strengths: np.ndarray


class Linearised(NamedTuple):
    """Some residuals, and the factors of their slopes: slopes[r, o] design[r, i, j] in c[i, j, o].

    Attributes:
        residuals: (residuals,).
        designs: (residuals, in, splines) for each layer.
        slopes: (residuals, out) for each layer.
    """

    residuals: np.ndarray
    designs: list[np.ndarray]
    slopes: list[np.ndarray]


def in_coefficients(
    parts: Iterable[Linearised], coefs: Sequence[np.ndarray], penalties: Sequence[Penalty]
) -> Step:
    """The step for each damping, from the normal equations."""
    live = [np.nonzero(penalty.strengths) for penalty in penalties]
    blocks = np.concatenate(
        [
            p.strengths[i, o, None, None] * p.roughness[i]
            for p, (i, o) in zip(penalties, live, strict=True)
        ]
    )
    edges = np.concatenate([coef[i, :, o] for coef, (i, o) in zip(coefs, live, strict=True)])
    places = np.arange(edges.size).reshape(edges.shape)
    curvature, slope = np.zeros((edges.size, edges.size)), (blocks @ edges[..., None]).ravel()
    curvature[places[:, :, None], places[:, None]] = blocks
    for part in parts:
        factors = zip(part.slopes, part.designs, live, strict=True)
        columns = [slopes[:, o, None] * design[:, i] for slopes, design, (i, o) in factors]
        jacobian = np.concatenate(columns, axis=1).reshape(-1, edges.size)
        curvature += jacobian.T @ jacobian
        slope += jacobian.T @ part.residuals
    diagonal = np.diag(curvature).copy()

    def step(damping: float) -> list[np.ndarray]:
        np.fill_diagonal(curvature, diagonal + damping + 1e-14 * diagonal.max())
        move = cho_solve(cho_factor(curvature, check_finite=False), slope).reshape(edges.shape)
        moves = [np.zeros_like(coef) for coef in coefs]
        parts = np.split(move, np.cumsum([len(i) for i, _ in live])[:-1])
        for whole, (i, o), own in zip(moves, live, parts, strict=True):
            whole[i, :, o] = own
        return moves

    return step


def in_samples(part: Linearised, coefs: Sequence[np.ndarray], penalties: Sequence[Penalty]) -> Step:
    """The same by Woodbury's identity, for fewer residuals than coefficients.

    With A = P + damping I, the step is u + inv(A) J' inv(I + J inv(A) J') (r - J u), where
    u = inv(A) P c. J is never formed: for outputs that have the same penalties, J inv(A) J' is the
    elementwise product of two Gram matrices, one of the slopes and one of the design.
    """
    count = len(part.residuals)
    groups = []
    for depth, (roughness, strengths) in enumerate(penalties):
        values, vectors = np.linalg.eigh(roughness)
        # In the eigenvectors' terms, P is diagonal.
        design = (part.designs[depth].swapaxes(0, 1) @ vectors).swapaxes(0, 1).reshape(count, -1)
        distinct, group = np.unique(strengths, axis=1, return_inverse=True)
        for index, own in enumerate(distinct.T):
            outputs = np.flatnonzero(group.ravel() == index)
            stiffness = (own[:, None] * values.clip(min=0)).ravel()
            is_live = np.repeat(own > 0, values.shape[1])
            groups.append((depth, outputs, vectors, design, stiffness, is_live))

    def step(damping: float) -> list[np.ndarray]:
        kernel, rest, started = np.eye(count, order="F"), part.residuals.copy(), []
        for depth, outputs, vectors, design, stiffness, is_live in groups:
            slopes, inverse = part.slopes[depth][:, outputs], is_live / (stiffness + damping)
            scaled = design * np.sqrt(inverse)
            # Only the upper triangles are computed and read.
            if len(outputs) == 1:
                kernel = dsyrk(1.0, (scaled * slopes).T, 1.0, kernel, trans=1, overwrite_c=True)
            else:
                gram = dsyrk(1.0, scaled.T, trans=1)
                gram *= dsyrk(1.0, slopes)
                kernel += gram
            coef = (vectors.mT @ coefs[depth][..., outputs]).reshape(-1, len(outputs))
            start = (inverse * stiffness)[:, None] * coef
            rest -= (design @ start * slopes).sum(axis=1)
            started.append((slopes, inverse, start))
        factor = cho_factor(kernel, overwrite_a=True, check_finite=False)
        duals = cho_solve(factor, rest, check_finite=False)
        moves = [np.zeros_like(coef) for coef in coefs]
        for group, (slopes, inverse, start) in zip(groups, started, strict=True):
            depth, outputs, vectors, design, *_ = group
            move = start + inverse[:, None] * (design.T @ (duals[:, None] * slopes))
            moves[depth][..., outputs] = vectors @ move.reshape(len(vectors), -1, len(outputs))
        return moves

    return step
