"""Numbers that are not what they seem: marks for "unknown", and columns in other units."""

from dataclasses import dataclass

import numpy as np

from .._utils.validation import warn

# As "unknown" is often written.
SENTINELS = -9999, -999.9, -999, -99, -88, -9, -1, 9, 88, 98, 99, 888, 998, 999, 9999, 99999
ADVICE = "If that stands for a missing value, replace it with NaN."
SLACK = 1e-4  # Of the range, for values that have been through float32.
WILD = 20  # Lengths of the top tenth of training's values: further than a column's own tail goes.
MAGNITUDE = 10
FEW_VALUES = 4
MANY_VALUES = 10  # Enough to show how a column is coded.


def point_out_sentinels(name: str, values: np.ndarray) -> None:
    """Warn of a value such as -99 that stands alone, far from all the others."""
    distinct = np.unique(values[~np.isnan(values)])
    marks = np.isin(distinct, SENTINELS)
    others = distinct[~marks]
    if len(others) < FEW_VALUES:
        return
    for value in distinct[marks]:
        alone = np.abs(others - value).min() > np.ptp(others)
        only_negative = value < 0 and others.min() >= 1
        if alone or only_negative:
            rows = (values == value).sum()
            warn(f"Column {name!r} is {value:g} in {rows} rows, far from the rest. {ADVICE}")


@dataclass(frozen=True)
class TrainingRange:
    least: float
    most: float
    binary: bool
    high: float  # Where the top tenth begins.
    size: float  # The usual magnitude of a value other than 0.

    def check(self, name: str, values: np.ndarray) -> None:
        """Point out values far from those of training, and refuse a column in other units."""
        width = self.most - self.least
        if not 0 < width < np.inf:
            return
        many = len(values) >= MANY_VALUES
        if many and np.isnan(values).all():
            warn(f"Column {name!r} is missing in every row, and counts as its median in training.")
        outside = (values < self.least - SLACK * width) | (values > self.most + SLACK * width)
        if not outside.any():
            return
        recoded = self._in_other_units(values)
        shifted = many and (outside | np.isnan(values)).all()
        strange = outside if self.binary or recoded or shifted else self._far(values, width)
        if not strange.any():
            return
        finding = (
            f"Column {name!r} ran from {self.least:g} to {self.most:g} in training, but "
            f"{strange.sum()} of {len(values)} values are unlike that, such as "
            f"{values[strange.argmax()]:g}."
        )
        if recoded:
            raise ValueError(f"{finding} Give it in the units and coding of training.")
        warn(f"{finding} The model extrapolates. Check the units and coding. {ADVICE}")

    def _in_other_units(self, values: np.ndarray) -> bool:
        """Whether the usual value is an order of magnitude off, and well outside the range."""
        sizes = np.abs(values[~np.isnan(values) & ~np.isin(values, SENTINELS)])
        if len(sizes) < MANY_VALUES or not np.ptp(sizes):
            return False
        size = np.median(sizes)
        too_large = size > max(MAGNITUDE * self.size, 2 * self.most, -2 * self.least)
        return too_large or 0 < size < min(self.size / MAGNITUDE, self.least / 2)

    def _far(self, values: np.ndarray, width: float) -> np.ndarray:
        floor = max(self.least - width, 0) if self.least >= 0 else self.least - width
        reach = max(width, WILD * (self.most - self.high))
        ceiling = self.most + np.where(np.isin(values, SENTINELS), width, reach)
        return (values < floor) | (values > ceiling)
