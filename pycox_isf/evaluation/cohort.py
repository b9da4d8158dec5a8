"""The subjects being scored: what is known of each at a time, and how many each stands for."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.nonparametric import RiskSets
from ..data.outcomes import Outcomes
from ..data.ties import tie_to
from ..hazard.recording import Recording
from .censoring import Censoring, estimate_censoring


class Status(NamedTuple):
    """Each is [times, subjects]. A subject whose status is unknown has no weight."""

    is_case: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Cohort:
    """Exact or right-censored outcomes. Every score is differentiable in the `weights`.

    Attributes:
        cause: the events that are cases; by default all.
        given_censoring: an estimate from elsewhere, in place of these rows' own.
    """

    y: Outcomes
    weights: Tensor
    cause: int | None = None
    given_censoring: Censoring | None = None

    def __post_init__(self) -> None:
        given = self.given_censoring
        if given is not None and not given.is_shared and given.chances.shape[1] != len(self.y):
            raise ValueError(
                f"The censoring estimate is for {given.chances.shape[1]} subjects, and "
                f"{len(self.y)} are scored. Give their table as `X_scored`."
            )

    def __getitem__(self, rows: np.ndarray) -> Cohort:
        """Some subjects, with their own estimate of censoring unless one was given."""
        given = self.given_censoring and self.given_censoring[rows]
        return Cohort(self.y[rows], self.weights[rows], self.cause, given)

    @cached_property
    def risk_sets(self) -> RiskSets:
        return RiskSets(self.y)

    @cached_property
    def own_censoring(self) -> Censoring:
        return estimate_censoring(self.risk_sets, self.weights)

    @property
    def censoring(self) -> Censoring:
        return self.given_censoring or self.own_censoring

    @cached_property
    def is_case(self) -> np.ndarray:
        return self.y.of_cause(self.cause)

    @cached_property
    def chance_at_exit(self) -> Tensor:
        """1 for rows of no weight, which may lie past follow-up."""
        if self.given_censoring:
            chances = self.given_censoring._at_own(self.y.lower)
        else:
            chances = self.own_censoring.chances[self.risk_sets.exits, 0]
        return chances.where(self.weights > 0, 1)

    def as_recorded(self, times: np.ndarray) -> np.ndarray:
        """Times that miss a recorded one only by round-off, as that one."""
        return tie_to(times, self.risk_sets.times)

    def last_known(self, times: np.ndarray) -> np.ndarray:
        """Between two visits or whole years, a status is still that of the earlier one."""
        return self._recording.earlier(self.as_recorded(times))

    @cached_property
    def _recording(self) -> Recording:
        return Recording.learn(self.y)

    def is_followed(self, times: np.ndarray) -> np.ndarray:
        """Whether someone is under observation, or else all are known to have had an event."""
        return (self.own_censoring._at(times)[:, 0] > 0).numpy()

    def status(
        self, times: np.ndarray, subjects: slice = slice(None), max_weight: float = np.inf
    ) -> Status:
        """Weights that are NaN at a time past follow-up."""
        y = self.y[subjects]
        at = self.as_recorded(times)[:, None]
        ended = torch.from_numpy(y.upper <= at)
        watched = y.lower >= at
        if y.entry.any():
            watched &= (y.entry < at) | (y.entry == 0)
        weights = self.weights[subjects]
        at_exit = inverse(self.chance_at_exit[subjects], torch.from_numpy(y.happened), max_weight)
        going_on = torch.from_numpy(watched) & ~ended
        at_time = inverse(self.censoring[subjects]._at(times), going_on.any(1, True), max_weight)
        at_time = at_time.where(torch.from_numpy(self.is_followed(times))[:, None], torch.nan)
        is_case = ended & torch.from_numpy(self.is_case[subjects])
        return Status(is_case, torch.where(ended, at_exit, going_on * at_time) * weights)


def inverse(chances: Tensor, needed: Tensor, max_weight: float = np.inf) -> Tensor:
    """One over the chances that are `needed`, and else 0, with finite gradients."""
    return (needed / chances.where(needed, 1)).clamp(max=max_weight)
