"""What happened in a group, beside what a model expected of it. Each curve is a risk by time."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from ..data.nonparametric import RiskSets
from ..data.outcomes import Outcomes
from .binned import Bins, Predicted
from .calibration import risk_groups

FINE_BINS = 50
RISK_GROUPS = 4


def observed_curve(y: Outcomes, weights: np.ndarray, cause: int | None) -> pd.Series:
    """Kaplan-Meier's or Aalen-Johansen's or, for intervals, Turnbull's."""
    counts = torch.from_numpy(weights)
    if y.has_intervals:
        bins = Bins.lay(y, y.last_seen.max(), FINE_BINS)
        return pd.Series(bins.risk(bins.observed(counts), bins.edges, cause).numpy(), bins.edges)
    sets = RiskSets(y)
    curve = sets.incidence(counts, torch.from_numpy(y.of_cause(cause)))
    return pd.Series(curve.numpy(), np.r_[y.origin, sets.times])


def expected_curve(
    bins: Bins, predicted: Predicted, weights: np.ndarray, cause: int | None
) -> pd.Series:
    steps = bins.expected(predicted, torch.from_numpy(weights))
    return pd.Series(bins.risk(steps, bins.edges, cause).numpy(), bins.edges)


def by_risk_group(
    y: Outcomes,
    weights: np.ndarray,
    cause: int | None,
    risk: np.ndarray,
    horizon: float,
    expected_of: Callable[[np.ndarray], pd.Series],
) -> pd.DataFrame:
    """Both curves up to the horizon, in quarters of the predicted risk."""
    tables = {}
    for number, rows in enumerate(risk_groups(risk, weights, RISK_GROUPS), 1):
        curves = {
            "observed": observed_curve(y[rows], weights[rows], cause),
            "expected": expected_of(rows),
        }
        tables[number] = pd.concat({name: c[c.index <= horizon] for name, c in curves.items()})
    return pd.concat(tables, names=["group", "curve", "time"]).to_frame("risk")
