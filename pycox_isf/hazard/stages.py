"""A coarse grid on which to learn how a subject's hazard departs from the marginal one.

That ratio changes slowly, so a few *stages* do: runs of cells with about equal numbers of events.
Within a stage, positions follow the marginal cumulative hazard. Heaps and empty stretches then
vanish, and the likelihood is the same as on the fine grid.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .nodes import across_cuts, edge_positions, with_middles
from .target import Target

ONSET = 0.015  # The share of events in the first stage, where acute effects may stand apart.
ONSET_EVENTS = 20  # At least.
SHARP = 0.01  # Of its usual hazard, at the node that the first stage shares with the next.
BLUR = 0.5  # Of a stage: the least over which a fine piece averages, so that ratios show no steps.


@dataclass(frozen=True)
class Stages:
    """Each grid's piece edges, as positions and as the marginal cumulative hazard there."""

    fine: np.ndarray
    fine_total: np.ndarray
    coarse: np.ndarray
    coarse_total: np.ndarray
    rates: Tensor  # The marginal hazard at the stages' nodes, [causes, nodes].

    @classmethod
    def lay(cls, target: Target, rates: np.ndarray, count: int) -> Stages:
        """At most `count` stages and an onset. `rates` [causes, nodes] are the marginal ones."""
        fine = edge_positions(rates.shape[1])
        by_cause = np.pad((rates * np.diff(fine)).cumsum(1), [(0, 0), (1, 0)])
        fine_total = by_cause.sum(0)
        cuts = _equal_events(target, rates.shape[1] // 2, count)
        by_stage = np.diff(np.interp(cuts, fine, fine_total))
        at_cuts = across_cuts(by_stage)
        at_cuts[1] *= SHARP
        at_nodes = with_middles(at_cuts, by_stage)
        coarse = edge_positions(len(at_nodes))
        coarse_total = np.r_[0, (at_nodes * np.diff(coarse)).cumsum()]
        reached = np.array([np.interp(coarse_total, fine_total, own) for own in by_cause])
        coarse_rates = torch.tensor(np.diff(reached) / np.diff(coarse)).float()
        return cls(fine, fine_total, coarse, coarse_total, coarse_rates)

    @property
    def spread(self) -> np.ndarray:
        """The weights [nodes, fine nodes] that carry hazard ratios to the fine grid."""
        places = self._place(self.fine)
        middles = (places[1:] + places[:-1]) / 2
        reach = np.diff(places).clip(BLUR) / 2
        covered = self.coarse[:, None].clip(middles - reach, middles + reach)
        weights = np.diff(np.interp(covered, self.coarse, self.coarse_total), axis=0)
        return weights / weights.sum(0)

    def locate(self, target: Target) -> Target:
        bounds = torch.from_numpy(self._place(target.bounds.numpy()))
        return replace(target, bounds=bounds).to(torch.float32)

    def _place(self, positions: np.ndarray) -> np.ndarray:
        total = np.interp(positions, self.fine, self.fine_total)
        return np.interp(total, self.coarse_total, self.coarse)


def _equal_events(target: Target, cells: int, count: int) -> np.ndarray:
    """Some of the fine grid's cuts, as positions."""
    weights = (target.row_weights * (target.events > 0)).numpy()
    cell = ((target.lower + target.upper) / 2).numpy().astype(int).clip(max=cells - 1)
    reached = np.r_[0, np.bincount(cell, weights, cells).cumsum()] / weights.sum()
    nearest = np.abs(reached - np.arange(1, count)[:, None] / count).argmin(1)
    onset = np.searchsorted(reached[:-1], max(ONSET, ONSET_EVENTS / weights.sum()))
    inner = np.r_[nearest, onset] if onset < nearest[0] else nearest
    return np.unique(np.r_[0, inner[reached[inner] < 1], cells])
