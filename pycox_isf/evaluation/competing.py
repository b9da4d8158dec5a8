"""Scores for cumulative incidences."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Values, Vector
from ..data.nonparametric import kaplan_meier
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from .survival import EvalSurv, time_average


class EvalCompeting:
    """Cause-specific scores of cumulative incidences.

    Arguments:
        cif: [causes, times, subjects], from `predict_cif` of ISF or of pycox's DeepHit.
        times: those of `cif`.
        y: outcomes from `competing_risks`.
    """

    def __init__(self, cif: Values, times: Vector, y: OutcomesLike) -> None:
        outcomes = Outcomes.read(y)
        any_cause = replace(outcomes, cause=None)
        durations, self.events = any_cause.durations_and_events("EvalCompeting")
        self.causes = outcomes.events
        self.cif = np.asarray(cif)
        self.times = validation.numbers(times, "times")
        self.durations = tie_to(durations, np.sort(self.times))
        needed = int(self.causes.max()), len(self.times), len(outcomes)
        if self.cif.shape[1:] != needed[1:] or len(self.cif) < self.causes.max():
            raise ValueError(
                f"`cif` must have shape {needed} (causes, times, subjects), not {self.cif.shape}."
            )

    def concordance_td(self, cause: int, method: str = "adj_antolini") -> float:
        """How often an event of one cause has a higher incidence than a subject who outlasts it.

        Arguments:
            cause: 1, 2, ...
            method: as for `EvalSurv.concordance_td`.

        Returns:
            The share of such pairs.
        """
        return self._alone(cause).concordance_td(method)

    def brier_score(self, cause: int, time_grid: Vector) -> pd.Series:
        """Squared error of the incidence, weighted by the Kaplan-Meier chance of being followed.

        A competing event is no censoring: that subject is known never to have the cause.

        Arguments:
            cause: 1, 2, ...
            time_grid: when to score.

        Returns:
            The score at each time.
        """
        alone = self._alone(cause)
        times = validation.numbers(time_grid, "time_grid")
        followed = partial(kaplan_meier, self.durations, 1 - self.events)
        until_own_end = followed(np.nextafter(self.durations, -1))
        scores = []
        recorded = alone._as_recorded(times)
        for time, chance in zip(recorded, followed(recorded), strict=True):
            ended = self.durations <= time
            weights = np.where(ended, self.events / until_own_end, 1 / (chance or 1))
            errors = 1 - alone._survival_at(time) - ended * alone.events
            scores.append(np.average(errors**2, weights=weights))
        return pd.Series(scores, times, name="brier_score")

    def integrated_brier_score(self, cause: int, time_grid: Vector) -> float:
        """`brier_score`, averaged over time.

        Arguments:
            cause: 1, 2, ...
            time_grid: two or more times.

        Returns:
            The average.
        """
        return time_average(self.brier_score(cause, time_grid))

    def _alone(self, cause: int) -> EvalSurv:
        validation.choice(cause, "cause", tuple(range(1, len(self.cif) + 1)))
        spared = pd.DataFrame(1 - self.cif[cause - 1].astype(float), self.times, copy=False)
        return EvalSurv(spared, self.durations, self.causes == cause)
