"""Estimates with no regard to covariates: where a net starts, and Kaplan-Meier."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor

from .loss import inverse_softplus

BANDWIDTHS = 1, 2, 4, 8, 16, 64  # In cells.


def kaplan_meier(
    durations: np.ndarray, events: np.ndarray, times: np.ndarray, weights: Any = 1.0
) -> np.ndarray:
    """The Kaplan-Meier curve at `times`."""
    distinct, index = np.unique(durations, return_inverse=True)
    at_risk = np.bincount(index, weights * np.ones(len(index)))[::-1].cumsum()[::-1]
    curve = np.cumprod(np.r_[1, 1 - np.bincount(index, weights * events) / at_risk])
    return curve[np.searchsorted(distinct, times, "right")]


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
    rates = np.array([_smoothed(own, exposure, np.diff(cuts)) for own in count[1:]])
    # Harmonic means at the cuts leave a positive middle node that keeps each cell's integral.
    padded = np.c_[rates[:, 0], rates, rates[:, -1]]
    nodes = np.empty((causes, 2 * cells + 1))
    nodes[:, ::2] = 2 / (1 / padded[:, :-1] + 1 / padded[:, 1:])
    nodes[:, 1::2] = (6 * rates - nodes[:, :-1:2] - nodes[:, 2::2]) / 4
    return (inverse_softplus(torch.tensor(nodes)) - inverse_softplus(torch.tensor(overall))).float()


def _smoothed(count: np.ndarray, exposure: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Rates per cell, as smooth as the counts allow, but with any heaps that are not noise."""

    def trend(scale: Any, bandwidth: int, own_cell: bool) -> np.ndarray:
        offsets = np.arange(-3 * bandwidth, 3 * bandwidth + 1)
        kernel = np.exp(-((offsets / bandwidth) ** 2) / 2) * (own_cell | (offsets != 0))
        overall = (count.sum() + 0.5) / ((exposure * scale).sum() + 1e-9)
        events, time = (convolve1d(v, kernel, mode="constant") for v in (count, exposure * scale))
        return scale * (events + 0.5) / (time + 0.5 / overall)

    def held_out_fit(choice: tuple[Any, int]) -> float:
        rates = trend(*choice, own_cell=False)
        return float(count @ np.log(rates) - exposure @ rates)

    # The hazard may be smoother per unit of time or per cell.
    choices = [
        (scale, bandwidth) for scale in (widths / widths.mean(), 1) for bandwidth in BANDWIDTHS
    ]
    rates = trend(*max(choices, key=held_out_fit), own_cell=True)
    expected = rates * exposure
    excess = ((count - expected) ** 2 - 1.3 * expected).sum() / ((expected**2).sum() + 1e-9)
    excess = min(max(excess, 0), 1)  # The variance of a gamma prior on each cell's departure.
    return rates * (1 + excess * count) / (1 + excess * expected)


def _covered(positions: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """The weighted time that spans from 0 to `positions` spend in each cell."""
    whole = positions.astype(int)
    passed = np.bincount(whole, weights, cells + 1)[::-1].cumsum()[::-1]
    return passed[1:] + np.bincount(whole, weights * (positions - whole), cells + 1)[:-1]
