"""How one column of numbers is filled and scaled."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from .._utils.validation import warn
from .mistaken_columns import holds_dates

CLIP = 10.0  # Standard deviations.
FENCE = 5  # Interquartile ranges beyond the quartiles, where a value stops widening the scale.
NUMERIC = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"
SENTINEL = re.compile(r"-?9+8?|-1|-?[78]{2,}")  # As 999 or -1 is written for "unknown".
SLACK = 1e-4  # Of the range, for values that have been through float32.
SEVERAL = 10  # Values that show how a column is coded.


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
        """Point out values far from those of training, and refuse a column in another coding."""
        width = self.most - self.least
        if not 0 < width < np.inf:
            return
        values = values[~np.isnan(values)]
        if self.binary:
            strange = (values < self.least - SLACK * width) | (values > self.most + SLACK * width)
            recoded = len(values) >= SEVERAL and strange.any() and len(np.unique(values)) == 2
        else:
            floor = self.least - width if self.least < 0 else max(self.least - width, 0)
            strange = (values < floor) | (values > self.most + width)
            recoded = strange.sum() > len(values) / 2 and len(np.unique(values[strange])) >= SEVERAL
        if not strange.any():
            return
        example = values[strange.argmax()]
        finding = (
            f"Column {name!r} ran from {self.least:g} to {self.most:g} in training, but "
            f"{strange.sum()} of {len(values)} values lie far outside, as {example:g} does."
        )
        if recoded:
            raise ValueError(f"{finding} Give it in the units and coding of training.")
        warn(f"{finding} If that stands for a missing value, replace it with NaN.")

    def scaled(self, values: np.ndarray) -> np.ndarray:
        z = (np.where(np.isnan(values), self.fill, values) - self.centre) / self.scale
        return z / np.hypot(1, z / CLIP) if self.clip else z


def point_out_sentinels(name: str, values: np.ndarray) -> None:
    """Warn of a value such as -99 that stands alone, far from all the others."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < SEVERAL:
        return
    for value, others in (distinct[0], distinct[1:]), (distinct[-1], distinct[:-1]):
        if SENTINEL.fullmatch(f"{value:.12g}") and np.abs(others - value).min() > np.ptp(others):
            warn(
                f"Column {name!r} is {value:g} in {(values == value).sum()} rows, far from its "
                "other values. If that stands for a missing value, replace it with NaN."
            )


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
