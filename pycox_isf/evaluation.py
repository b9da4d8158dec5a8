"""Scores for any model's survival curves."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pycox.evaluation
from pycox.evaluation import ipcw
from pycox.utils import idx_at_times, kaplan_meier
from scipy.integrate import simpson

from . import calibration, checks
from .compiled import torchs_threads
from .concordance import Concordance
from .draws import interpolate
from .inputs import row_count, rows_of
from .outcomes import as_sksurv, durations_and_events

BLOCK_VALUES = 2**21


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class EvalSurv(pycox.evaluation.EvalSurv):
    """pycox's EvalSurv with the same numbers, made quick, lean and strict, and with more scores.

    `durations` may be a right-censored outcome array, with `events` left out.

    >>> surv = pd.DataFrame([[1, 1, 1], [0.2, 0.5, 0.4], [0.1, 0.4, 0.3]], index=[0, 1, 2])
    >>> round(EvalSurv(surv, [1, 2, 3], [1, 1, 0]).concordance_td(), 3)
    0.667
    """

    censor_surv: Any

    def __init__(
        self,
        surv: pd.DataFrame,
        durations: Any,
        events: Any = None,
        censor_surv: Any = None,
        censor_durations: Any = None,
        steps: str = "post",
    ) -> None:
        labels = getattr(surv, "columns", None)
        if not isinstance(labels, pd.RangeIndex):  # pycox's columns are mere positions.
            checks.same_order(labels, durations)
        durations, events = durations_and_events(durations, events, user="EvalSurv")
        check_curves(surv, len(durations))
        if censor_durations is not None:
            censor_durations = checks.numbers(censor_durations, "censor_durations")
        super().__init__(surv, durations, events, censor_surv, censor_durations, steps)

    @property
    def _constructor(self) -> type["EvalSurv"]:
        return EvalSurv

    def __getitem__(self, index: Any) -> "EvalSurv":
        """Some subjects, still weighted by the censoring estimate of all."""
        index = np.atleast_1d(np.arange(len(self.events))[index])
        values, censoring = self.surv.to_numpy(), self.censor_surv
        if values.strides[1] == 0:
            surv = _shared_curve(self.surv.iloc[:, 0], len(index))
        else:
            surv = self.surv.iloc[:, index]
        part = EvalSurv(surv, self.durations[index], self.events[index], steps=self.steps)
        part.censor_surv = None if censoring is None else censoring[index]
        if self.censor_durations is not None:
            part._censor_durations = self.censor_durations[index]
        return part

    def add_km_censor(self, steps: str = "post") -> "EvalSurv":
        """Estimate censoring by Kaplan-Meier; all subjects share one copy of the curve."""
        curve = kaplan_meier(self.durations, 1 - self.events)
        return self.add_censor_est(_shared_curve(curve, len(self.events)), steps)

    def concordance_td(self, method: str = "adj_antolini") -> float:
        """pycox's two rules, or "half_ties": Antolini's pairs, with equal predictions as half."""
        surv, rows = self.surv.to_numpy(), self._duration_idx()
        pairs = Concordance(self.durations, self.events, rows, surv[rows, np.arange(len(rows))])
        pairs.add(surv, slice(None))
        return pairs.value(method)

    def brier_score(self, time_grid: Any, max_weight: float = np.inf) -> pd.Series:
        return self._weighted(ipcw.brier_score, time_grid, max_weight).rename("brier_score")

    def nbll(self, time_grid: Any, max_weight: float = np.inf) -> pd.Series:
        return -self._weighted(ipcw.binomial_log_likelihood, time_grid, max_weight).rename("nbll")

    def integrated_brier_score(self, time_grid: Any, max_weight: float = np.inf) -> float:
        return time_average(self.brier_score(time_grid, max_weight))

    def integrated_nbll(self, time_grid: Any, max_weight: float = np.inf) -> float:
        return time_average(self.nbll(time_grid, max_weight))

    def auc(self, time_grid: Any) -> pd.Series:
        """The cumulative/dynamic AUC at each time, by scikit-survival."""
        from sksurv.metrics import cumulative_dynamic_auc

        times = np.unique(checks.numbers(time_grid, "time_grid"))
        y, risk = self._followed_to(times[-1]), -self.surv_at_times(times).to_numpy().T
        return pd.Series(cumulative_dynamic_auc(y, y, risk, times)[0], times, name="auc")

    def concordance_uno(self, horizon: float) -> float:
        """Uno's C of the risk by `horizon`, for events before it, by scikit-survival."""
        from sksurv.metrics import concordance_index_ipcw

        y, risk = self._followed_to(horizon), -self.surv_at_times([horizon]).to_numpy()[0]
        return float(concordance_index_ipcw(y, y, risk, horizon)[0])

    def d_calibration(self, bins: int = 10) -> calibration.DCalibration:
        """A chi-squared test of whole curves; a small p-value rejects calibration."""
        own = interpolate(self.surv, self.durations[None])[0]
        return calibration.d_calibration(own, self.events, checks.count(bins, "bins", 2))

    def calibration_table(self, horizon: float, groups: int = 10) -> pd.DataFrame:
        """Predicted and observed risk by `horizon`, with 95% limits; NaN past follow-up."""
        risk = 1 - self.surv_at_times([horizon]).to_numpy(float)[0]
        groups = checks.count(groups, "groups")
        return calibration.calibration_table(risk, self.durations, self.events, horizon, groups)

    def bootstrap(
        self,
        score: Callable[["EvalSurv"], float] = concordance_td,
        other: "EvalSurv | None" = None,
        *,
        n: int = 1000,
        level: float = 0.95,
        seed: Any = None,
    ) -> Interval:
        """A percentile interval for `score(self)`, or for `score(self) - score(other)`.

        Subjects are drawn again, alike for both, and Kaplan-Meier censoring is estimated again.
        """
        checks.probability(level, "level")
        if other is not None and not (
            np.array_equal(self.durations, other.durations) and (self.events == other.events).all()
        ):
            raise ValueError("A paired difference needs the same subjects, in the same order.")
        rng, size = np.random.default_rng(seed), len(self.events)

        def value(rows: np.ndarray) -> float:
            mine = score(self._resampled(rows))
            return mine if other is None else mine - score(other._resampled(rows))

        draws = [value(rng.integers(size, size=size)) for _ in range(checks.count(n, "n"))]
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
        return Interval(float(value(np.arange(size))), float(low), float(high))

    def _resampled(self, rows: np.ndarray) -> "EvalSurv":
        part, censoring = self[rows], self.censor_surv
        shared = censoring is not None and censoring.surv.to_numpy().strides[1] == 0
        return part.add_km_censor(censoring.steps) if shared else part

    def _followed_to(self, horizon: float) -> np.ndarray:
        # Later events are irrelevant, but scikit-survival would need weights for them.
        return as_sksurv(self.durations, self.events * (self.durations <= horizon))

    def _weighted(self, metric: Any, time_grid: Any, max_weight: float) -> pd.Series:
        times, surv = checks.numbers(time_grid, "time_grid"), self.surv.to_numpy()
        blocks = _blocks(len(self.events), len(times))
        sums = sum(self._sums(metric, times, surv[:, b], b, max_weight) for b in blocks)
        return pd.Series(np.divide(*sums), times)  # type: ignore[misc]

    def _sums(
        self, metric: Any, times: np.ndarray, surv: np.ndarray, block: slice, max_weight: float
    ) -> np.ndarray:
        """pycox's weighted scores and weights, each summed over a block of subjects."""
        censoring = self.censor_surv
        if censoring is None:
            raise ValueError("This score needs a censoring estimate. Pass censor_surv='km'.")
        with torchs_threads():
            terms = metric(
                *(times, self.durations[block], self.events[block]),
                *(surv, censoring.surv.to_numpy()[:, block], self.index_surv, censoring.index_surv),
                *(max_weight, False, self.steps, censoring.steps),
            )
        return np.array([term.sum(1) for term in terms])


def score_in_chunks(model: Any, input: Any, y: Any, time_grid: Any) -> pd.Series:
    """EvalSurv's three main scores, for more subjects than there is room to hold curves for.

    `model` is anything with `predict_surv_df`; it is asked twice for each chunk of `input`.
    """
    durations, events = durations_and_events(y, user="score_in_chunks")
    checks.same_length(input=range(row_count(input)), y=durations)
    times = checks.numbers(time_grid, "time_grid")
    index = model.predict_surv_df(rows_of(input, slice(2))).index
    blocks = list(_blocks(len(events), max(len(index), len(times)) // 4 + 1))

    def curves() -> Iterable[tuple[slice, np.ndarray]]:
        for block in blocks:
            surv = model.predict_surv_df(rows_of(input, block))
            check_curves(surv, len(events[block]))
            yield block, surv.to_numpy()

    # Its curves are never read: it holds the outcomes, the times and the censoring estimate.
    whole = EvalSurv(_shared_curve(pd.Series(1.0, index), len(events)), durations, events, "km")
    rows, own = idx_at_times(index.to_numpy(), durations, "post"), np.empty(len(events))
    sums = np.zeros((2, 2, len(times)))
    for block, surv in curves():
        own[block] = surv[rows[block], np.arange(surv.shape[1])]
        metrics = ipcw.brier_score, ipcw.binomial_log_likelihood
        sums += [whole._sums(metric, times, surv, block, np.inf) for metric in metrics]
    pairs = Concordance(durations, events, rows, own)
    for block, surv in curves():
        pairs.add(surv, block)
    brier, bll = (time_average(pd.Series(total / weight, times)) for total, weight in sums)
    scores = pairs.value("adj_antolini"), brier, -bll
    return pd.Series(scores, ["concordance_td", "integrated_brier_score", "integrated_nbll"])


def check_curves(surv: Any, subjects: int) -> None:
    if not isinstance(surv, pd.DataFrame):
        raise TypeError("Curves must be a DataFrame indexed by time, as from `predict_surv_df`.")
    if surv.shape[1] != subjects:
        raise ValueError(
            f"There are {surv.shape[1]} curves for {subjects} subjects. "
            "Give a column per subject and a row per time."
        )
    if not surv.index.is_monotonic_increasing:
        raise ValueError("The curves' times must rise. Call `sort_index()` on the frame.")
    values = surv.to_numpy()
    values = values[:, :1] if values.strides[1] == 0 else values
    if not (values.min() >= -1e-4 and values.max() <= 1 + 1e-4):
        checks.refuse(
            ~((values >= -1e-4) & (values <= 1 + 1e-4)).all(0),
            "A subject's curve is NaN or outside [0, 1]",
            "Check that subject's features, and that training did not diverge.",
            column=surv.columns,
        )


def _shared_curve(curve: pd.Series, subjects: int) -> pd.DataFrame:
    values = np.broadcast_to(curve.to_numpy()[:, None], (len(curve), subjects))
    return pd.DataFrame(values, curve.index, copy=False)


def _blocks(subjects: int, values_each: int) -> Iterator[slice]:
    size = max(1, BLOCK_VALUES // values_each)
    return (slice(start, start + size) for start in range(0, subjects, size))


def time_average(scores: pd.Series) -> float:
    scores = scores[~scores.index.duplicated()].sort_index()
    if len(scores) < 2:
        raise ValueError("An integrated score needs two or more different times.")
    return float(simpson(scores, x=scores.index) / (scores.index[-1] - scores.index[0]))
