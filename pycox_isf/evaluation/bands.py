"""Bands from weighted draws of a quantity."""

from collections.abc import Iterable

import numpy as np
from scipy import stats

from .._utils.validation import central_interval

type Draw = tuple[float, np.ndarray]
"""A weight, and the values under one variant of a model."""


def margin(draws: Iterable[Draw], level: float) -> np.ndarray:
    """Half the width of a normal interval with the draws' spread; NaN without draws."""
    _, high = central_interval(level)
    total = 0.0
    mean = squares = np.zeros(())
    for weight, value in draws:  # Welford's update, which holds one draw at a time.
        total += weight
        step = value - mean
        mean = mean + weight / total * step
        squares = squares + weight * step * (value - mean)
    return stats.norm.ppf(high) * np.sqrt(squares.clip(0) / total) if total else np.array(np.nan)
