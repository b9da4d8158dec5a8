"""Scores of whole curves, shared by EvalSurv, EvalCompeting and `score_in_chunks`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.integrate import simpson
from torch import Tensor

from .._utils import validation
from .._utils.types import Vector
from . import calibration, horizon_scores, rank_concordance
from .cohort import Cohort
from .concordance import Concordance

BLOCK_VALUES = 2**17
LEAST_CHANCE = 1e-7  # pycox's.
UNSEEN_EVENTS = 0.05  # The share that may lie between the curves' edge and a time read there.
EVEN = 1e-4  # How far the gaps of an even grid may differ, relatively.

type Loss = Callable[[Tensor, Tensor], Tensor]
"""From whether each subject is a case, and its predicted risk."""


def log_loss(is_case: Tensor, risk: Tensor) -> Tensor:
    return -risk.where(is_case, 1 - risk).clamp(LEAST_CHANCE, 1 - LEAST_CHANCE).log()


@dataclass(frozen=True)
class CurveScores:
    """Step functions of the chance of not yet being a case.

    Attributes:
        spared: [times, subjects], perhaps only for the subjects from `first` on.
        steps: read the row before a time ("post"), or the one after it ("pre").
    """

    cohort: Cohort
    times: np.ndarray
    spared: np.ndarray
    steps: str = "post"
    first: int = 0

    def row_of(self, times: np.ndarray) -> np.ndarray:
        return rows_at(self.times, times, self.steps)

    def concordance_td(self, method: str) -> float:
        pairs = Concordance(self.cohort, self.row_of, method)
        pairs.add(self.spared)
        return pairs.value()

    def concordance_uno(self, horizon: float) -> float:
        at = self._checked(horizon)
        (risk,) = self._risks(at).numpy()
        before = np.nextafter(self.cohort.as_recorded(np.ravel(horizon)).item(), -np.inf)
        if not self.cohort.is_followed(at).all():
            raise _past_follow_up(at.item())
        found = rank_concordance.concordance(self.cohort, risk, before, uno=True)
        return rank_concordance.checked(found)

    def auc(self, time_grid: Vector) -> pd.Series:
        asked = np.unique(validation.numbers(time_grid, "time_grid"))
        found = [
            float(horizon_scores.auc(self.cohort.status(at), self._risks(at)[0].numpy()))
            for at in self._checked(asked)[:, None]
        ]
        return pd.Series(found, asked, name="auc")

    def mean_loss(self, loss: Loss, time_grid: Vector, max_weight: float = np.inf) -> pd.Series:
        total, weight = self.loss_sums(loss, time_grid, max_weight)
        return pd.Series((total / weight).numpy(), validation.numbers(time_grid, "time_grid"))

    def loss_sums(self, loss: Loss, time_grid: Vector, max_weight: float = np.inf) -> Tensor:
        """The weighted losses and the weights, [2, times]."""
        times = self._checked(time_grid)
        sums = self.cohort.weights.new_zeros(2, len(times))
        for block in blocks(self.spared.shape[1], len(times)):
            subjects = slice(self.first + block.start, self.first + block.stop)
            is_case, weights = self.cohort.status(times, subjects, max_weight)
            sums[0] += (weights * loss(is_case, self._risks(times, block))).sum(1)
            sums[1] += weights.sum(1)
        return sums

    def calibration_table(self, horizon: float, groups: int) -> pd.DataFrame:
        at = self._checked(horizon)
        (risk,) = self._risks(at).numpy()
        return calibration.by_group(
            self.cohort, risk, at.item(), validation.count(groups, "groups")
        )

    def _risks(self, times: np.ndarray, block: slice = slice(None)) -> Tensor:
        risks = 1 - torch.from_numpy(self.spared[self.row_of(times), block]).double()
        if self.steps == "post":
            risks[times < self.times[0]] = 0
        return risks

    def _checked(self, time_grid: Vector) -> np.ndarray:
        """Times as they were recorded. The curves must reach them, or nearly."""
        times = self.cohort.last_known(validation.non_negative(time_grid, "time"))
        first, last = self.times[[0, -1]]
        early = times[times < first].max(initial=0)
        late = times.max()
        for time, start in (early, 0), (late, last):
            if time <= start:
                continue
            y = self.cohort.y
            events = y.counts * self.cohort.is_case
            if events @ ((start < y.upper) & (y.upper <= time)) > UNSEEN_EVENTS * events.sum() + 1:
                raise ValueError(
                    f"The curves run from {first:g} to {last:g}, and say nothing of time {time:g}. "
                    "Predict at the times that you score."
                )
        return times


def rows_at(index: np.ndarray, times: np.ndarray, steps: str = "post") -> np.ndarray:
    """The row at or before each time ("post"), or at or after it ("pre"), as pycox reads them."""
    rows = (
        np.searchsorted(index, times, "right") - 1 if steps == "post" else index.searchsorted(times)
    )
    return rows.clip(0, len(index) - 1)


def blocks(subjects: int, values_each: int) -> Iterator[slice]:
    size = max(1, BLOCK_VALUES // values_each)
    return (slice(start, min(start + size, subjects)) for start in range(0, subjects, size))


def time_average(scores: pd.Series) -> float:
    """By Simpson's rule on an even grid, as in pycox. On any other, its weights can be negative."""
    scores = scores[~scores.index.duplicated()].sort_index()
    if scores.notna().sum() > 1 and np.isnan(scores.iloc[-1]):
        validation.warn("Some times lie past follow-up. The integrated score ends before them.")
        scores = scores.loc[: scores.last_valid_index()]
    times = scores.index.to_numpy()
    if len(times) < 2:
        raise validation.NoScore("An integrated score needs two or more different times.")
    if scores.isna().any():
        raise _past_follow_up(scores.isna().idxmax())
    gaps = np.diff(times)
    rule = simpson if np.ptp(gaps) < EVEN * gaps.mean() else np.trapezoid
    return float(rule(scores.to_numpy(), x=times) / np.ptp(times))


def _past_follow_up(time: float) -> validation.NoScore:
    return validation.NoScore(
        f"Nobody is under observation at time {time:g}, so no score exists there. Keep the times "
        "within follow-up."
    )
