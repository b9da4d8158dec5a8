"""Scores for cumulative incidences."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from . import checks
from .evaluation import EvalSurv, time_average
from .marginal import kaplan_meier
from .outcomes import as_outcomes, causes_of, durations_and_events, records


class EvalCompeting:
    """Cause-specific scores of `cif` [causes, times, subjects], from ISF or pycox's DeepHit."""

    def __init__(self, cif: Any, times: Any, y: Any) -> None:
        y = as_outcomes(y)
        any_cause = records(entry=y.entry, lower=y.lower, upper=y.upper)
        self.durations, self.events = durations_and_events(any_cause, user="EvalCompeting")
        self.cif, self.times, self.causes = (
            np.asarray(cif),
            checks.numbers(times, "times"),
            causes_of(y),
        )
        if self.cif.shape[1:] != (len(self.times), len(y)) or len(self.cif) < self.causes.max():
            raise ValueError(
                f"`cif` must have shape {(int(self.causes.max()), len(self.times), len(y))} "
                f"(causes, times, subjects), not {self.cif.shape}."
            )

    def concordance_td(self, cause: int, method: str = "adj_antolini") -> float:
        """How often an event of `cause` has a higher incidence than a subject who outlasts it."""
        return self._alone(cause).concordance_td(method)

    def brier_score(self, cause: int, time_grid: Any) -> pd.Series:
        """Squared error of the incidence, weighted by the Kaplan-Meier chance of being followed.

        A competing event is no censoring: that subject is known never to have `cause`.
        """
        alone, times = self._alone(cause), checks.numbers(time_grid, "time_grid")
        followed = partial(kaplan_meier, self.durations, 1 - self.events)
        known, scores = followed(np.nextafter(self.durations, -1)), []
        for time, chance in zip(times, followed(times), strict=True):
            ended = self.durations <= time
            weights = np.where(ended, self.events / known, 1 / (chance or 1))
            errors = 1 - alone.surv_at_times([time]).to_numpy(float)[0] - ended * alone.events
            scores.append(np.average(errors**2, weights=weights))
        return pd.Series(scores, times, name="brier_score")

    def integrated_brier_score(self, cause: int, time_grid: Any) -> float:
        return time_average(self.brier_score(cause, time_grid))

    def _alone(self, cause: int) -> EvalSurv:
        checks.choice(cause, "cause", tuple(range(1, len(self.cif) + 1)))
        spared = pd.DataFrame(1 - self.cif[cause - 1].astype(float), self.times, copy=False)
        return EvalSurv(spared, self.durations, self.causes == cause)
