"""What drives a model's predictions."""

from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np
import pandas as pd
import torch

from .._utils import validation
from .._utils.types import Seed, Table, Vector
from ..data.frames import as_pandas
from ..data.number_columns import holds_numbers
from ..data.outcomes import Outcomes, OutcomesLike, read_subjects
from ..data.trees import row_count, take
from ..data.weights import read_scored
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.bands import margin
from ..evaluation.binned import Bins, per_subject
from ..evaluation.influence import RISK, Units, differentiating
from ..evaluation.recalibration import cloglog
from .what_if import Outlook, banded, column_of, one_by_one, some_rows, with_column

SHOWN_QUANTILES = np.linspace(0.025, 0.975, 20)
SHOWN_LEVELS = 20  # The commonest.
ROWS_FOR_BAND = 200


@differentiating()
def importance(
    model: Model,
    X: Table,
    y: OutcomesLike,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    groups: Vector | None = None,
    repeats: int = 5,
    level: float = 0.95,
    seed: Seed = 0,
) -> pd.DataFrame:
    """The log-likelihood per subject that is lost when a column is shuffled.

    It tells what this model relies on. Columns that stand in for each other share their part.

    Arguments:
        model: a fitted model of any library.
        X: rows that the model has not seen.
        y: their outcomes, of any kind.
        cause: judge the hazard of this competing cause alone; by default those of all.
        weights: sampling or importance weights, on any scale.
        groups: a label shared by rows that depend on each other, which widens the intervals.
        repeats: the shuffles of each column.
        level: the intervals' coverage.
        seed: decides the shuffles.

    Returns:
        `estimate`, `low` and `high` of each column, from the most important.
    """
    validation.same_order(X, y, weights, groups)
    outcomes, totals = read_scored(Outcomes.read(y), weights)
    labels = None if groups is None else read_subjects(groups, "group")[1]
    validation.same_length(X=row_count(X), y=outcomes, groups=totals if labels is None else labels)
    outcomes.check_cause(cause)
    each = totals / outcomes.counts.clip(1)
    sources, outcomes = outcomes.one_by_one()  # Each subject gets values of its own.
    X = cast(Table, take(as_pandas(X), sources))
    totals = each[sources]
    units = Units(outcomes, totals, None if labels is None else labels[sources])
    predictor = as_predictor(model)
    bins = Bins.lay(outcomes)
    shape = validation.count(repeats, "repeats"), len(totals)
    donors = np.random.default_rng(seed).choice(len(totals), shape, p=totals / totals.sum())

    def log_likelihood(table: Table) -> torch.Tensor:
        return bins.log_likelihood(bins.read(predictor, table, cause).steps, cause)

    whole = log_likelihood(X)
    losses = {}
    for name in X.columns if isinstance(X, pd.DataFrame) else range(np.shape(X)[1]):
        values = column_of(X, name).array
        shuffled = sum(log_likelihood(with_column(X, name, values.take(rows))) for rows in donors)
        lost = per_subject(whole - shuffled / repeats, units.weights, outcomes)
        losses[name] = units.estimate(lost).interval(level)
    table = pd.DataFrame(losses, ["estimate", "low", "high"]).T
    return table.sort_values("estimate", ascending=False)


def partial_effect(
    model: Model,
    X: Table,
    column: Hashable,
    horizon: float,
    *,
    values: Sequence[object] | None = None,
    cause: int | None = None,
    level: float = 0.9,
    count: Vector | None = None,
) -> pd.DataFrame:
    """The mean predicted risk, were everyone to have each value of one column.

    Arguments:
        model: a fitted model of any library.
        X: the subjects over whom the risk is averaged.
        column: its name, or its number in an array.
        horizon: the time by which the event counts.
        values: by default, 20 quantiles of a number, or the commonest levels of a category.
        cause: one of the competing causes; by default any.
        level: the band's coverage.
        count: the subjects that each row of X stands for.

    Returns:
        `estimate`, `low` and `high` at each value. A model without draws has no band.
    """
    X = cast(Table, one_by_one(X, count))
    at = validation.one_time(horizon, "horizon")
    shown = pd.Index(_usual_values(column_of(X, column)) if values is None else values, name=column)
    outlook = Outlook(as_predictor(model), cause)
    some = cast(Table, some_rows(X, ROWS_FOR_BAND))

    def log_hazard(curves: np.ndarray) -> np.ndarray:
        return cloglog(outlook.risk(curves).mean())

    estimates = []
    halves = []
    for value in shown:
        estimates.append(log_hazard(outlook.curves(with_column(X, column, value), at)))
        draws = outlook.draws(with_column(some, column, value), at)
        halves.append(margin(((weight, log_hazard(curves)) for weight, curves in draws), level))
    return RISK.back(banded(np.array(estimates), np.array(halves), shown))


def _usual_values(column: pd.Series) -> np.ndarray | pd.Index:
    if holds_numbers(column) and column.nunique() > SHOWN_LEVELS:
        return column.dropna().astype(float).quantile(SHOWN_QUANTILES).unique()
    counts = column.value_counts()
    return counts[counts > 0].index[:SHOWN_LEVELS].sort_values()
