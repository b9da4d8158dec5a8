"""Scores for any model's survival curves."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pycox.evaluation
from pycox.evaluation import ipcw
from pycox.utils import kaplan_meier
from scipy.integrate import simpson

from .._utils import validation
from .._utils.jit import torchs_threads
from .._utils.types import Seed, Vector
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from . import calibration
from .concordance import Concordance
from .curve_frames import check_curves, interpolate, is_shared, shared_curve, subject_labels

BLOCK_VALUES = 2**21

WeightedMetric: TypeAlias = Callable[..., tuple[np.ndarray, np.ndarray]]
"""One of pycox's `ipcw` functions."""


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class EvalSurv(pycox.evaluation.EvalSurv):
    """pycox's EvalSurv with the same numbers, made quick, lean and strict, and with more scores.

    Arguments:
        surv: a row per time and a column per subject, as from `predict_surv_df`.
        durations: the times, or right-censored outcomes with `events` left out.
        events: 0/1 flags.
        censor_surv: "km", or curves of the chance of being followed; weighted scores need it.
        censor_durations: everyone's censoring time, for pycox's administrative scores.
        steps: read a curve at the row before a time ("post"), or the one after it ("pre").

    >>> surv = pd.DataFrame([[1, 1, 1], [0.2, 0.5, 0.4], [0.1, 0.4, 0.3]], index=[0, 1, 2])
    >>> round(EvalSurv(surv, [1, 2, 3], [1, 1, 0]).concordance_td(), 3)
    0.667
    """

    censor_surv: "EvalSurv | None"

    def __init__(
        self,
        surv: pd.DataFrame,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        censor_surv: "str | pd.DataFrame | EvalSurv | None" = None,
        censor_durations: Vector | None = None,
        steps: str = "post",
    ) -> None:
        labels = subject_labels(surv), subject_labels(censor_surv)
        validation.same_order(labels, durations, events, censor_durations)
        durations, events = Outcomes.read(durations, events).durations_and_events("EvalSurv")
        check_curves(surv, len(durations))
        durations = tie_to(durations, surv.index.to_numpy(float))
        if censor_durations is not None:
            limits = validation.numbers(censor_durations, "censor_durations")
            censor_durations = tie_to(limits, np.unique(durations))
        super().__init__(surv, durations, events, censor_surv, censor_durations, steps)

    @property
    def _constructor(self) -> type["EvalSurv"]:
        return EvalSurv

    def __getitem__(self, index: int | slice | np.ndarray | list[int]) -> "EvalSurv":
        """Some subjects, still weighted by the censoring estimate of all."""
        rows = np.atleast_1d(np.arange(len(self.events))[index])
        if is_shared(self.surv):
            surv = shared_curve(self.surv.iloc[:, 0], len(rows))
        else:
            surv = self.surv.iloc[:, rows]
        part = EvalSurv(surv, self.durations[rows], self.events[rows], steps=self.steps)
        if self.censor_surv is not None:
            part.censor_surv = self.censor_surv[rows]
        if self.censor_durations is not None:
            part._censor_durations = self.censor_durations[rows]
        return part

    def add_km_censor(self, steps: str = "post") -> "EvalSurv":
        """Estimate censoring by Kaplan-Meier; all subjects share one copy of the curve.

        Arguments:
            steps: how that curve is read, "post" or "pre".

        Returns:
            This object.
        """
        curve = kaplan_meier(self.durations, 1 - self.events)
        return self.add_censor_est(shared_curve(curve, len(self.events)), steps)

    def concordance_td(self, method: str = "adj_antolini") -> float:
        """How often an event has a lower survival, at its time, than a subject who outlasts it.

        Arguments:
            method: pycox's "adj_antolini" or "antolini"; or "half_ties", which takes Antolini's
                pairs and counts equal predictions as half.

        Returns:
            The share of such pairs.
        """
        surv = self.surv.to_numpy()
        rows = self._duration_idx()
        own = surv[rows, np.arange(len(rows))]
        pairs = Concordance(self.durations, self.events, rows, own)
        pairs.add(surv, slice(None))
        return pairs.value(method)

    def brier_score(self, time_grid: Vector, max_weight: float = np.inf) -> pd.Series:
        """The squared error of the curves, weighted for censoring.

        Arguments:
            time_grid: when to score.
            max_weight: a cap on the weights.

        Returns:
            The score at each time.
        """
        return self._weighted(ipcw.brier_score, time_grid, max_weight).rename("brier_score")

    def nbll(self, time_grid: Vector, max_weight: float = np.inf) -> pd.Series:
        """The negative binomial log-likelihood, weighted for censoring.

        Arguments:
            time_grid: when to score.
            max_weight: a cap on the weights.

        Returns:
            The score at each time.
        """
        return -self._weighted(ipcw.binomial_log_likelihood, time_grid, max_weight).rename("nbll")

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

    def auc(self, time_grid: Vector) -> pd.Series:
        """The cumulative/dynamic AUC, by scikit-survival.

        Arguments:
            time_grid: when to score.

        Returns:
            The score at each distinct time.
        """
        from sksurv.metrics import cumulative_dynamic_auc

        asked = np.unique(validation.numbers(time_grid, "time_grid"))
        times = self._as_recorded(asked)
        y = self._followed_to(times[-1])
        risk = -self.surv_at_times(times).to_numpy().T
        by_time, _ = cumulative_dynamic_auc(y, y, risk, times)
        return pd.Series(by_time, asked, name="auc")

    def concordance_uno(self, horizon: float) -> float:
        """Uno's concordance, by scikit-survival.

        Arguments:
            horizon: subjects are ranked by their risk up to it, and only earlier events count.

        Returns:
            The weighted share of pairs in the right order.
        """
        from sksurv.metrics import concordance_index_ipcw

        horizon = self._as_recorded(horizon).item()
        y = self._followed_to(horizon)
        concordance, *_ = concordance_index_ipcw(y, y, -self._survival_at(horizon), horizon)
        return float(concordance)

    def d_calibration(self, bins: int = 10) -> calibration.DCalibration:
        """A chi-squared test of whole curves; a small p-value rejects calibration.

        Arguments:
            bins: into which survival at the event time is divided.

        Returns:
            The `statistic`, its `p_value`, and the bins' `shares`.
        """
        (own,) = interpolate(self.surv, self.durations[None])
        return calibration.d_calibration(own, self.events, validation.count(bins, "bins", least=2))

    def calibration_table(self, horizon: float, groups: int = 10) -> pd.DataFrame:
        """Predicted against Kaplan-Meier risk.

        Arguments:
            horizon: the time by which the event counts.
            groups: of subjects with similar predictions.

        Returns:
            A row per group: `subjects`, `predicted`, `observed`, and its 95% limits `low` and
            `high`. The last three are NaN past follow-up.
        """
        horizon = self._as_recorded(horizon).item()
        risk = 1 - self._survival_at(horizon)
        groups = validation.count(groups, "groups")
        return calibration.calibration_table(risk, self.durations, self.events, horizon, groups)

    def bootstrap(
        self,
        score: Callable[["EvalSurv"], float] = concordance_td,
        other: "EvalSurv | None" = None,
        *,
        n: int = 1000,
        level: float = 0.95,
        seed: Seed = None,
    ) -> Interval:
        """A percentile interval for any score. Each resample estimates censoring again.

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
        size = len(self.events)

        def value(rows: np.ndarray) -> float:
            mine = score(self._resampled(rows))
            return mine if other is None else mine - score(other._resampled(rows))

        draws = [value(rng.integers(size, size=size)) for _ in range(validation.count(n, "n"))]
        low, high = np.quantile(draws, limits)
        return Interval(float(value(np.arange(size))), float(low), float(high))

    def _as_recorded(self, times: Vector) -> np.ndarray:
        """Times that miss a duration only by round-off, as that duration."""
        return tie_to(validation.numbers(times, "times"), self._distinct_durations)

    @cached_property
    def _distinct_durations(self) -> np.ndarray:
        return np.unique(self.durations)

    def _has_subjects_of(self, other: "EvalSurv") -> bool:
        return np.array_equal([self.durations, self.events], [other.durations, other.events])

    def _survival_at(self, time: float) -> np.ndarray:
        return self.surv_at_times([time]).to_numpy(float).ravel()

    def _resampled(self, rows: np.ndarray) -> "EvalSurv":
        censoring = self.censor_surv
        if censoring is not None and is_shared(censoring.surv):
            return self[rows].add_km_censor(censoring.steps)
        return self[rows]

    def _followed_to(self, horizon: float) -> np.ndarray:
        # Later events are irrelevant, but scikit-survival would need weights for them.
        return Outcomes.read(self.durations, self.events * (self.durations <= horizon)).to_sksurv()

    def _weighted(self, metric: WeightedMetric, time_grid: Vector, max_weight: float) -> pd.Series:
        times = validation.numbers(time_grid, "time_grid")
        surv = self.surv.to_numpy()
        sums = np.zeros((2, len(times)))
        for block in blocks(len(self.events), len(times)):
            sums += self._sums(metric, times, surv[:, block], block, max_weight)
        scores, weights = sums
        return pd.Series(scores / weights, times)

    def _sums(
        self,
        metric: WeightedMetric,
        times: np.ndarray,
        surv: np.ndarray,
        block: slice,
        max_weight: float = np.inf,
    ) -> np.ndarray:
        """pycox's weighted scores and weights, each summed over a block of subjects."""
        censoring = self.censor_surv
        if censoring is None:
            raise ValueError("This score needs a censoring estimate. Pass censor_surv='km'.")
        with torchs_threads():
            terms = metric(
                time_grid=self._as_recorded(times),
                durations=self.durations[block],
                events=self.events[block],
                surv=surv,
                censor_surv=censoring.surv.to_numpy()[:, block],
                index_surv=self.index_surv,
                index_censor=censoring.index_surv,
                max_weight=max_weight,
                reduce=False,
                steps_surv=self.steps,
                steps_censor=censoring.steps,
            )
        return np.array([term.sum(1) for term in terms])


def blocks(subjects: int, values_each: int) -> Iterator[slice]:
    size = max(1, BLOCK_VALUES // values_each)
    return (slice(start, start + size) for start in range(0, subjects, size))


def time_average(scores: pd.Series) -> float:
    scores = scores[~scores.index.duplicated()].sort_index()
    if len(scores) < 2:
        raise ValueError("An integrated score needs two or more different times.")
    return float(simpson(scores, x=scores.index) / np.ptp(scores.index.to_numpy()))
