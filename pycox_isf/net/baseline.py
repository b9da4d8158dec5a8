"""The hazard with no regard to covariates, from which a net starts."""

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor

from .._utils.types import Values, Vector
from ..hazard.likelihood import inverse_softplus
from ..hazard.target import Target

BANDWIDTHS = 1, 2, 4, 8, 16, 64  # In cells.


def marginal_rate(target: Target, causes: int) -> Tensor:
    """Each cause's events per cell at risk; the half event keeps it positive."""
    weights = target.row_weights
    happened = torch.stack([target.events == cause + 1 for cause in range(causes)])
    return (happened.to(weights) @ weights + 0.5) / (target.exposure @ weights + 0.5)


def marginal_baseline(target: tuple[Values, ...], cuts: Vector, causes: int = 1) -> Tensor:
    """A `baseline` for `ISFNet`: how the hazard at each node departs from the overall rate.

    Arguments:
        target: from `labtrans.transform`.
        cuts: `labtrans.cuts`.
        causes: `labtrans.causes`.

    Returns:
        Offsets to the logits, [causes, 2K + 1].
    """
    rows = Target.read([torch.tensor(np.asarray(part, np.float64)) for part in target])
    widths = np.diff(np.asarray(cuts))
    count, exposure = _tally(rows, len(widths), causes)
    rates = np.array([_smoothed(own, exposure, widths) for own in count])
    overall = marginal_rate(rows, causes)[:, None]
    return (inverse_softplus(torch.tensor(_at_nodes(rates))) - inverse_softplus(overall)).float()


def _tally(target: Target, cells: int, causes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cause's events in each cell, and the exposure there."""
    entry, lower, upper = target.bounds.numpy().T
    weights = target.row_weights.numpy()
    exposure = np.zeros(cells)
    count = np.zeros((causes + 1, cells))
    for share in np.arange(1, 16, 2) / 16:  # An interval's event is spread over it.
        at = lower + share * (upper - lower)
        exposure += (_covered(at, weights, cells) - _covered(entry, weights, cells)) / 8
        cell = (np.ceil(at) - 1).clip(0).astype(int)
        np.add.at(count, (target.events.long().numpy(), cell), weights / 8)
    return count[1:], exposure


def _at_nodes(rates: np.ndarray) -> np.ndarray:
    """Harmonic means at the cuts leave a positive middle node that keeps each cell's integral."""
    padded = np.c_[rates[:, 0], rates, rates[:, -1]]
    nodes = np.empty((len(rates), 2 * rates.shape[1] + 1))
    nodes[:, ::2] = 2 / (1 / padded[:, :-1] + 1 / padded[:, 1:])
    nodes[:, 1::2] = (6 * rates - nodes[:, :-1:2] - nodes[:, 2::2]) / 4
    return nodes


def _smoothed(count: np.ndarray, exposure: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Rates per cell, as smooth as the counts allow, but with any heaps that are not noise."""

    def trend(scale: np.ndarray | int, bandwidth: int, own_cell: bool) -> np.ndarray:
        offsets = np.arange(-3 * bandwidth, 3 * bandwidth + 1)
        kernel = np.exp(-((offsets / bandwidth) ** 2) / 2) * (own_cell | (offsets != 0))
        overall = (count.sum() + 0.5) / ((exposure * scale).sum() + 1e-9)
        events, time = (convolve1d(v, kernel, mode="constant") for v in (count, exposure * scale))
        return scale * (events + 0.5) / (time + 0.5 / overall)

    def held_out_fit(choice: tuple[np.ndarray | int, int]) -> float:
        rates = trend(*choice, own_cell=False)
        return float(count @ np.log(rates) - exposure @ rates)

    # The hazard may be smoother per unit of time or per cell.
    scales: list[np.ndarray | int] = [widths / widths.mean(), 1]
    choices = [(scale, bandwidth) for scale in scales for bandwidth in BANDWIDTHS]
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
