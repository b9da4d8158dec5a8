"""The hazard of a target's rows with no regard to covariates: where a net starts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .loss import inverse_softplus

PRIOR_EVENTS = 3  # Each cell's rate is drawn toward the overall one by this many events.


def marginal_rate(
    causes: int, bounds: Tensor, events: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Each cause's events per cell at risk; the half event keeps it positive."""
    weights = torch.ones_like(events) if weights is None else weights
    exposure = (bounds[:, 1:].mean(1) - bounds[:, 0]) @ weights
    happened = torch.stack([events == cause + 1 for cause in range(causes)])
    return (happened.to(weights) @ weights + 0.5) / (exposure + 0.5)


def marginal_baseline(target: tuple[Any, ...], cuts: Any, causes: int = 1) -> Tensor:
    """A `baseline` for `ISFNet`: how the hazard at each node departs from the overall rate."""
    bounds, events, *rest = (np.asarray(part, np.float64) for part in target)
    weights, cells = rest[0] if rest else np.ones(len(events)), len(cuts) - 1
    overall = marginal_rate(causes, *map(torch.tensor, (bounds, events, weights))).numpy()[:, None]
    exposure, count = np.zeros(cells), np.zeros((causes + 1, cells))
    for share in np.arange(1, 16, 2) / 16:  # An interval's event is spread over it.
        at = bounds[:, 1] + share * (bounds[:, 2] - bounds[:, 1])
        exposure += (_covered(at, weights, cells) - _covered(bounds[:, 0], weights, cells)) / 8
        cell = (np.ceil(at) - 1).clip(0).astype(int)
        np.add.at(count, (events.astype(int), cell), weights / 8)
    rates = (count[1:] + PRIOR_EVENTS) / (exposure + PRIOR_EVENTS / overall)
    # Harmonic means at the cuts leave a positive middle node that keeps each cell's integral.
    padded = np.c_[rates[:, 0], rates, rates[:, -1]]
    nodes = np.empty((causes, 2 * cells + 1))
    nodes[:, ::2] = 2 / (1 / padded[:, :-1] + 1 / padded[:, 1:])
    nodes[:, 1::2] = (6 * rates - nodes[:, :-1:2] - nodes[:, 2::2]) / 4
    return (inverse_softplus(torch.tensor(nodes)) - inverse_softplus(torch.tensor(overall))).float()


def _covered(positions: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """The weighted time that spans from 0 to `positions` spend in each cell."""
    whole = positions.astype(int)
    passed = np.bincount(whole, weights, cells + 1)[::-1].cumsum()[::-1]
    return passed[1:] + np.bincount(whole, weights * (positions - whole), cells + 1)[:-1]
