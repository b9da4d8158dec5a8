"""Ask a model about a table in which one column has been changed."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Inputs, Table, Vector
from ..data.frames import as_pandas
from ..data.outcomes import read_counts, repeated_rows
from ..data.trees import row_count, take
from ..evaluation.adapters import Predictor
from ..evaluation.bands import Draw
from ..evaluation.binned import Predicted
from ..evaluation.curve_frames import cumulative_hazard


@dataclass(frozen=True)
class Outlook:
    """A model's curves for one cause, or for any. `risk` and `steps` read what the others give."""

    predictor: Predictor
    cause: int | None

    def curves(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        if self.cause is None:
            return self.predictor.survival(X, times)
        incidence = self.predictor.incidence(X, times)
        if validation.count(self.cause, "cause") > incidence.shape[1]:
            raise ValueError(f"The model was fitted to no event of cause {self.cause}.")
        return incidence

    def draws(self, X: Inputs, times: np.ndarray) -> Iterable[Draw]:
        return self.predictor.draws(X, times, by_cause=self.cause is not None)

    def risk(self, curves: np.ndarray) -> np.ndarray:
        """[subjects, times]."""
        return 1 - curves if self.cause is None else curves[:, self.cause - 1]

    def steps(self, curves: np.ndarray) -> np.ndarray:
        """The cumulative hazard from each time to the next."""
        if self.cause is None:
            return np.diff(cumulative_hazard(curves))
        return Predicted(1 - curves.sum(1), curves).steps[:, self.cause - 1].numpy()


def column_of(X: Table, column: Hashable) -> pd.Series:
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame):
        validation.choice(column, "column", tuple(X.columns))
        return X[column]
    if isinstance(X, tuple | dict) or not isinstance(column, int | np.integer):
        raise TypeError("Give X as a DataFrame with a column's name, or an array with its number.")
    return pd.Series(validation.as_array(X)[:, column]).infer_objects()


def with_column(X: Table, column: Hashable, values: object) -> Table:
    """A copy of X, with one value for all rows or an array of them."""
    X = as_pandas(X)
    column_of(X, column)  # It must exist.
    if not isinstance(X, pd.DataFrame):
        given = validation.as_array(X)
        changed = given.astype(np.result_type(given, np.float32))
        changed[:, cast(int, column)] = values
        return changed
    changed = X.copy()
    changed[column] = values
    kind = X[column].dtype
    # An encoder in a Pipeline needs the same categories.
    if kind == "category" and pd.api.types.is_scalar(values) and values in kind.categories:
        changed[column] = changed[column].astype(kind)
    return changed


def one_by_one(X: Inputs, count: Vector | None) -> Inputs:
    """A row for each subject."""
    validation.same_order(X, count)
    X = as_pandas(X)
    return X if count is None else take(X, repeated_rows(read_counts(count, row_count(X))))


def some_rows(X: Inputs, most: int) -> Inputs:
    """The same ones each time. A band costs many predictions, and a sample shows its width."""
    rows = row_count(X)
    if rows <= most:
        return X
    return take(as_pandas(X), np.random.default_rng(0).choice(rows, most, replace=False))


def read_pair(values: Sequence[object]) -> tuple[object, object]:
    if not pd.api.types.is_list_like(values) or not len(values) == len(set(values)) == 2:
        raise ValueError("`values` must be a pair: the reference, then the value to compare.")
    reference, compared = values
    return reference, compared


def banded(estimate: np.ndarray, half: np.ndarray, index: pd.Index) -> pd.DataFrame:
    table = {"estimate": estimate, "low": estimate - half, "high": estimate + half}
    return pd.DataFrame(table, index)


def quantity(cause: int | None, rmst: bool = False) -> str:
    """What an effect is a difference in. It names the columns of its table, and its plot's axis."""
    if cause is None:
        return "restricted mean survival time" if rmst else "survival"
    return f"time lost to cause {cause}" if rmst else f"incidence of cause {cause}"
