"""How much each row counts."""

from dataclasses import replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import non_negative, same_length
from .outcomes import Outcomes

LIFE_TABLE_TIMES = 128


def read_weights(weights: Vector | None, rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    values = non_negative(weights, "weights")
    same_length(outcomes=rows, weights=values)
    if not values.any():
        raise ValueError("All `weights` are 0. Give at least one row a positive weight.")
    return values


def read_scored(y: Outcomes, weights: Vector | None) -> tuple[Outcomes, np.ndarray]:
    """Rows of no weight keep their place, and leave as the first of the others enters."""
    values = read_weights(weights, len(y))
    counted = values > 0
    if counted.all():
        return y, values
    origin = y.entry[counted].min()
    blanked = replace(
        y,
        entry=np.where(counted, y.entry, origin),
        lower=np.where(counted, y.lower, origin),
        upper=np.where(counted, y.upper, np.inf),
        cause=None if y.cause is None else y.cause * counted,
    )
    return blanked, values


def weights_are_counts(y: Outcomes, weights: np.ndarray) -> bool:
    """Whether weights count subjects, as in a life table, rather than being merely relative.

    A survey's weights may be whole too, but each of its rows is one subject with its own time.
    """
    whole = (weights == weights.round()).all()
    return whole and ((weights == 1).any() or len(np.unique(y.lower)) <= LIFE_TABLE_TIMES)
