"""A model's hazard over time, and what changing one column does."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Inputs, Table, Vector
from ..data.frames import as_pandas
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.bands import cumulative_hazard, margin


def hazard_curve(model: Model, X: Inputs, times: Vector, *, level: float = 0.9) -> pd.DataFrame:
    """The hazard over time, averaged over subjects.

    Arguments:
        model: a fitted model of any library.
        X: the subjects' features.
        times: rising times; the hazard is read between each and the next.
        level: the band's coverage.

    Returns:
        `estimate`, `low` and `high` at the middle of each span. A model without draws has no band.
    """
    times = validation.rising_times(times)
    predictor = as_predictor(model)

    def log_hazard(surv: np.ndarray) -> np.ndarray:
        return _log_mean_steps(surv) - np.log(np.diff(times))

    estimate = log_hazard(predictor.survival(X, times))
    draws = ((weight, log_hazard(surv)) for weight, surv in predictor.draws(X, times))
    return np.exp(_banded(estimate, margin(draws, level), _middles(times)))


def hazard_ratio(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: Vector,
    *,
    level: float = 0.9,
) -> pd.DataFrame:
    """The ratio of mean hazards when one column changes; it is flat under proportional hazards.

    Arguments:
        model: a fitted model of any library.
        X: the subjects over whom each hazard is averaged.
        column: its name, or its number in an array.
        values: the reference, then the value to compare.
        times: rising times; the ratio is read between each and the next.
        level: the band's coverage.

    Returns:
        `estimate`, `low` and `high` at the middle of each span; NaN where there is no hazard.
    """
    times = validation.rising_times(times)
    estimate, half = _contrast(model, X, column, values, times, _log_mean_steps, level)
    return np.exp(_banded(estimate, half, _middles(times)))


def survival_difference(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: Vector,
    *,
    level: float = 0.9,
) -> pd.DataFrame:
    """The gain in mean survival when one column changes.

    Arguments:
        model: a fitted model of any library.
        X: the subjects over whom survival is averaged.
        column: its name, or its number in an array.
        values: the reference, then the value to compare.
        times: when to evaluate.
        level: the band's coverage.

    Returns:
        `estimate`, `low` and `high` at each time.
    """
    times = validation.numbers(times, "times")
    estimate, half = _contrast(model, X, column, values, times, _mean_curve, level)
    return _banded(estimate, half, times)


def _contrast(
    model: Model,
    X: Table,
    column: Hashable,
    values: Sequence[object],
    times: np.ndarray,
    read: Callable[[np.ndarray], np.ndarray],
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """How `read(survival)` changes between the two values, and half the width of its band."""
    if not pd.api.types.is_list_like(values) or len(values) != 2:
        raise ValueError("`values` must be a pair: the reference, then the value to compare.")
    before, after = (_with_column(X, column, value) for value in values)
    predictor = as_predictor(model).for_contrast(before, after)
    estimate = read(predictor.survival(after, times)) - read(predictor.survival(before, times))
    pairs = zip(predictor.draws(before, times), predictor.draws(after, times), strict=True)
    draws = ((weight, read(new) - read(old)) for (weight, old), (_, new) in pairs)
    return estimate, margin(draws, level)


def _with_column(X: Table, column: Hashable, value: object) -> Table:
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame):
        validation.choice(column, "column", tuple(X.columns))
        changed = X.copy()
        changed[column] = value
    elif isinstance(X, tuple) or not isinstance(column, int | np.integer):
        raise TypeError("Give X as a DataFrame with a column's name, or an array with its number.")
    else:
        changed = np.array(X, np.result_type(np.asarray(X), np.float32))
        changed[:, column] = value
    return changed


def _mean_curve(surv: np.ndarray) -> np.ndarray:
    return surv.mean(0)


def _log_mean_steps(surv: np.ndarray) -> np.ndarray:
    # The mean comes first, since a forest's curve for one subject is often flat.
    steps = np.diff(cumulative_hazard(surv)).mean(0)
    return np.log(np.where(steps > 0, steps, np.nan))


def _banded(estimate: np.ndarray, half: np.ndarray, times: np.ndarray) -> pd.DataFrame:
    table = {"estimate": estimate, "low": estimate - half, "high": estimate + half}
    return pd.DataFrame(table, pd.Index(times, name="time"))


def _middles(times: np.ndarray) -> np.ndarray:
    return (times[1:] + times[:-1]) / 2
