"""How one column of numbers is filled and scaled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from .mistaken_columns import holds_dates
from .strange_numbers import TrainingRange

CLIP = 10.0  # Standard deviations.
FENCE = 5  # Interquartile ranges beyond the quartiles, where a value stops widening the scale.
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

    @classmethod
    def learn(cls, values: np.ndarray, weights: np.ndarray, robust: bool) -> "NumberColumn | None":
        """None where the column says nothing."""
        known = ~np.isnan(values)
        gaps = not known.all()
        values = values[known]
        weights = weights[known]
        distinct = np.unique(values)
        if len(distinct) < (1 if gaps else 2):
            return None
        low, q1, median, q3, high = np.quantile(
            values, [0.01, 0.25, 0.5, 0.75, 0.99], weights=weights, method="inverted_cdf"
        )
        centre = distinct[0]
        scale = np.ptp(distinct) or 1
        binary = len(distinct) <= 2
        if not binary:
            # A few wild values must not flatten all the others.
            fence = FENCE * ((q3 - q1) or (high - low) or np.inf)
            tame = values.clip(q1 - fence, q3 + fence) if robust else values
            scaler = StandardScaler().fit((tame[:, None] - median) / scale, sample_weight=weights)
            centre = median + scale * scaler.mean_.item()
            scale = scale * scaler.scale_.item()
        least, most = distinct[[0, -1]].tolist()
        return cls(float(median), float(centre), float(scale), binary, gaps, robust, least, most)

    def check(self, name: str, values: np.ndarray) -> None:
        TrainingRange(self.least, self.most, self.binary).check(name, values)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        z = (np.where(np.isnan(values), self.fill, values) - self.centre) / self.scale
        return z / np.hypot(1, z / CLIP) if self.clip else z


def holds_numbers(column: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith(("date", "time", "period")):
        raise holds_dates(column)
    return kind in NUMERIC


def as_floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":
        raise holds_dates(column)
    try:
        values = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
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
