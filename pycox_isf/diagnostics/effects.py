"""A model's hazard over time, and what changing one column does."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Inputs, Table, Vector
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.bands import margin
from .what_if import Outlook, banded, one_by_one, quantity, read_pair, some_rows, with_column

ROWS_FOR_BAND = 2000


def hazard_curve(
    model: Model,
    X: Inputs,
    times: Vector,
    *,
    cause: int | None = None,
    level: float = 0.9,
    count: Vector | None = None,
) -> pd.DataFrame:
    """The hazard over time, averaged over subjects.

    Arguments:
        model: a fitted model of any library.
        X: the subjects' features.
        times: rising times; the hazard is read between each and the next.
        cause: one of the competing causes; by default all together.
        level: the band's coverage.
        count: the subjects that each row of X stands for.

    Returns:
        `estimate`, `low` and `high` at the middle of each span. A model without draws has no band.
    """
    X = one_by_one(X, count)
    times = validation.rising_times(times)
    outlook = Outlook(as_predictor(model), cause)

    def log_hazard(curves: np.ndarray) -> np.ndarray:
        return _log_mean_steps(outlook, curves) - np.log(np.diff(times))

    estimate = log_hazard(outlook.curves(X, times))
    variants = outlook.draws(some_rows(X, ROWS_FOR_BAND), times)
    draws = ((weight, log_hazard(curves)) for weight, curves in variants)
    return np.exp(banded(estimate, margin(draws, level), _middles(times)))


def hazard_ratio(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: Vector,
    *,
    cause: int | None = None,
    level: float = 0.9,
    count: Vector | None = None,
) -> pd.DataFrame:
    """The ratio of mean hazards when one column changes; it is flat under proportional hazards.

    Arguments:
        model: a fitted model of any library.
        X: the subjects over whom each hazard is averaged.
        column: its name, or its number in an array.
        values: the reference, then the value to compare.
        times: rising times; the ratio is read between each and the next.
        cause: one of the competing causes; by default all together.
        level: the band's coverage.
        count: the subjects that each row of X stands for.

    Returns:
        `estimate`, `low` and `high` at the middle of each span; NaN where there is no hazard.
    """
    X = one_by_one(X, count)
    times = validation.rising_times(times)
    estimate, half = _contrast(model, X, column, values, times, cause, _log_mean_steps, level)
    return np.exp(banded(estimate, half, _middles(times)))


def survival_difference(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: Vector,
    *,
    cause: int | None = None,
    level: float = 0.9,
    count: Vector | None = None,
) -> pd.DataFrame:
    """The gain in mean survival when one column changes.

    Arguments:
        model: a fitted model of any library.
        X: the subjects over whom survival is averaged.
        column: its name, or its number in an array.
        values: the reference, then the value to compare.
        times: when to evaluate.
        cause: give the rise in this cause's incidence instead.
        level: the band's coverage.
        count: the subjects that each row of X stands for.

    Returns:
        `estimate`, `low` and `high` at each time.
    """
    X = one_by_one(X, count)
    times = validation.numbers(times, "times")
    estimate, half = _contrast(model, X, column, values, times, cause, _mean_risk, level)
    table = banded(-estimate if cause is None else estimate, half, pd.Index(times, name="time"))
    return table.rename_axis(columns=quantity(cause))


def _contrast(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: np.ndarray,
    cause: int | None,
    read: Callable[[Outlook, np.ndarray], np.ndarray],
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """How what `read` finds changes between the two values, and half the width of its band."""
    before, after = (with_column(X, column, value) for value in read_pair(values))
    outlook = Outlook(as_predictor(model).for_contrast(before, after), cause)

    def change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return read(outlook, new) - read(outlook, old)

    estimate = change(outlook.curves(before, times), outlook.curves(after, times))
    draws_before = outlook.draws(some_rows(before, ROWS_FOR_BAND), times)
    draws_after = outlook.draws(some_rows(after, ROWS_FOR_BAND), times)
    pairs = zip(draws_before, draws_after, strict=True)
    draws = ((weight, change(old, new)) for (weight, old), (_, new) in pairs)
    return estimate, margin(draws, level)


def _mean_risk(outlook: Outlook, curves: np.ndarray) -> np.ndarray:
    return outlook.risk(curves).mean(0)


def _log_mean_steps(outlook: Outlook, curves: np.ndarray) -> np.ndarray:
    # The mean comes first, since a forest's curve for one subject is often flat.
    steps = outlook.steps(curves).mean(0)
    return np.log(np.where(steps > 0, steps, np.nan))


def _middles(times: np.ndarray) -> pd.Index:
    return pd.Index((times[1:] + times[:-1]) / 2, name="time")
