"""Numbers that are not what they seem: marks for "unknown", and columns in another coding."""

from dataclasses import dataclass

import numpy as np

from .._utils.validation import warn

# As "unknown" is often written.
SENTINELS = -9999, -999.9, -999, -99, -88, -9, -1, 9, 88, 98, 99, 888, 998, 999, 9999, 99999
ADVICE = "If that stands for a missing value, replace it with NaN."
SLACK = 1e-4  # Of the range, for values that have been through float32.
WILD = 20  # Lengths of the top tenth of training's values: further than a column's own tail goes.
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

    def check(self, name: str, values: np.ndarray) -> None:
        """Point out values far from those of training, and refuse a column in another coding."""
        if not 0 < self._width < np.inf:
            return
        if len(values) < MANY_VALUES and not self._outside(values).any():
            return
        if len(values) >= MANY_VALUES and np.isnan(values).all():
            warn(f"Column {name!r} is missing in every row, and counts as its median in training.")
        values = values[~np.isnan(values)]
        strange, recoded = (self._judge_flags if self.binary else self._judge_measures)(values)
        if not strange.any():
            return
        finding = (
            f"Column {name!r} ran from {self.least:g} to {self.most:g} in training, but "
            f"{strange.sum()} of {len(values)} values are unlike that, such as "
            f"{values[strange.argmax()]:g}."
        )
        if recoded:
            raise ValueError(f"{finding} Give it in the units and coding of training.")
        warn(f"{finding} {ADVICE}")

    @property
    def _width(self) -> float:
        return self.most - self.least

    def _outside(self, values: np.ndarray) -> np.ndarray:
        slack = SLACK * self._width
        return (values < self.least - slack) | (values > self.most + slack)

    def _judge_flags(self, values: np.ndarray) -> tuple[np.ndarray, bool]:
        """Which values are strange, and whether the column is in another coding."""
        if len(values) >= MANY_VALUES and len(np.unique(values)) == 2:
            distance = np.minimum(abs(values - self.least), abs(values - self.most))
            strange = distance > SLACK * self._width
            return strange, not np.isin(values[strange], SENTINELS).all()
        strange = self._outside(values)  # A value between the two, such as their mean, is fair.
        return strange, _are_most(values, strange)

    def _judge_measures(self, values: np.ndarray) -> tuple[np.ndarray, bool]:
        """Which values are strange, and whether the column is in other units."""
        # Units multiply, while a drift, as of calendar years, only adds.
        lowest = self.least / 2 if self.least > 0 else self.least - self._width
        highest = self.most + max(self._width, abs(self.most))
        far = (values < lowest) | (values > highest)
        recoded = _are_most(values, far) and np.ptp(values[far]) > 0
        outside = self._outside(values)
        if recoded or (len(values) >= MANY_VALUES and outside.all()):
            return outside, recoded

        floor = self.least - self._width
        if self.least >= 0:
            floor = max(floor, 0)
        reach = max(self._width, WILD * (self.most - self.high))
        ceiling = self.most + np.where(np.isin(values, SENTINELS), self._width, reach)
        return (values < floor) | (values > ceiling), False


def _are_most(values: np.ndarray, chosen: np.ndarray) -> bool:
    unexplained = chosen & ~np.isin(values, SENTINELS)
    return unexplained.sum() >= max(MANY_VALUES, len(values) / 2)
