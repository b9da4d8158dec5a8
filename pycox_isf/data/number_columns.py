"""How one column of numbers is filled and scaled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from .._utils.validation import warn
from .mistaken_columns import holds_dates

CLIP = 10.0  # Standard deviations.
FENCE = 5  # Interquartile ranges beyond the quartiles, where a value stops widening the scale.
NUMERIC = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"
# As "unknown" is often written.
SENTINELS = -9999, -999.9, -999, -99, -88, -9, -1, 9, 88, 98, 99, 888, 998, 999, 9999, 99999
SLACK = 1e-4  # Of the range, for values that have been through float32.
WILD = 20  # Ranges above the greatest value of training.
FEW_VALUES = 4
MANY_VALUES = 10  # Values that show how a column is coded.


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
        if len(values) >= MANY_VALUES and np.isnan(values).all():
            warn(f"Column {name!r} is missing in every row, and counts as its median in training.")
        values = values[~np.isnan(values)]
        outside = (values < self.least - SLACK * width) | (values > self.most + SLACK * width)
        if self.binary:
            # A value between the two, such as their mean, is a fair question.
            neither = np.minimum(abs(values - self.least), abs(values - self.most)) > SLACK * width
            other_pair = len(values) >= MANY_VALUES and len(np.unique(values)) == 2
            strange = neither if other_pair else outside
            unexplained = (strange & ~_are_sentinels(values)).sum()
            recoded = unexplained >= (1 if other_pair else max(MANY_VALUES, len(values) / 2))
        else:
            floor = self.least - width if self.least < 0 else max(self.least - width, 0)
            recoded = self._in_other_units(values, width)
            # A skewed column has long tails of its own.
            reach = np.where(_are_sentinels(values), 1, WILD) * width
            strange = outside if recoded else (values < floor) | (values > self.most + reach)
            strange = outside if outside.all() and len(values) >= MANY_VALUES else strange
        if not strange.any():
            return
        example = values[strange.argmax()]
        finding = (
            f"Column {name!r} ran from {self.least:g} to {self.most:g} in training, but "
            f"{strange.sum()} of {len(values)} values are unlike that, as {example:g} is."
        )
        if recoded:
            raise ValueError(f"{finding} Give it in the units and coding of training.")
        warn(f"{finding} If that stands for a missing value, replace it with NaN.")

    def _in_other_units(self, values: np.ndarray, width: float) -> bool:
        """Units multiply, while a drift, as of calendar years, only adds."""
        lowest = self.least / 2 if self.least > 0 else self.least - width
        highest = self.most + max(width, abs(self.most))
        far = values[(values < lowest) | (values > highest)]
        far = far[~_are_sentinels(far)]
        return len(far) >= max(MANY_VALUES, len(values) / 2) and np.ptp(far) > 0

    def scaled(self, values: np.ndarray) -> np.ndarray:
        z = (np.where(np.isnan(values), self.fill, values) - self.centre) / self.scale
        return z / np.hypot(1, z / CLIP) if self.clip else z


def _are_sentinels(values: np.ndarray) -> np.ndarray:
    return np.isin(values, SENTINELS)


def point_out_sentinels(name: str, values: np.ndarray) -> None:
    """Warn of a value such as -99 that stands alone, far from all the others."""
    distinct = np.unique(values[~np.isnan(values)])
    others = distinct[~_are_sentinels(distinct)]
    if len(others) < FEW_VALUES:
        return
    for value in distinct[_are_sentinels(distinct)]:
        if np.abs(others - value).min() > np.ptp(others) or value < 0 <= others.min() - 1:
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
