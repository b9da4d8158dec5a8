"""Estimates that use no covariates and no model, as differentiable functions of case weights."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .outcomes import Outcomes


class RiskSets:
    """Who is at risk when, for exact times. A row is at risk on (entry, exit], or from 0 itself.

    Curves have one more value than there are `times`: the first holds before them all.
    """

    def __init__(self, y: Outcomes) -> None:
        self.late = torch.from_numpy(y.entry > 0)
        self.happened = torch.from_numpy(y.happened)
        self.times, places = np.unique(np.r_[y.lower, y.entry[y.entry > 0]], return_inverse=True)
        self.exits, self.entries = torch.from_numpy(places).tensor_split([len(y)])

    def ending(self, values: Tensor) -> Tensor:
        """The rows' `values`, summed by their exit."""
        return values.new_zeros(len(self.times)).index_add(0, self.exits, values)

    def at_risk(self, values: Tensor) -> Tensor:
        """The rows' `values`, summed over those at risk at each time."""
        changes = self.ending(values).index_add(0, self.entries, -values[self.late])
        return changes.flip(0).cumsum(0).flip(0)

    def occupied(self, weights: Tensor) -> Tensor:
        """Whether anyone is at risk; by counting, since sums of weights cancel only nearly."""
        return self.at_risk((weights > 0).long()) > 0

    def survival(self, weights: Tensor) -> Tensor:
        """Kaplan and Meier's curve."""
        counted = (weights > 0).long()
        dying = self.ending(counted * self.happened)
        all_die = (dying > 0) & (dying == self.at_risk(counted))
        spared = (1 - self._hazards(weights, self.happened)) * ~all_die
        return F.pad(spared.cumprod(0), (1, 0), value=1)

    def first_unreached(self, weights: Tensor) -> float | None:
        """When someone first enters after the curve has fallen to 0."""
        unreached = (self.occupied(weights) & (self.survival(weights)[:-1] == 0)).numpy()
        return float(self.times[unreached.argmax() - 1]) if unreached.any() else None

    def incidence(self, weights: Tensor, is_case: Tensor) -> Tensor:
        """Aalen and Johansen's curve, for the events that are cases."""
        steps = self.survival(weights)[:-1] * self._hazards(weights, is_case)
        return F.pad(steps.cumsum(0), (1, 0))

    def read(self, curve: Tensor, times: np.ndarray) -> Tensor:
        return curve[np.searchsorted(self.times, times, "right")]

    def _hazards(self, weights: Tensor, is_case: Tensor) -> Tensor:
        at_risk = self.at_risk(weights).where(self.occupied(weights), 1)
        return self.ending(weights * is_case) / at_risk


def kaplan_meier(
    durations: np.ndarray, events: np.ndarray, times: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The Kaplan-Meier curve at `times`."""
    sets = RiskSets(Outcomes(np.zeros(len(events)), durations, np.where(events, durations, np.inf)))
    weights = np.ones(len(durations)) if weights is None else weights
    return sets.read(sets.survival(torch.from_numpy(np.array(weights, float))), times).numpy()
