"""Scores for cumulative incidences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from .._utils import validation
from .._utils.types import Values, Vector
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.weights import read_scored
from .censoring import Censoring
from .cohort import Cohort
from .curve_frames import check_curves, from_entry
from .curve_scores import CurveScores, time_average
from .horizon_scores import squared_error


class EvalCompeting:
    """Scores of cumulative incidences, cause by cause.

    A competing event is no censoring: that subject is known never to have the cause.

    Arguments:
        cif: [causes, times, subjects], from `predict_cif` of ISF or of pycox's DeepHit.
        times: those of `cif`.
        y: outcomes from `competing_risks`. Entry may be delayed, as for `EvalSurv`.
        censoring: by default, Kaplan-Meier's estimate on these rows.
        weights: sampling or importance weights, on any scale.
    """

    def __init__(
        self,
        cif: Values,
        times: Vector,
        y: OutcomesLike,
        *,
        censoring: Censoring | None = None,
        weights: Vector | None = None,
    ) -> None:
        validation.same_order(y, weights)
        outcomes, counts = read_scored(Outcomes.read(y), weights)
        outcomes.require_status("EvalCompeting")
        self.cif = validation.as_array(cif)
        self.times = validation.numbers(times, "times")
        needed = int(outcomes.events.max()), len(self.times), len(outcomes)
        if self.cif.shape[1:] != needed[1:] or len(self.cif) < needed[0]:
            raise ValueError(
                f"`cif` must have shape {needed} (causes, times, subjects), not {self.cif.shape}."
            )
        for curves in self.cif:
            check_curves(pd.DataFrame(curves, self.times, copy=False), len(outcomes))
        self._cohort = Cohort(
            outcomes.tied_to(self.times), torch.from_numpy(counts), given_censoring=censoring
        )

    def concordance_td(self, cause: int, method: str = "wolbers") -> float:
        """How often an event of one cause has, at its time, a higher incidence than another.

        Arguments:
            cause: 1, 2, ...
            method: "wolbers" compares with all who outlast the event or had another cause first,
                and counts equal predictions as half. "deephit" takes other causes for censoring, as
                that paper and pycox do; it rewards incidences that ignore them.

        Returns:
            The share of such pairs.
        """
        validation.choice(method, "method", ("wolbers", "deephit"))
        scores = self._scores(cause)
        if method == "wolbers":
            return scores.concordance_td("half_ties")
        y = self._cohort.y
        alone = replace(y, upper=np.where(y.events == cause, y.upper, np.inf), cause=None)
        cohort = Cohort(alone, self._cohort.weights)
        return replace(scores, cohort=cohort).concordance_td("adj_antolini")

    def concordance_uno(self, cause: int, horizon: float) -> float:
        """Wolbers' concordance, weighted so that it does not depend on the censoring.

        Arguments:
            cause: 1, 2, ...
            horizon: subjects are ranked by their incidence then, and only earlier events count.

        Returns:
            The weighted share of pairs in the right order.
        """
        return self._scores(cause).concordance_uno(horizon)

    def auc(self, cause: int, time_grid: Vector) -> pd.Series:
        """The chance that one who has had the cause has a higher incidence than one who has not.

        Arguments:
            cause: 1, 2, ...
            time_grid: when to score.

        Returns:
            The score at each distinct time; NaN where either kind of subject is lacking.
        """
        return self._scores(cause).auc(time_grid)

    def brier_score(self, cause: int, time_grid: Vector) -> pd.Series:
        """The squared error of the incidence, weighted for censoring.

        Arguments:
            cause: 1, 2, ...
            time_grid: when to score.

        Returns:
            The score at each time.
        """
        return self._scores(cause).mean_loss(squared_error, time_grid).rename("brier_score")

    def integrated_brier_score(self, cause: int, time_grid: Vector) -> float:
        """`brier_score`, averaged over time.

        Arguments:
            cause: 1, 2, ...
            time_grid: two or more times.

        Returns:
            The average.
        """
        return time_average(self.brier_score(cause, time_grid))

    def calibration_table(self, cause: int, horizon: float, groups: int = 10) -> pd.DataFrame:
        """Predicted against Aalen-Johansen incidence.

        Arguments:
            cause: 1, 2, ...
            horizon: the time by which the event counts.
            groups: of subjects with similar predictions.

        Returns:
            A table as from `EvalSurv.calibration_table`.
        """
        return self._scores(cause).calibration_table(horizon, groups)

    def _scores(self, cause: int) -> CurveScores:
        validation.choice(cause, "cause", tuple(range(1, len(self.cif) + 1)))
        spared = 1 - self.cif[cause - 1].astype(float)
        if entry := self._cohort.y.origin:
            spared = from_entry(spared, 1 - self.cif.sum(0), self.times, entry)
        return CurveScores(replace(self._cohort, cause=cause), self.times, spared)
