"""Whether predicted probabilities come true."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..data.outcomes import Outcomes
from ..data.weights import weighted_quantiles
from ..hazard.recording import Recording
from . import horizon_scores
from .cohort import Cohort
from .curve_frames import interpolate
from .influence import RISK, Units, differentiating

LEAST = 1e-12


class DCalibration(NamedTuple):
    statistic: float
    p_value: float
    shares: np.ndarray


def d_calibration(surv: pd.DataFrame, y: Outcomes, weights: np.ndarray, bins: int) -> DCalibration:
    """Test that survival at the event time is uniform (Haider et al., JMLR 2020).

    That value is known only to lie in a range where the row is censored, or its time stands for a
    span. The row is then spread evenly over the range.
    """
    y = Recording.learn(y).read(y)
    at_entry, high, low = interpolate(surv, np.array([y.entry, y.lower, y.last_seen]))
    at_entry = np.where(y.entry > 0, at_entry.clip(LEAST), 1)
    high = (high / at_entry).clip(LEAST, 1)
    low = np.minimum(y.happened * low / at_entry, high - LEAST)
    below = [
        weights @ ((edge - low) / (high - low)).clip(0, 1) for edge in np.linspace(0, 1, bins + 1)
    ]
    shares = np.diff(below) / weights.sum()
    statistic, p_value = stats.chisquare(
        shares * weights.sum() ** 2 / (weights @ (weights / y.counts.clip(1)))
    )
    return DCalibration(float(statistic), float(p_value), shares)


def risk_groups(risk: np.ndarray, weights: np.ndarray, groups: int) -> list[np.ndarray]:
    """The rows of each group, from the lowest risk up. Equal risks stay together."""
    shares = np.arange(1, groups) / groups
    group = np.searchsorted(weighted_quantiles(risk, shares, weights), risk)
    return [np.flatnonzero(group == number) for number in np.unique(group[weights > 0])]


@differentiating()
def by_group(
    cohort: Cohort, risk: np.ndarray, horizon: float, groups: int, level: float = 0.95
) -> pd.DataFrame:
    """Predicted against observed risk by `horizon`, in groups of similar predictions."""
    weights = cohort.weights.detach().numpy()
    table = []
    for rows in risk_groups(risk, weights, groups):
        units = Units(cohort.y[rows], weights[rows])
        group = replace(cohort[rows], weights=units.weights)
        predicted = np.average(risk[rows], weights=weights[rows])
        observed = np.full(3, np.nan)
        if group.risk_sets.first_unreached(group.weights) is None:
            status = group.status(np.array([horizon]))
            observed = units.estimate(horizon_scores.observed_risk(status)[0]).interval(level, RISK)
            if np.isfinite(observed[0]):
                shares = horizon_scores.population(group, status).detach().numpy()
                predicted = np.average(risk[rows], weights=shares)
        table.append([group.y.counts.sum(), predicted, *observed])
    return pd.DataFrame(table, columns=["subjects", "predicted", "observed", "low", "high"])
