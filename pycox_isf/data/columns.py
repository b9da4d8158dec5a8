"""From a table as users hold it to a float matrix."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import TypedDict

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from .._utils.types import Table
from .frames import as_table
from .level_columns import UNSEEN, LevelColumn
from .number_columns import NumberColumn, as_floats, holds_numbers


class ColumnsState(TypedDict):
    """Plain data, so that a saved model holds no pickled object."""

    names: list[str]
    numbers: dict[str, dict]
    levels: dict[str, dict]


@dataclass(frozen=True)
class Columns:
    """Numbers first, scaled and filled; then indicators of two-valued columns, gaps and levels."""

    names: list[str]
    numbers: dict[str, NumberColumn]
    levels: dict[str, LevelColumn]

    @classmethod
    def fit(cls, X: Table, weights: np.ndarray | None = None, robust: bool = True) -> "Columns":
        """Learn each column's treatment; `robust` clips outliers softly."""
        table = as_table(X)
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()].tolist()
            raise ValueError(f"Columns {repeated} appear more than once. Give each its own name.")
        weights = np.ones(len(table)) if weights is None else weights
        columns = cls(list(table.columns), numbers={}, levels={})
        for name, column in table.items():
            if holds_numbers(column):
                if number := NumberColumn.learn(as_floats(column), weights, robust):
                    columns.numbers[name] = number
            elif levels := LevelColumn.learn(column):
                columns.levels[name] = levels
        return columns

    @classmethod
    def from_state(cls, state: ColumnsState) -> "Columns":
        numbers = {name: NumberColumn(**fields) for name, fields in state["numbers"].items()}
        levels = {name: LevelColumn(**fields) for name, fields in state["levels"].items()}
        return cls(state["names"], numbers, levels)

    def to_state(self) -> ColumnsState:
        numbers = {name: asdict(column) for name, column in self.numbers.items()}
        levels = {name: asdict(column) for name, column in self.levels.items()}
        return {"names": self.names, "numbers": numbers, "levels": levels}

    @property
    def continuous(self) -> int:
        """How many leading columns of the matrix are scaled numbers."""
        return sum(not number.binary for number in self.numbers.values())

    def check_level(self, name: Hashable, value: object) -> None:
        """Raise if `name` is a column of categories that never held `value`."""
        levels = self.levels.get(str(name))
        if levels and levels.codes(pd.Series([value])).item() == UNSEEN:
            raise ValueError(f"Column {name!r} has no level {value!r}; it has {levels.common}.")

    def transform(self, X: Table, full_rank: bool = False) -> np.ndarray:
        """The float32 matrix. `full_rank` leaves out each category's first level."""
        table = as_table(X, self.names)
        scaled: list[np.ndarray] = []
        flags: list[np.ndarray] = []
        for name, number in self.numbers.items():
            values = as_floats(table[name])
            (flags if number.binary else scaled).append(number.scaled(values))
            if number.gaps:
                flags.append(np.isnan(values))
        for name, levels in self.levels.items():
            indicators = levels.indicators(levels.codes(table[name])).T
            # Rare levels, being all zero, are a reference already.
            flags.extend(indicators[1:] if full_rank and not levels.rare else indicators)
        features = [*scaled, *flags] or [np.zeros(len(table))]
        return np.ascontiguousarray(np.array(features, np.float32).T)


def standardise(train: Table, test: Table) -> tuple[np.ndarray, np.ndarray]:
    """Both tables as other libraries' models need them: filled, of full rank and standardised."""
    columns = Columns.fit(train, robust=False)
    x_train = columns.transform(train, full_rank=True)
    x_test = columns.transform(test, full_rank=True)
    scaler = StandardScaler().fit(x_train)

    def scaled(x: np.ndarray) -> np.ndarray:
        return ((x - scaler.mean_) / scaler.scale_).astype(np.float32)

    return scaled(x_train), scaled(x_test)
