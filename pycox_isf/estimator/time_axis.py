"""What both kinds of member know of time, at the nodes of the grid that answers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..hazard.grid import Grid
from ..net.marginal import Marginal

ONSET = 0.015  # The share of events in which acute effects may stand apart.
ONSET_EVENTS = 10  # At least.
MAX_HEAPS = 32
FURTHEST = 3.0  # Standard deviations of the log time.
SMALLEST = 1e-9
RESOLUTION = 9, 64  # Between these, twice the cube root of the events.


@dataclass(frozen=True)
class TimeAxis:
    """Effects change with the share of events so far, so heaps and empty stretches do no harm.

    Attributes:
        marginal: the hazard per position that the members scale, [causes, nodes].
        clock: that share, kept away from 0 and 1.
        log_time: standardised over the events. A Weibull hazard is linear in it.
        marks: indicators [1 + heaps, nodes] of the onset, and then of the heaps, largest first.
    """

    marginal: Tensor
    clock: Tensor
    log_time: Tensor
    marks: Tensor

    @classmethod
    def lay(cls, marginal: Marginal, grid: Grid) -> TimeAxis:
        events = marginal.events.sum()
        reached = np.r_[0, marginal.events.cumsum()] / events
        positions = np.arange(marginal.rates.shape[1]) / 2
        shares = np.interp(positions, np.arange(len(reached)), reached)
        steps = np.clip(2 * np.cbrt(events), *RESOLUTION)
        clock = (0.5 + (steps - 1) * shares) / steps

        times = grid.time(positions.clip(1 / 12)) - min(grid.origin, 0)
        logs = np.log(times)
        logs -= np.average(logs[1::2], weights=marginal.events)
        spread = np.sqrt(np.average(logs[1::2] ** 2, weights=marginal.events)) + SMALLEST
        log_time = (logs / spread).clip(-FURTHEST, FURTHEST)

        onset = positions < np.searchsorted(reached[:-1], max(ONSET, ONSET_EVENTS / events))
        heaps = positions == marginal.largest_heaps(MAX_HEAPS)[:, None] + 0.5
        parts = marginal.rates, clock, log_time, np.vstack([onset, heaps])
        return cls(*(torch.from_numpy(part).float() for part in parts))
