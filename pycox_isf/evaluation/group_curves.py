"""What happened in a group, beside what a model expected of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from ..data.nonparametric import RiskSets
from ..data.outcomes import Outcomes
from .binned import Bins, Predicted

FINE_BINS = 50


class GroupRisks(NamedTuple):
    """Each is a risk by time, from the group's first entry."""

    observed: pd.Series
    expected: pd.Series


def group_risks(
    y: Outcomes, weights: np.ndarray, bins: Bins, predicted: Predicted, cause: int | None
) -> GroupRisks:
    """The observed risk is Kaplan-Meier's or Aalen-Johansen's or, for intervals, Turnbull's."""
    counts = torch.from_numpy(weights)
    edges = bins.edges[: np.searchsorted(bins.edges, y.last_seen.max()) + 1]
    expected = bins.risk(bins.expected(predicted, counts), edges, cause)
    if y.has_intervals:
        observed = pd.Series(bins.risk(bins.observed(counts), edges, cause).numpy(), edges)
    else:
        sets = RiskSets(y)
        curve = sets.incidence(counts, torch.from_numpy(y.of_cause(cause)))
        observed = pd.Series(curve.numpy(), np.r_[y.origin, sets.times])
    return GroupRisks(observed, pd.Series(expected.numpy(), edges))
