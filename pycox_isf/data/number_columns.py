"""What fills, scales and ranks one column of numbers."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._utils.types import Vector
from .mistaken_columns import holds_dates
from .strange_numbers import TrainingRange
from .weights import ROUND_OFF

FENCE = 5  # Interquartile ranges beyond the quartiles, where a value stops widening the scale.
RANKS_KEPT = np.sin(np.linspace(0, np.pi / 2, 33)) ** 2  # Denser in both tails.
NUMERIC = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"


@dataclass(frozen=True)
class NumberColumn:
    """The fields' names are part of the file format."""

    fill: float
    centre: float
    scale: float
    binary: bool
    gaps: bool
    clip: bool
    least: float = -np.inf
    most: float = np.inf
    knots: list[float] = field(default_factory=list)
    ranks: list[float] = field(default_factory=list)  # Of the knots, in (0, 1).

    @classmethod
    def learn(cls, values: np.ndarray, weights: np.ndarray, robust: bool) -> NumberColumn | None:
        """None where the column says nothing."""
        known = ~np.isnan(values)
        gaps = not known.all()
        distinct, place = np.unique(values[known], return_inverse=True)
        if len(distinct) < (1 if gaps else 2):
            return None
        shares = np.bincount(place, weights[known]) / weights[known].sum()
        reached = shares.cumsum()

        def places_of(quantiles: Vector) -> np.ndarray:
            return np.searchsorted(reached[:-1], np.subtract(quantiles, ROUND_OFF))

        low, q1, median, q3, high = distinct[places_of([0.01, 0.25, 0.5, 0.75, 0.99])].tolist()
        least, most = distinct[[0, -1]].tolist()
        span = most - least or 1.0
        flag = cls(median, least, span, True, gaps, robust, least, most)
        if len(distinct) <= 2:
            return flag

        # A few wild values must not flatten all the others.
        fence = FENCE * ((q3 - q1) or (high - low) or np.inf)
        tame = distinct.clip(q1 - fence, q3 + fence) if robust else distinct
        relative = (tame - median) / span
        mean = float(shares @ relative)
        deviation = float(shares @ (relative - mean) ** 2) ** 0.5
        kept = np.unique(places_of(RANKS_KEPT if robust else []))
        return replace(
            flag,
            centre=median + span * mean,
            scale=span * deviation,
            binary=False,
            knots=distinct[kept].tolist(),
            ranks=(reached - shares / 2)[kept].tolist(),
        )

    def check(self, name: str, values: np.ndarray) -> None:
        self._range.check(name, values)

    @cached_property
    def _range(self) -> TrainingRange:
        high = float(np.interp(0.9, self.ranks, self.knots)) if self.knots else self.least
        sizes = np.abs(self.knots or [self.least, self.most])
        size = float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
        return TrainingRange(self.least, self.most, self.binary, high, size)


def holds_numbers(column: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith(("date", "time", "period")):
        raise holds_dates(column)
    return kind in NUMERIC


def as_floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":
        raise holds_dates(column)
    try:
        numbers = column if column.dtype.kind in "biuf" else pd.to_numeric(column)
        values = numbers.to_numpy(np.float64, na_value=np.nan)
    except ValueError as error:
        raise ValueError(
            f"Column {column.name!r} held numbers in training, but now: {error}."
        ) from None
    if np.isinf(values).any():
        raise ValueError(
            f"Column {column.name!r} is infinite in row {np.isinf(values).argmax()}. "
            "Replace such values with a number, or with NaN if they are unknown."
        )
    return values
