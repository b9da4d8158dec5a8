"""Validators for what users pass in. An error names the first bad row and the remedy."""

import sys
import warnings
from collections.abc import Container, Iterable, Sized
from itertools import combinations
from numbers import Real

import numpy as np
import pandas as pd
import torch

from .types import Vector

PACKAGE = __name__.partition(".")[0]


class NoScore(ValueError):
    """These rows cannot have a score, whatever the model."""


def as_array(values: object) -> np.ndarray:
    """`values` as an array, with NaN for whatever is masked or missing."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    array = np.asarray(values)
    return np.where(pd.isna(array), np.nan, array) if array.dtype == object else array


def numbers(values: Vector, name: str) -> np.ndarray:
    """`values` as a float64 vector, read by position, with NaN where one is missing."""
    array = as_array(values)
    if array.dtype.kind in "mM":
        raise TypeError(
            f"`{name}` holds dates or time spans. Give numbers in a unit of your choice, "
            "such as (end - start) / pd.Timedelta(days=1)."
        )
    if array.ndim > 1 and array.size != len(array):
        raise ValueError(f"`{name}` must be one column, but has shape {array.shape}.")
    try:
        return array.astype(np.float64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must hold numbers ({error}). Recode it first.") from None


def leading_axes(values: object) -> tuple[int, ...]:
    """The shape of some outcomes. A single column is a vector."""
    shape = as_array(values).shape
    return shape[:1] if shape[1:] == (1,) else shape


def of_shape(values: object, shape: tuple[int, ...]) -> np.ndarray:
    array = as_array(values)
    if array.shape != shape:
        raise ValueError(f"Shapes differ: {array.shape} and {shape}. Give one value an outcome.")
    return array


def non_negative(values: Vector, name: str) -> np.ndarray:
    array = numbers(values, name)
    refuse(
        ~(np.isfinite(array) & (array >= 0)),
        f"`{name}` is negative, infinite or missing (NaN)",
        "Correct or drop those rows.",
        **{name: array},
    )
    return array


def one_time(value: float, name: str) -> np.ndarray:
    """As a vector of one."""
    if np.ndim(value):
        raise ValueError(f"`{name}` must be one time, not {value}.")
    return non_negative(value, name)


def rising_times(values: Vector) -> np.ndarray:
    times = non_negative(values, "times")
    if len(times) < 2 or (np.diff(times) <= 0).any():
        raise ValueError("Give two or more rising times: hazards are read between them.")
    return times


def same_length(**columns: Sized | int) -> None:
    """Raise unless all `columns`, or their stated numbers of rows, are equally long."""
    lengths = {name: rows if isinstance(rows, int) else len(rows) for name, rows in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"`{name}` has {length}" for name, length in lengths.items())
        raise ValueError(f"Lengths differ: {found}. Give one value per row in each.")


def same_order(*values: object) -> None:
    """Raise if pandas objects, which are read by position, hold the same labels in other orders."""
    for first, other in combinations(_indexes(values), 2):
        if len(first) == len(other) and not first.equals(other) and first.isin(other).all():
            raise ValueError(
                "Rows are matched by position, but these inputs have the same index labels in "
                "different orders. Align them with .loc, or pass arrays if positions are right."
            )


def _indexes(value: object) -> list[pd.Index]:
    if isinstance(value, dict):
        return _indexes(tuple(value.values()))
    if isinstance(value, tuple):
        return [index for item in value for index in _indexes(item)]
    return [value.index] if isinstance(value, pd.Series | pd.DataFrame) else []


def refuse(bad: np.ndarray, problem: str, remedy: str, **shown: np.ndarray) -> None:
    """Raise if any row is `bad`, quoting the first one's `shown` values."""
    if bad.any():
        row = int(bad.argmax())
        values = ", ".join(f"{name}={column[row]}" for name, column in shown.items())
        raise ValueError(
            f"{problem} in {bad.sum()} of {len(bad)} rows, first in row {row} ({values}). {remedy}"
        )


def count(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def probability(value: float, name: str) -> float:
    if not (isinstance(value, Real) and 0 < value < 1):
        raise ValueError(f"`{name}` must lie between 0 and 1, not {value}.")
    return value


def central_interval(level: float) -> tuple[float, float]:
    """The two quantiles that bound the central share `level`."""
    tail = (1 - probability(level, "level")) / 2
    return tail, 1 - tail


def choice(value: object, name: str, options: tuple[object, ...]) -> None:
    if value not in options:
        raise ValueError(f"`{name}` must be one of {options}, not {value!r}.")


def check_known(names: Iterable[str], known: Container[str], what: str) -> None:
    """Raise if a saved model holds something that would otherwise be dropped."""
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"The saved {what} has {unknown}, which the installed packages do not know. "
            "Upgrade pycox_isf and torch."
        )


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == PACKAGE:
        frame = frame.f_back
        level += 1
    warnings.warn(message, UserWarning, stacklevel=level)
