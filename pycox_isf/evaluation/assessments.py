"""One model on one cohort: its scores, and the tables behind its plots."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._utils.types import Inputs
from ..hazard.target import check_causes
from . import calibration, horizon_scores, rank_concordance
from .adapters import Predictor
from .binned import Bins
from .cohort import Cohort, Status
from .curve_frames import from_entry
from .group_curves import by_risk_group, expected_curve
from .influence import RISK, Units, differentiating
from .recalibration import Recalibration, Regression

CURVE_POINTS = 40
CURVE_RANGE = 0.01, 0.99  # Quantiles of the predictions.
DECILES = 10
THRESHOLDS = np.linspace(0.01, 0.99, 99)


def predicted_risks(
    predictor: Predictor, X: Inputs, times: np.ndarray, origin: float, cause: int | None
) -> np.ndarray:
    """[times, subjects], for those who are event-free at `origin`.

    A model that knows no causes is taken to predict the one asked for.
    """
    at = np.r_[origin, times]
    if cause is None:
        spared = surv = predictor.survival(X, at).T
    else:
        incidence = predictor.incidence(X, at).T
        surv = 1 - incidence.sum(1)
        if incidence.shape[1] > 1:
            check_causes(cause, incidence.shape[1])
        spared = 1 - incidence[:, min(cause, incidence.shape[1]) - 1]
    if not np.isfinite(spared).all():
        raise ValueError("Some predictions are NaN. Check the features, and that training worked.")
    return 1 - from_entry(spared, surv, at, origin)[1:]


class Assessment(ABC):
    """It holds predictions and no model, so a later fit cannot change a report's plots."""

    cohort: Cohort
    risk: np.ndarray
    horizon: float

    @abstractmethod
    def scores(self) -> dict[str, Tensor]:
        """Each as a function of the rows' weights."""

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        with differentiating():
            return self._tables()

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _groups(self, expected_of: Callable[[np.ndarray], pd.Series]) -> pd.DataFrame:
        y = self.cohort.y
        weights = self.cohort.weights.detach().numpy()
        return by_risk_group(y, weights, self.cohort.cause, self.risk, self.horizon, expected_of)


@dataclass
class OfRanking(Assessment):
    """For a model that gives a risk score, and no probability."""

    cohort: Cohort
    risk: np.ndarray
    horizon: float

    @cached_property
    def status(self) -> Status:
        return self.cohort.status(np.array([self.horizon]))

    def scores(self) -> dict[str, Tensor]:
        return {
            "harrell_c": rank_concordance.concordance(self.cohort, self.risk, self.horizon),
            "uno_c": rank_concordance.concordance(self.cohort, self.risk, self.horizon, uno=True),
            "auc": horizon_scores.auc(self.status, self.risk),
        }


@dataclass
class OfRisks(OfRanking):
    """`risks` [times, subjects] end at the horizon, with `risk`."""

    times: np.ndarray
    risks: np.ndarray
    units: Units
    level: float
    by_cox: bool

    def scores(self) -> dict[str, Tensor]:
        risk = torch.from_numpy(self.risk)
        brier, null = _brier_scores(self.status, risk)
        shares = horizon_scores.population(self.cohort, self.status)
        shares = shares / shares.sum()
        varies = np.ptp(self.risk) > 0
        return super().scores() | {
            "brier": brier,
            "ipa": 1 - brier / null,
            "observed_expected": horizon_scores.observed_risk(self.status)[0] / (shares @ risk),
            "slope": self._regression.slope(self.risk) if varies else risk.new_tensor(np.nan),
            "ici": shares @ (self._curve(self.risk) - risk).abs(),
        }

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.cohort, self.units, self.status, self.by_cox)

    @cached_property
    def _curve(self) -> Recalibration:
        return self._regression.curve(self.risk)

    def _tables(self) -> dict[str, pd.DataFrame]:
        cohort = self.cohort
        least, most = horizon_scores.quantiles(cohort, self.status, self.risk, CURVE_RANGE)
        predicted = np.linspace(least, most, CURVE_POINTS)
        band = self.units.estimate(self._curve(predicted)).interval(self.level, RISK)
        return {
            "calibration": pd.DataFrame(
                band.T, pd.Index(predicted, name="predicted"), ["observed", "low", "high"]
            ),
            "deciles": calibration.by_group(cohort, self.risk, self.horizon, DECILES, self.level),
            "over time": self._over_time(),
            "groups": self._groups(self._expected_of),
            "decisions": self._decisions().loc[: max(most, THRESHOLDS[1])],
        }

    def _expected_of(self, rows: np.ndarray) -> pd.Series:
        shares = horizon_scores.population(self.cohort, self.status).detach().numpy()[rows]
        risks = self.risks[:, rows] @ shares / (shares.sum() or np.nan)
        return pd.Series(np.r_[0, risks], np.r_[self.cohort.y.origin, self.times])

    def _over_time(self) -> pd.DataFrame:
        rows = []
        for time, risk in zip(self.times, self.risks, strict=True):
            status = self.cohort.status(np.array([time]))
            auc = horizon_scores.auc(status, risk)
            brier, null = _brier_scores(status, torch.from_numpy(risk))
            rows.append([auc.item(), brier.item(), null.item()])
        columns = ["auc", "brier", "brier of no covariates"]
        return pd.DataFrame(rows, pd.Index(self.times, name="time"), columns)

    def _decisions(self) -> pd.DataFrame:
        """The net benefit of treating those above a threshold of risk (Vickers and Elkin, 2006)."""
        is_case, weights = (part.detach().numpy().ravel() for part in self.status)
        odds = THRESHOLDS / (1 - THRESHOLDS)
        passed = np.searchsorted(THRESHOLDS, self.risk, "right")
        cases, others = (
            np.bincount(passed, weights * own, len(odds) + 1)[::-1].cumsum()[::-1] / weights.sum()
            for own in (is_case, ~is_case)
        )
        benefits = {"model": cases[1:] - odds * others[1:], "all": cases[0] - odds * others[0]}
        return pd.DataFrame(benefits, pd.Index(THRESHOLDS, name="threshold"))


class OfHazards(Assessment):
    """For intervals and start-stop rows, where nobody's status at the horizon can be scored."""

    def __init__(self, cohort: Cohort, horizon: float, predictor: Predictor, X: Inputs) -> None:
        y = cohort.y
        self.cohort = cohort
        self.horizon = horizon
        self.weights = cohort.weights.detach().numpy()
        self.bins = Bins.lay(y, horizon)
        self.predicted = self.bins.read(predictor, X)
        self.whole = Bins.lay(y)
        self.steps = self.whole.read(predictor, X).steps
        (self.risk,) = predicted_risks(predictor, X, np.array([horizon]), y.origin, cohort.cause)

    def scores(self) -> dict[str, Tensor]:
        weights = self.cohort.weights
        observed, expected = (
            self.bins.risk(steps, np.array([self.horizon]), self.cohort.cause)[0]
            for steps in (self.bins.observed(weights), self.bins.expected(self.predicted, weights))
        )
        gain = self.whole.gain(self.steps, weights, self.cohort.y)
        return {"likelihood_gain": gain, "observed_expected": observed / expected}

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"groups": self._groups(self._expected_of)}

    def _expected_of(self, rows: np.ndarray) -> pd.Series:
        return expected_curve(
            self.bins[rows], self.predicted[rows], self.weights[rows], self.cohort.cause
        )


def _brier_scores(status: Status, risk: Tensor) -> tuple[Tensor, Tensor]:
    """That of the predictions, and that of the observed risk given to all."""
    (observed,) = horizon_scores.observed_risk(status)
    (brier,) = horizon_scores.mean(status, horizon_scores.squared_error(status.is_case, risk))
    return brier, observed * (1 - observed)
