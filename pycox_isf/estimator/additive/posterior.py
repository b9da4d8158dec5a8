"""Laplace's Gaussian around a mode, with algebra that is linear in the number of levels."""

import numpy as np
import torch
from scipy import sparse
from scipy.linalg import lapack
from torch import Tensor

from .curvature import Information

ROUND_OFF = 1e-5  # Of the information, which is summed in float32.
MAX_CG_STEPS = 100
CG_TOLERANCE = 1e-3


class Posterior:
    """One cause's precision, with the levels eliminated from the dense terms (Schur).

    Arguments:
        information: the likelihood's.
        prior: each coefficient's precision.
    """

    def __init__(self, information: Information, prior: Tensor) -> None:
        dense = information.dense
        across = information.across
        self.size = len(dense)
        precision = dense + (prior[: self.size] + ROUND_OFF * dense.diagonal().abs()).diag()
        self.carried = across  # How far the levels give way when a dense coefficient moves.
        self.among = information.levels
        if len(across):
            self.among = self.among + sparse.diags_array(prior[self.size :].numpy())
            self.carried = _solve_sparse(self.among, across)
            # In this form, an inexact solution still leaves the matrix positive.
            unmet = across - torch.from_numpy(self.among @ self.carried.numpy())
            precision = precision - across.T @ self.carried - self.carried.T @ unmet
        self.root = _root_of_inverse(precision, float(prior[: self.size].min()))

    def solve(self, slope: Tensor) -> Tensor:
        """The covariance times `slope`: a Newton step."""
        of_dense, of_levels = slope.tensor_split([self.size])
        dense = self.root @ (self.root.T @ (of_dense - self.carried.T @ of_levels))
        levels = _solve_sparse(self.among, of_levels[:, None])[:, 0] - self.carried @ dense
        return torch.cat([dense, levels])

    def covariances(self, chosen: Tensor) -> Tensor:
        """Of some dense coefficients with all, [chosen, coefficients]."""
        dense = self.root[chosen] @ self.root.T
        return torch.cat([dense, -dense @ self.carried.T], 1)

    def variances(self) -> Tensor:
        """Exact but among the levels of different columns, which count as independent."""
        return torch.cat([self.root.square().sum(1), self._own_variances + self._carried_variances])

    def deviations(self, count: int, generator: torch.Generator) -> Tensor:
        """Draws less the mode, [count, coefficients]."""
        shape = self.size + len(self.carried), count
        noise = torch.randn(shape, dtype=torch.float64, generator=generator)
        dense = self.root @ noise[: self.size]
        levels = noise[self.size :] * self._own_variances.sqrt()[:, None] - self.carried @ dense
        return torch.cat([dense, levels]).T

    @property
    def _own_variances(self) -> Tensor:
        return 1 / torch.from_numpy(self.among.diagonal())

    @property
    def _carried_variances(self) -> Tensor:
        return (self.carried @ self.root).square().sum(1)


def _root_of_inverse(precision: Tensor, least: float) -> Tensor:
    """`R` with `RR'` the inverse. Far from the mode, intervals may bend the likelihood upwards."""
    factor, failed = lapack.dpotrf(precision.numpy().T)
    if not failed:  # torch has no inverse of a triangle, and takes three times as long.
        return torch.from_numpy(lapack.dtrtri(factor, overwrite_c=True)[0])
    values, axes = torch.linalg.eigh(precision)
    return axes / values.abs().clamp(min=least).sqrt()


def _solve_sparse(matrix: sparse.csr_array, targets: Tensor) -> Tensor:
    """Conjugate gradients on all columns at once; for one column of levels, a single step."""
    residual = targets.numpy().copy()
    solution = np.zeros_like(residual)
    if not len(residual):
        return targets
    diagonal = matrix.diagonal()[:, None]
    direction = residual / diagonal
    size = first = (residual * direction).sum(0)
    for _ in range(MAX_CG_STEPS):
        if (size <= CG_TOLERANCE**2 * first).all():
            break
        bent = matrix @ direction
        step = size / (direction * bent).sum(0).clip(np.finfo(float).tiny)
        solution += step * direction
        residual -= step * bent
        previous = size.clip(np.finfo(float).tiny)
        size = (residual**2 / diagonal).sum(0)
        direction = residual / diagonal + size / previous * direction
    return torch.from_numpy(solution)
