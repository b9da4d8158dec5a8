"""Outcomes as other libraries' models take them."""

import numpy as np

from ..data.outcomes import Outcomes
from .datasets import Rows

Array = np.ndarray

COARSE_TIMES = 200


def durations_and_events(y: Outcomes) -> tuple[Array, Array]:
    if not y.is_plain:
        raise ValueError("This model takes only right-censored times of one risk, followed from 0.")
    return y.lower, y.events


def plain_outcomes(rows: Rows) -> tuple[Array, Array]:
    if rows.weights is not None:
        raise ValueError("This model takes no weights.")
    return durations_and_events(rows.y)


def coarsened(durations: Array) -> Array:
    """Times rounded up to quantiles, for models whose cost grows with the distinct times."""
    shares = np.linspace(0, 1, COARSE_TIMES + 1)
    levels = np.unique(np.quantile(durations, shares, method="higher"))
    return levels[np.searchsorted(levels, durations)]
