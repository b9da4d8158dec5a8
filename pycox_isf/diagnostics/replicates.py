"""Whether data like these could have come from the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Inputs, Seed, Vector
from ..data.folds import rows_by_label
from ..data.frames import as_pandas
from ..data.nonparametric import kaplan_meier
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.trees import row_count, take
from ..data.weights import read_scored
from ..evaluation.adapters import Model, Predictor, as_predictor
from ..evaluation.binned import HORIZON, Bins
from ..evaluation.censoring import Censoring
from ..evaluation.influence import RISK, Units, differentiating

CHECKED_QUANTILES = np.linspace(0.01, 0.9, 60)
FEWEST_REPLICATES = 20
MOST_SIMULATED = 200_000  # Subjects. With more, the curve's error is as good as normal.
CHECKED_BINS = 5  # More would be narrower than most gaps between visits, and barely identified.
LEAST_RISK = 1e-6


class PredictiveCheck(NamedTuple):
    curves: pd.DataFrame
    p_values: pd.Series


class _Replicates(NamedTuple):
    times: np.ndarray
    curves: np.ndarray  # [1 + replicates, times]; the first is the data's own.
    gaps: np.ndarray  # The same, standardised.


def predictive_check(
    model: Model,
    X: Inputs,
    y: OutcomesLike,
    groups: Vector | None = None,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    n: int = 200,
    level: float = 0.9,
    seed: Seed = None,
) -> PredictiveCheck:
    """Each group's observed curve, beside replicates of it under the model.

    Arguments:
        model: a fitted model of any library.
        X: the rows' features.
        y: their outcomes, of any kind.
        groups: a label for each row.
        cause: check the chance of being spared this one of the competing causes.
        weights: sampling or importance weights, on any scale.
        n: the number of replicates.
        level: the share of them within the pointwise band.
        seed: decides the draws.

    Returns:
        `curves`, with the observed curve and the replicates' median and band; and `p_values`, each
        the share of replicates whose worst standardised gap is as large as the data's.
    """
    validation.same_order(X, y, groups, weights)
    X = as_pandas(X)
    outcomes, totals = read_scored(Outcomes.read(y), weights)
    labels = rows_by_label(groups, outcomes.counts > 0)
    validation.same_length(X=row_count(X), y=outcomes)
    outcomes.check_cause(cause)
    limits = validation.central_interval(level)
    n = validation.count(n, "n", least=FEWEST_REPLICATES)
    rng = np.random.default_rng(seed)
    predictor = as_predictor(model)
    if outcomes.is_plain and weights is None and outcomes.counts.sum() <= MOST_SIMULATED:
        sources, subjects = outcomes.one_by_one()
        horizon = np.quantile(subjects.lower, HORIZON)
        drawn = predictor.event_times(take(X, sources), n, horizon, rng)
        members = (np.isin(sources, rows) for rows in labels.values())
        found = [_simulated(subjects[rows], drawn[rows], horizon, rng) for rows in members]
    else:
        found = [
            _perturbed(predictor, take(X, rows), outcomes, rows, totals[rows], cause, n, rng)
            for rows in labels.values()
        ]
    tables = {}
    p_values = {}
    for label, (times, curves, gaps) in zip(labels, found, strict=True):
        worst = abs(gaps).max(1)
        p_values[label] = np.mean(worst >= worst[0])
        low, median, high = np.quantile(curves[1:], [limits[0], 0.5, limits[1]], axis=0)
        table = {"observed": curves[0], "median": median, "low": low, "high": high}
        tables[label] = pd.DataFrame(table, times)
    return PredictiveCheck(pd.concat(tables, names=["group", "time"]), pd.Series(p_values))


def _simulated(
    y: Outcomes, lives: np.ndarray, horizon: float, rng: np.random.Generator
) -> _Replicates:
    """Kaplan-Meier curves of whole data sets, from `lives` [subjects, replicates]."""
    times = np.unique(np.quantile(y.lower, CHECKED_QUANTILES, method="lower"))
    times = times[times <= horizon] if times[0] <= horizon else np.array([horizon])
    ends = _censoring_times(y, lives.shape[1], rng)
    replicates = [
        kaplan_meier(np.minimum(life, end), life <= end, times)
        for life, end in zip(lives.T, ends.T, strict=True)
    ]
    curves = np.array([kaplan_meier(y.lower, y.happened, times), *replicates])
    return _Replicates(times, curves, (curves - curves.mean(0)) / (curves.std(0) + 1 / len(y)))


def _censoring_times(y: Outcomes, n: int, rng: np.random.Generator) -> np.ndarray:
    """Each subject's own where it was seen, or else drawn from the later ones of the others."""
    censoring = Censoring(y)
    levels = censoring.chance(y.lower) * rng.random((len(y), n))
    after = censoring.chances[1:, 0].numpy()
    drawn = np.r_[censoring.times, np.inf][np.searchsorted(-after, -levels)]
    return np.where(y.happened[:, None], drawn, y.lower[:, None])


@differentiating()
def _perturbed(
    predictor: Predictor,
    X: Inputs,
    y: Outcomes,
    rows: np.ndarray,
    weights: np.ndarray,
    cause: int | None,
    n: int,
    rng: np.random.Generator,
) -> _Replicates:
    """The expected curve, moved by normal draws of the observed one's error.

    Other outcomes cannot be drawn again: the visits and covariates that would have followed an
    event are unknown.
    """
    units = Units(y[rows], weights)
    bins = replace(Bins.lay(y[rows], count=CHECKED_BINS), causes=y.causes)
    times = bins.edges[1:]
    predicted = bins.read(predictor, X, cause or 1)
    risks = (
        bins.risk(steps, times, cause).clamp(LEAST_RISK, 1 - LEAST_RISK)
        for steps in (bins.observed(units.weights), bins.expected(predicted, units.weights))
    )
    observed, expected = (units.estimate((-(-risk).log1p()).log()) for risk in risks)
    gap = observed - expected
    covariance = gap.influences @ gap.influences.T
    errors = np.vstack([gap.value, rng.multivariate_normal(0 * times, covariance, n)])
    return _Replicates(
        times, 1 - RISK.back(expected.value + errors), errors / (gap.error + LEAST_RISK)
    )
