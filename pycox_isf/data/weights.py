"""How much a row counts: the subjects that it stands for, times each one's relative weight."""

from dataclasses import replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import non_negative, same_length
from .outcomes import Outcomes

ROUND_OFF = 1e-10  # In a sum of shares.


def read_weights(weights: Vector | None, rows: int) -> np.ndarray:
    """Sampling or importance weights, on the user's scale."""
    if weights is None:
        return np.ones(rows)
    values = non_negative(weights, "weights")
    same_length(outcomes=rows, weights=values)
    if not values.any():
        raise ValueError("All `weights` are 0. Give at least one row a positive weight.")
    if (values == values.round()).all() and np.ptp(values[values > 0]):
        raise ValueError(
            "These weights are whole numbers, which may count subjects or be relative. Give "
            "counts with the outcomes, as in `right_censored(..., count=)`. Divide sampling or "
            "importance weights by their mean, or by any number that leaves fractions."
        )
    return values


def row_weights(y: Outcomes, weights: Vector | None) -> np.ndarray:
    """Each row's total weight, on the scale where the mean subject's is 1."""
    totals = y.counts * read_weights(weights, len(y))
    if not totals.any():
        raise ValueError("There are no rows, or none has both a positive count and weight.")
    return totals * (y.counts[totals > 0].sum() / totals.sum())


def read_scored(y: Outcomes, weights: Vector | None) -> tuple[Outcomes, np.ndarray]:
    """Rows of no weight keep their place, as nobody who leaves when the first other enters."""
    totals = row_weights(y, weights)
    counted = totals > 0
    if counted.all():
        return y, totals
    origin = y.entry[counted].min()
    blanked = replace(
        y,
        entry=np.where(counted, y.entry, origin),
        lower=np.where(counted, y.lower, origin),
        upper=np.where(counted, y.upper, np.inf),
        cause=None if y.cause is None else y.cause * counted,
        count=y.counts * counted,
    )
    return blanked, totals


def weighted_quantiles(values: np.ndarray, shares: Vector, weights: np.ndarray) -> np.ndarray:
    return np.quantile(
        values, np.subtract(shares, ROUND_OFF), weights=weights, method="inverted_cdf"
    )
