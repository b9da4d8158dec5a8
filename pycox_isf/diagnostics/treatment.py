"""The effect of a treatment, by cross-fitted augmented inverse-probability weighting."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from .._utils import validation
from .._utils.types import Table, Vector
from ..data.columns import standardise
from ..data.folds import split_folds
from ..data.frames import as_pandas
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from ..data.trees import take
from ..evaluation.censoring import Censoring
from ..evaluation.influence import Estimate
from .leftovers import refit
from .propensity import propensities
from .residuals import Models
from .what_if import column_of, quantity, read_pair, with_column

FEWEST_IN_ARM = 20
LEAST_CHANCE = 0.04  # Of a treatment, as a share of its mean chance.
LEAST_FOLLOWED = 0.04
MOST_UNLIKELY = 0.05  # The share of subjects who may fall below either.
AREA_STEPS = 200


def treatment_effect(
    estimator: BaseEstimator,
    X: Table,
    y: OutcomesLike,
    column: Hashable,
    values: Sequence[object],
    times: Vector,
    level: float = 0.95,
    *,
    rmst: bool = False,
    cause: int | None = None,
    propensity: BaseEstimator | None = None,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """The gain in survival if all had one treatment rather than another, doubly robust.

    It concerns the subjects who had either one. It assumes that they are independent, that X holds
    every common cause of treatment and outcome and nothing that the treatment affects, that each
    could have had either treatment, and that censoring is unrelated to the outcome given X. It is
    then consistent if the outcome's model is right, or else those of treatment and censoring.
    It refuses data in which many had almost no chance of a treatment, or of being followed to the
    last time. Where a few had, their weights are capped.

    Arguments:
        estimator: an unfitted one, such as `ISFEstimator()`. It models the outcome and, apart from
            that, the censoring.
        X: the table, with the treatment among its columns.
        y: right-censored outcomes or competing risks, timed from the start of treatment.
        column: the treatment's name, or its number in an array.
        values: the reference, then the treatment to compare.
        times: when to evaluate.
        level: the intervals' coverage.
        rmst: give the area under the curve up to each time instead.
        cause: give the rise in this cause's incidence instead or, with `rmst`, in the time lost
            to it. The estimator must then take competing risks.
        propensity: a scikit-learn classifier of the treatment, from the other columns as numbers.
            By default, a blend of logistic regression, splines and boosted trees.
        folds: each subject's models are fitted on the other folds.
        seed: decides the folds, and the fits of an estimator without a `random_state`.

    Returns:
        `estimate`, `low` and `high` at each time.
    """
    validation.same_order(X, y)
    validation.central_interval(level)
    pair = read_pair(values)
    X, outcomes, treated = _two_arms(as_pandas(X), Outcomes.read(y), column, pair)
    outcomes.check_cause(cause)
    if cause is None:
        outcomes = replace(outcomes, cause=None)
    asked = validation.non_negative(times, "times")
    if not asked.any():
        raise ValueError("Give at least one of `times` after 0.")
    ends = tie_to(asked, np.unique(outcomes.lower))
    for value, arm in zip(pair, (~treated, treated), strict=True):
        _check_followed(Censoring(outcomes[arm]).chance(ends.max()), ends.max(), value)
    settings = estimator.get_params()
    unseeded = [
        name for name in settings if name.endswith("random_state") and settings[name] is None
    ]
    estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))

    # Folds that are balanced in treatment too.
    splits = split_folds(replace(outcomes, cause=2 * outcomes.events + treated), folds, seed=seed)
    others, _ = standardise(*[with_column(X, column, 0)] * 2)
    chances = _with_overlap(propensities(others, treated, splits, propensity), treated, pair)

    edges = np.union1d(ends, np.linspace(0, ends.max(), AREA_STEPS + 1))
    at = (edges[1:] + edges[:-1]) / 2 if rmst else ends
    models = Models(estimator, X, outcomes, cause, at)
    effects = np.empty((len(treated), len(at)))
    residuals = np.empty_like(effects)
    followed = np.empty(len(treated))
    for train, test in splits:
        table = take(X, test)
        outlook = models.of_outcome(train)
        control, active = (
            outlook.risk(outlook.curves(with_column(table, column, v), at)) for v in pair
        )
        effects[test] = active - control
        residuals[test], followed[test] = models.residuals(outlook, train, test)
    for value, arm in zip(pair, (~treated, treated), strict=True):
        _check_followed(followed[arm], ends.max(), value)
    missed, residuals = refit(others, treated, residuals)
    signed = np.where(treated, 1 / chances, -1 / (1 - chances))
    effects += missed + signed[:, None] * residuals

    if rmst:
        areas = np.pad((effects * np.diff(edges)).cumsum(1), [(0, 0), (1, 0)])
        effects = areas[:, np.searchsorted(edges, ends)]
    effects = -effects if cause is None else effects
    mean = effects.mean(0)
    limits = Estimate(mean, (effects - mean).T / len(effects), len(effects)).interval(level)
    columns = pd.Index(["estimate", "low", "high"], name=quantity(cause, rmst))
    return pd.DataFrame(limits.T, pd.Index(asked, name="time"), columns)


def _two_arms(
    X: Table, y: Outcomes, column: Hashable, pair: tuple[object, object]
) -> tuple[Table, Outcomes, np.ndarray]:
    """The subjects who had either value, and which had the second."""
    given = column_of(X, column)
    validation.same_length(X=given, y=y)
    y.require_status("treatment_effect")
    validation.refuse(
        y.entry > 0,
        "Entry is delayed",
        "Late entrants are the survivors of their treatment, so their covariates no longer show "
        "how it was given. Time everyone from the start of treatment.",
        entry=y.entry,
    )
    sources, y = y.one_by_one()  # The subjects of one row go to different folds.
    arms = [given.isin([value]).to_numpy()[sources] for value in pair]
    for value, arm in zip(pair, arms, strict=True):
        if arm.sum() < FEWEST_IN_ARM:
            raise ValueError(
                f"Column {column!r} is {value!r} in {arm.sum()} rows, and {FEWEST_IN_ARM} are "
                "needed. Give two of its values; divide a dose into groups first."
            )
    rows = np.flatnonzero(arms[0] | arms[1])
    X = take(X if isinstance(X, pd.DataFrame) else validation.as_array(X), sources[rows])
    if given.dtype == "category":
        X = with_column(X, column, given.array.take(sources[rows]).remove_unused_categories())
    return X, y[rows], arms[1][rows]


def _with_overlap(
    chances: np.ndarray, treated: np.ndarray, pair: tuple[object, object]
) -> np.ndarray:
    least = LEAST_CHANCE * treated.mean()
    most = 1 - LEAST_CHANCE * (1 - treated.mean())
    for value, unlikely in zip(pair, (chances > most, chances < least), strict=True):
        if unlikely.mean() > MOST_UNLIKELY:
            raise ValueError(
                f"The arms overlap poorly: given their other columns, {unlikely.mean():.0%} of "
                f"subjects had almost no chance of {value!r}, so nothing shows how they would fare "
                "with it. Keep to those who could have had either, and drop any column that the "
                "treatment itself decides."
            )
    return chances.clip(least, most)


def _check_followed(chances: np.ndarray, time: float, value: object) -> None:
    if (lost := np.mean(chances < LEAST_FOLLOWED)) > MOST_UNLIKELY:
        raise ValueError(
            f"{lost:.0%} of those with {value!r} had almost no chance of being followed to time "
            f"{time:g}. Give earlier `times`."
        )
