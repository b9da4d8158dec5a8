"""From a table as users hold it to a float matrix."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from .._utils.types import Table
from .._utils.validation import check_known
from .frames import as_table, refuse_repeated
from .level_columns import UNSEEN, LevelColumn
from .matrix import Matrix
from .mistaken_columns import refuse_subject_column
from .number_columns import NumberColumn, as_floats, holds_numbers
from .strange_numbers import point_out_sentinels

CELLS_AT_ONCE = 2**17


class ColumnsState(TypedDict):
    """Plain data, so that a saved model holds no pickled object."""

    names: list[str]
    numbers: dict[str, dict]
    levels: dict[str, dict]


class Layout(NamedTuple):
    """The column that each feature comes from. The ranks of `scaled` lie before `coded`."""

    scaled: list[str]
    flags: list[str]  # Two-valued columns, gaps and levels.
    coded: list[str]

    @property
    def linear(self) -> list[str]:
        return self.scaled + self.flags

    @property
    def numbering(self) -> dict[str, int]:
        """A number for each column in use."""
        return {name: k for k, name in enumerate(dict.fromkeys(self.linear + self.coded))}


@dataclass(frozen=True)
class Columns:
    """Each column's treatment. A column that says nothing is among the `names` alone."""

    names: list[str]
    numbers: dict[str, NumberColumn]
    levels: dict[str, LevelColumn]

    @classmethod
    def fit(
        cls,
        X: Table,
        weights: np.ndarray | None = None,
        subjects: np.ndarray | None = None,
        counts: np.ndarray | None = None,
        robust: bool = True,
    ) -> Columns:
        """Learn each column's treatment; `robust` clips outliers, adds ranks and pools no level."""
        table = as_table(X)
        refuse_repeated(list(table.columns))
        weights = np.ones(len(table)) if weights is None else weights
        columns = cls(list(table.columns), numbers={}, levels={})
        for name, column in table.items():
            if subjects is not None:
                refuse_subject_column(column, subjects)
            if holds_numbers(column):
                values = as_floats(column)
                point_out_sentinels(name, values)
                if number := NumberColumn.learn(values, weights, robust):
                    columns.numbers[name] = number
            elif levels := LevelColumn.learn(column, weights, subjects, counts, pooled=not robust):
                columns.levels[name] = levels
        return columns

    @classmethod
    def from_state(cls, state: ColumnsState) -> Columns:
        check_known(state, ColumnsState.__annotations__, "table")
        numbers = {
            name: _rebuild(NumberColumn, fields) for name, fields in state["numbers"].items()
        }
        levels = {name: _rebuild(LevelColumn, fields) for name, fields in state["levels"].items()}
        return cls(state["names"], numbers, levels)

    def to_state(self) -> ColumnsState:
        numbers = {name: asdict(column) for name, column in self.numbers.items()}
        levels = {name: asdict(column) for name, column in self.levels.items()}
        return {"names": self.names, "numbers": numbers, "levels": levels}

    @property
    def layout(self) -> Layout:
        layout = Layout([], [], [])
        for name, number in self.numbers.items():
            (layout.flags if number.binary else layout.scaled).append(name)
            if number.gaps:
                layout.flags.append(name)
        for name, levels in self.levels.items():
            if levels.coded:
                layout.coded.append(name)
            else:
                layout.flags.extend([name] * len(levels.common))
        return layout

    def check_level(self, name: Hashable, value: object) -> None:
        """Raise if `name` is a column of categories that never held `value`."""
        levels = self.levels.get(str(name))
        if levels and levels.codes(pd.Series([value])).item() == UNSEEN:
            raise ValueError(f"Column {name!r} has no level {value!r}; it has {levels.common}.")

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(list(self.numbers.values()), list(self.levels.values()))

    def transform(self, X: Table) -> np.ndarray:
        """The float32 matrix of a table that has been checked against training."""
        return _in_runs(self.matrix, self.read(X))

    def read(self, X: Table, checked: bool = True) -> Tensor:
        """The cells [n, columns] of those in use: numbers as floats, then levels as their codes."""
        table = as_table(X, self.names)
        given = dict(table.items())
        cells = np.empty((len(self.numbers) + len(self.levels), len(table)))
        for place, (name, number) in enumerate(self.numbers.items()):
            cells[place] = values = as_floats(given[name])
            if checked:
                number.check(name, values)
        for place, (name, levels) in enumerate(self.levels.items(), len(self.numbers)):
            cells[place] = codes = levels.codes(given[name])
            if checked:
                levels.check(given[name], codes)
        return torch.from_numpy(cells).T


def _in_runs(matrix: Matrix, cells: Tensor) -> np.ndarray:
    rows = max(1, CELLS_AT_ONCE // max(cells.shape[1], 1))
    return torch.cat([matrix(run) for run in cells.split(rows)]).numpy()


def _rebuild[Column: (NumberColumn, LevelColumn)](kind: type[Column], fields: dict) -> Column:
    check_known(fields, kind.__annotations__, "column")
    return kind(**fields)


def standardise(train: Table, test: Table) -> tuple[np.ndarray, np.ndarray]:
    """Two parts of one table, filled, of full rank and standardised, for other libraries."""
    columns = Columns.fit(train, robust=False)
    matrix = Matrix(list(columns.numbers.values()), list(columns.levels.values()), full_rank=True)
    x_train, x_test = (
        _in_runs(matrix, columns.read(part, checked=False)) for part in (train, test)
    )
    scaler = StandardScaler().fit(x_train)

    def scaled(x: np.ndarray) -> np.ndarray:
        return ((x - scaler.mean_) / scaler.scale_).astype(np.float32)

    return scaled(x_train), scaled(x_test)
