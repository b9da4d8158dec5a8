"""Whether predicted probabilities come true."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class DCalibration(NamedTuple):
    statistic: float
    p_value: float
    shares: np.ndarray


def d_calibration(own_survival: np.ndarray, events: np.ndarray, bins: int) -> DCalibration:
    """Test that survival at the event time is uniform (Haider et al., JMLR 2020).

    A censored subject's value lies anywhere below its survival at censoring, so it is spread there.
    """
    edges = np.linspace(0, 1, bins + 1)
    own = own_survival.clip(1e-12, 1)
    seen, _ = np.histogram(own[events == 1], edges)
    counts = seen + np.diff([(edge / own[events == 0]).clip(max=1).sum() for edge in edges])
    statistic, p_value = stats.chisquare(counts)
    return DCalibration(float(statistic), float(p_value), counts / len(own))


def calibration_table(
    risk: np.ndarray, durations: np.ndarray, events: np.ndarray, horizon: float, groups: int
) -> pd.DataFrame:
    """Predicted against Kaplan-Meier risk by `horizon`, in groups of similar predictions."""
    from sksurv.nonparametric import kaplan_meier_estimator

    group = np.searchsorted(np.quantile(risk, np.arange(1, groups) / groups), risk)
    rows = []
    for members in (group == g for g in np.unique(group)):
        times, surv, (low, high) = kaplan_meier_estimator(
            events[members] == 1, durations[members], conf_type="log-log"
        )
        at = np.searchsorted(times, horizon, "right")
        observed = [1 - np.r_[1, curve][at] for curve in (surv, high, low)]
        followed = times[-1] >= horizon or surv[-1] == 0
        rows.append(
            [members.sum(), risk[members].mean(), *(observed if followed else [np.nan] * 3)]
        )
    return pd.DataFrame(rows, columns=["subjects", "predicted", "observed", "low", "high"])
