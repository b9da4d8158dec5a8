"""Fixed maps through which a member sees the columns."""

import numpy as np
import torch

from ..hazard.target import Target
from ..net.encoders import Projection

FEWEST_KEPT = 3
MOST_KEPT = 64


def whitening(x: np.ndarray) -> Projection:
    """Decorrelate the columns, since a signal may lie in a small difference between them."""
    rows, columns = x.shape
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T, bias=True)))
    floor = 0.01 + 3 * columns / rows  # Few rows cannot tell a faint direction from noise.
    matrix = axes / np.sqrt(variances + floor) @ axes.T
    return Projection(torch.tensor(matrix), torch.tensor(x.mean(0) @ matrix))


def selection(kept: np.ndarray, columns: int) -> Projection:
    matrix = torch.zeros(columns, len(kept))
    matrix[kept, range(len(kept))] = 1
    return Projection(matrix, torch.zeros(len(kept)))


def strongest_columns(x: np.ndarray, target: Target) -> np.ndarray:
    """The columns whose score test against a constant hazard stands out from noise."""
    happened = (target.row_weights * (target.events > 0)).numpy()
    exposure = (target.row_weights * target.exposure).numpy()
    residuals = happened - exposure * happened.sum() / max(exposure.sum(), 1e-9)
    terms = (x - x.mean(0)) * residuals[:, None]
    z = np.abs(terms.sum(0)) / (np.linalg.norm(terms, axis=0) + 1e-9)
    loudest_noise = np.sqrt(2 * np.log(len(z))) - 0.5
    count = np.clip((z > loudest_noise).sum(), FEWEST_KEPT, MOST_KEPT)
    return np.sort(np.argsort(-z)[:count])
