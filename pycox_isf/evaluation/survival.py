"""Scores for any model's survival curves."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pycox.evaluation
import torch

from .._utils import validation
from .._utils.types import Seed, Vector
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from ..data.weights import read_scored
from . import calibration
from .censoring import Censoring
from .cohort import Cohort
from .curve_frames import check_curves, from_entry, subject_labels
from .curve_scores import CurveScores, log_loss, time_average
from .horizon_scores import squared_error
from .influence import Interval

type CensoringLike = str | Censoring | pd.DataFrame | pycox.evaluation.EvalSurv | None


class EvalSurv(pycox.evaluation.EvalSurv):
    """pycox's EvalSurv made quick, strict and right under ties, with more scores.

    Arguments:
        surv: a row per time and a column per subject, as from `predict_surv_df`.
        durations: the times, or whole outcomes with `events` left out. Entry may be delayed; scores
            then concern those who are event-free at the first entry.
        events: 0/1 flags.
        censor_surv: by default, or as "km", Kaplan-Meier's estimate on these rows. Otherwise a
            `Censoring`, or curves of the chance of being followed.
        censor_durations: everyone's censoring time, for pycox's administrative scores.
        steps: read a curve at the row before a time ("post"), or the one after it ("pre").
        weights: sampling or importance weights, on any scale.

    >>> surv = pd.DataFrame([[1, 1, 1], [0.2, 0.5, 0.4], [0.1, 0.4, 0.3]], index=[0, 1, 2])
    >>> round(EvalSurv(surv, [1, 2, 3], [1, 1, 0]).concordance_td(), 3)
    0.667
    """

    def __init__(
        self,
        surv: pd.DataFrame,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        censor_surv: CensoringLike = None,
        censor_durations: Vector | None = None,
        steps: str = "post",
        *,
        weights: Vector | None = None,
    ) -> None:
        labels = subject_labels(surv), subject_labels(censor_surv)
        validation.same_order(labels, durations, events, censor_durations, weights)
        y, counts = read_scored(Outcomes.read(durations, events), weights)
        y.require_single_status("EvalSurv")
        check_curves(surv, len(y))
        self.surv = surv
        self.steps = steps
        self._cohort = Cohort(y.tied_to(surv.index.to_numpy(float)), torch.from_numpy(counts))
        self.censor_surv = censor_surv
        if censor_durations is not None:
            if y.entry.any() or weights is not None:
                raise ValueError(
                    "pycox's administrative scores take no entry or weights. Use `brier_score`."
                )
            limits = validation.numbers(censor_durations, "censor_durations")
            censor_durations = tie_to(limits, np.unique(self.durations))
            if y.count is not None:  # pycox's scores need a row for each subject.
                rows, subjects = self._cohort.y.one_by_one()
                ones = torch.from_numpy(np.ones(len(rows)))
                self._cohort = replace(self._cohort[rows], y=subjects, weights=ones)
                self.surv = surv.iloc[:, rows]
                censor_durations = censor_durations[rows]
        self.censor_durations = censor_durations

    @property
    def durations(self) -> np.ndarray:
        return self._cohort.y.lower

    @property
    def events(self) -> np.ndarray:
        return self._cohort.y.events

    @property
    def censor_surv(self) -> Censoring:
        return self._cohort.censoring

    @censor_surv.setter
    def censor_surv(self, estimate: CensoringLike) -> None:
        if isinstance(estimate, str):
            validation.choice(estimate, "censor_surv", ("km",))
        self.add_censor_est(None if isinstance(estimate, str) else estimate)

    def __getitem__(self, index: int | slice | np.ndarray | list[int]) -> EvalSurv:
        """Some subjects, still weighted by the censoring estimate of all."""
        rows = np.atleast_1d(np.arange(len(self.events))[index]).copy()
        return self._resampled(rows).add_censor_est(self.censor_surv[rows])

    def add_censor_est(self, censor_surv: CensoringLike, steps: str = "post") -> EvalSurv:
        """Weight the scores by another estimate of censoring.

        Arguments:
            censor_surv: a `Censoring`, or curves of the chance of being followed.
            steps: how those curves are read, "post" or "pre".

        Returns:
            This object.
        """
        if isinstance(censor_surv, pycox.evaluation.EvalSurv):
            return self.add_censor_est(censor_surv.surv, censor_surv.steps)
        if not (censor_surv is None or isinstance(censor_surv, Censoring)):
            censor_surv = Censoring._from_curves(censor_surv, len(self.durations), steps)
        self._cohort = replace(self._cohort, given_censoring=censor_surv)
        return self

    def add_km_censor(self, steps: str = "post") -> EvalSurv:
        """Go back to Kaplan-Meier's estimate of censoring on these rows.

        Arguments:
            steps: pycox's. It changes nothing, as that curve is always read just before a time.

        Returns:
            This object.
        """
        return self.add_censor_est(None)

    def concordance_td(self, method: str = "adj_antolini") -> float:
        """How often an event has a lower survival, at its time, than a subject who outlasts it.

        Arguments:
            method: pycox's "adj_antolini" or "antolini"; or "half_ties", which takes Antolini's
                pairs and counts equal predictions as half.

        Returns:
            The share of such pairs.
        """
        return self._scores.concordance_td(method)

    def brier_score(self, time_grid: Vector, max_weight: float = np.inf) -> pd.Series:
        """The squared error of the curves, weighted for censoring.

        Arguments:
            time_grid: when to score.
            max_weight: a cap on the weights.

        Returns:
            The score at each time; NaN past follow-up.
        """
        return self._scores.mean_loss(squared_error, time_grid, max_weight).rename("brier_score")

    def nbll(self, time_grid: Vector, max_weight: float = np.inf) -> pd.Series:
        """The negative binomial log-likelihood, weighted for censoring.

        Arguments:
            time_grid: when to score.
            max_weight: a cap on the weights.

        Returns:
            The score at each time; NaN past follow-up.
        """
        return self._scores.mean_loss(log_loss, time_grid, max_weight).rename("nbll")

    def integrated_brier_score(self, time_grid: Vector, max_weight: float = np.inf) -> float:
        """`brier_score`, averaged over time.

        Arguments:
            time_grid: two or more times.
            max_weight: a cap on the weights.

        Returns:
            The average.
        """
        return time_average(self.brier_score(time_grid, max_weight))

    def integrated_nbll(self, time_grid: Vector, max_weight: float = np.inf) -> float:
        """`nbll`, averaged over time.

        Arguments:
            time_grid: two or more times.
            max_weight: a cap on the weights.

        Returns:
            The average.
        """
        return time_average(self.nbll(time_grid, max_weight))

    def integrated_brier_score_admin(self, time_grid: Vector) -> float:
        """pycox's `brier_score_admin`, averaged over time.

        Arguments:
            time_grid: two or more times.

        Returns:
            The average.
        """
        return time_average(self.brier_score_admin(validation.numbers(time_grid, "time_grid")))

    def integrated_nbll_admin(self, time_grid: Vector) -> float:
        """pycox's `nbll_admin`, averaged over time.

        Arguments:
            time_grid: two or more times.

        Returns:
            The average.
        """
        return time_average(self.nbll_admin(validation.numbers(time_grid, "time_grid")))

    def auc(self, time_grid: Vector) -> pd.Series:
        """The chance that an event by a time has a higher risk then than a survivor.

        Arguments:
            time_grid: when to score.

        Returns:
            The score at each distinct time; NaN where either kind of subject is lacking.
        """
        return self._scores.auc(time_grid)

    def concordance_uno(self, horizon: float) -> float:
        """Uno's concordance, which does not depend on the censoring.

        Arguments:
            horizon: subjects are ranked by their risk up to it, and only earlier events count.

        Returns:
            The weighted share of pairs in the right order.
        """
        return self._scores.concordance_uno(horizon)

    def d_calibration(self, bins: int = 10) -> calibration.DCalibration:
        """A chi-squared test of whole curves; a small p-value rejects calibration.

        Arguments:
            bins: into which survival at the event time is divided.

        Returns:
            The `statistic`, its `p_value`, and the bins' `shares`.
        """
        bins = validation.count(bins, "bins", least=2)
        return calibration.d_calibration(
            self.surv, self._cohort.y, self._cohort.weights.numpy(), bins
        )

    def calibration_table(self, horizon: float, groups: int = 10) -> pd.DataFrame:
        """Predicted against Kaplan-Meier risk.

        Arguments:
            horizon: the time by which the event counts.
            groups: of subjects with similar predictions.

        Returns:
            A row per group: `subjects`, `predicted`, `observed`, and its 95% limits `low` and
            `high`. The last three are NaN past follow-up.
        """
        return self._scores.calibration_table(horizon, groups)

    def bootstrap(
        self,
        score: Callable[[EvalSurv], float] = concordance_td,
        other: EvalSurv | None = None,
        *,
        n: int = 1000,
        level: float = 0.95,
        seed: Seed = None,
    ) -> Interval:
        """A percentile interval for any score. Each resample estimates censoring again.

        Resamples without a score, as where they hold no event, are skipped; a warning counts them.

        Arguments:
            score: a function of an EvalSurv.
            other: another model on the same subjects, whose score is subtracted.
            n: the number of resamples.
            level: the interval's coverage.
            seed: decides the resamples.

        Returns:
            The `estimate`, and its limits `low` and `high`.
        """
        limits = validation.central_interval(level)
        if other is not None and not self._has_subjects_of(other):
            raise ValueError("A paired difference needs the same subjects, in the same order.")
        rng = np.random.default_rng(seed)
        counts = self._cohort.y.counts

        def value(drawn: np.ndarray) -> float:
            mine = score(self._recounted(drawn))
            return mine if other is None else mine - score(other._recounted(drawn))

        estimate = float(value(counts))
        draws = np.full(validation.count(n, "n"), np.nan)
        for turn in range(n):
            with suppress(ValueError):
                draws[turn] = value(rng.multinomial(counts.sum(), counts / counts.sum()))
        scored = draws[np.isfinite(draws)]
        if len(scored) < n:
            validation.warn(f"{n - len(scored)} of {n} resamples had no score, and were skipped.")
        low, high = np.quantile(scored, limits) if len(scored) else (np.nan, np.nan)
        return Interval(estimate, float(low), float(high))

    @property
    def _scores(self) -> CurveScores:
        times = self.surv.index.to_numpy(float)
        surv = self.surv.to_numpy()
        surv = from_entry(surv, surv, times, self._cohort.y.origin)
        return CurveScores(self._cohort, times, surv, self.steps)

    def _has_subjects_of(self, other: EvalSurv) -> bool:
        mine, theirs = ([ev.durations, ev.events, ev._cohort.y.counts] for ev in (self, other))
        return np.array_equal(mine, theirs)

    def _recounted(self, counts: np.ndarray) -> EvalSurv:
        """With so many subjects of each row."""
        if self._cohort.y.count is None:
            return self._resampled(np.arange(len(counts)).repeat(counts))
        part = self._resampled(np.flatnonzero(counts))
        y = replace(part._cohort.y, count=counts[counts > 0])
        weights = part._cohort.weights * torch.from_numpy(y.counts / part._cohort.y.counts)
        part._cohort = replace(part._cohort, y=y, weights=weights)
        return part

    def _resampled(self, rows: np.ndarray) -> EvalSurv:
        part = copy.copy(self)
        part._cohort = self._cohort[rows]
        part.surv = self.surv.iloc[:, rows]
        if self.censor_durations is not None:
            part._censor_durations = self.censor_durations[rows]
        return part
