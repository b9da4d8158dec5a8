"""Validators for what users pass in. An error names the first bad row and the remedy."""

import sys
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch


def numbers(values: Any, name: str) -> np.ndarray:
    """`values` as a float64 vector, read by position, with NaN where one is missing."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
    array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
    if array.dtype.kind in "mM":
        raise TypeError(
            f"`{name}` holds dates or time spans. Give numbers in a unit of your choice, "
            "such as (end - start) / pd.Timedelta(days=1)."
        )
    if array.ndim > 1 and array.size != len(array):
        raise ValueError(f"`{name}` must be one column, but has shape {array.shape}.")
    if array.dtype == object:
        array = np.where(pd.isna(array), np.nan, array)
    try:
        return array.astype(np.float64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must hold numbers ({error}). Recode it first.") from None


def same_length(**columns: Any) -> None:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"`{name}` has {length}" for name, length in lengths.items())
        raise ValueError(f"Lengths differ: {found}. Give one value per row in each.")


def same_order(*tables: Any) -> None:
    """Warn if pandas objects, which are read by position, hold the same labels in other orders."""
    indexes = [getattr(table, "index", table) for table in tables]
    for first, other in pairwise(index for index in indexes if isinstance(index, pd.Index)):
        if len(first) == len(other) and not first.equals(other) and first.isin(other).all():
            warn(
                "Rows are matched by position, but these inputs have the same index labels in "
                "different orders. Align them with .loc, or pass arrays if positions are right."
            )


def refuse(bad: np.ndarray, problem: str, remedy: str, **shown: np.ndarray) -> None:
    """Raise if any row is `bad`, quoting the first one's `shown` values."""
    if bad.any():
        row = int(bad.argmax())
        values = ", ".join(f"{name}={column[row]}" for name, column in shown.items())
        raise ValueError(
            f"{problem} in {bad.sum()} of {len(bad)} rows, first in row {row} ({values}). {remedy}"
        )


def non_negative(values: Any, name: str) -> np.ndarray:
    array = numbers(values, name)
    refuse(
        ~(np.isfinite(array) & (array >= 0)),
        f"`{name}` is negative, infinite or missing (NaN)",
        "Correct or drop those rows.",
        **{name: array},
    )
    return array


def count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def probability(value: float, name: str) -> float:
    if not 0 < value < 1:
        raise ValueError(f"`{name}` must lie between 0 and 1, not {value}.")
    return value


def choice(value: Any, name: str, options: tuple[Any, ...]) -> None:
    if value not in options:
        raise ValueError(f"`{name}` must be one of {options}, not {value!r}.")


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__", "") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
