"""The linear algebra of a damped Gauss-Newton step, in the coefficients or in the samples.

With r the weighted residuals, J their slopes in the coefficients c, and P the penalty's matrix, the
step solves (J'J + P + damping I) step = J'r + P c. Both ways give it, at the cost of a system as
large as c or as r. Coefficients and steps are (in, splines, out) for each layer.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dposv

Step = Callable[[float], list[np.ndarray]]


@dataclass(frozen=True)
class Penalty:
    """Of one layer: strengths[i, o] c' roughness[i] c on each edge; 0 if it is pruned."""

    roughness: np.ndarray
    strengths: np.ndarray

    @cached_property
    def eigen(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and vectors of each input's roughness."""
        values, vectors = np.linalg.eigh(self.roughness)
        return values, vectors

    @cached_property
    def alike(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Outputs that have the same strengths; their eigenvalues; and which are not pruned."""
        values = self.eigen[0].clip(min=0)
        distinct, group = np.unique(self.strengths, axis=1, return_inverse=True)
        return [
            (
                np.flatnonzero(group.ravel() == index),
                (own[:, None] * values).ravel(),
                np.repeat(own > 0, values.shape[1]),
            )
            for index, own in enumerate(distinct.T)
        ]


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


def in_samples(
    part: Linearised, coefs: Sequence[np.ndarray], penalties: Sequence[Penalty], room: np.ndarray
) -> Step:
    """The same by Woodbury's identity, for fewer residuals than coefficients.

    With A = P + damping I, the step is u + inv(A) J' inv(I + J inv(A) J') (r - J u), where
    u = inv(A) P c. J is never formed: for outputs that have the same penalties, J inv(A) J' is the
    elementwise product of two Gram matrices, one of the slopes and one of the design.

    Args:
        room: (3, residuals, residuals) to work in, since fresh memory for each step is slow.
    """
    kernel, of_design, of_slopes = room.mT  # In Fortran's order, which BLAS overwrites in place.
    groups = []
    for depth, penalty in enumerate(penalties):
        # In the eigenvectors' terms, P is diagonal.
        vectors, turned = penalty.eigen[1], np.empty(part.designs[depth].shape)
        np.matmul(part.designs[depth].swapaxes(0, 1), vectors, out=turned.swapaxes(0, 1))
        design = turned.reshape(len(kernel), -1)
        rotated = (vectors.mT @ coefs[depth]).reshape(design.shape[1], -1)
        for outputs, stiffness, is_live in penalty.alike:
            slopes = part.slopes[depth][:, outputs]
            groups.append((depth, outputs, design, slopes, rotated[:, outputs], stiffness, is_live))

    def gram(rows: np.ndarray, into: np.ndarray, kept: float = 0) -> np.ndarray:
        """Only the lower triangles are computed and read."""
        return dsyrk(1.0, rows.T, kept, into, trans=1, lower=True, overwrite_c=True)

    def step(damping: float) -> list[np.ndarray]:
        rest, started = part.residuals.copy(), []
        kernel[:] = 0
        np.fill_diagonal(kernel, 1)
        for _, _, design, slopes, coef, stiffness, is_live in groups:
            inverse = is_live / (stiffness + damping)
            scaled = design * np.sqrt(inverse)
            if slopes.shape[1] == 1:
                gram(scaled * slopes, kernel, kept=1)
            else:
                np.multiply(gram(scaled, of_design), gram(slopes, of_slopes), out=of_design)
                np.add(kernel, of_design, out=kernel)
            start = (inverse * stiffness)[:, None] * coef
            rest -= (design @ start * slopes).sum(axis=1)
            started.append((inverse, start))
        _, duals, failed = dposv(kernel, rest, lower=True, overwrite_a=True)
        if failed:
            raise LinAlgError("The damping is too weak.")
        moves = [np.zeros_like(coef) for coef in coefs]
        for (depth, outputs, design, slopes, *_), (inverse, start) in zip(
            groups, started, strict=True
        ):
            move = start + inverse[:, None] * (design.T @ (duals[:, None] * slopes))
            vectors = penalties[depth].eigen[1]
            moves[depth][..., outputs] = vectors @ move.reshape(len(vectors), -1, len(outputs))
        return moves

    return step
