"""How well a model describes its data, alone or beside another."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Inputs, Seed, Vector
from ..data.folds import rows_by_label
from ..data.nonparametric import kaplan_meier
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.tensors import row_count
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.bands import cumulative_hazard
from ..evaluation.curve_frames import interpolate

LEAST_STEP = 1e-7  # In a cumulative hazard; a float32 curve can show no smaller one.
HORIZON = 0.95  # The quantile of follow-up past which too few remain to judge by.
CHECKED_QUANTILES = np.linspace(0.01, 0.9, 60)
FEWEST_REPLICATES = 20


class PredictiveCheck(NamedTuple):
    curves: pd.DataFrame
    p_values: pd.Series


class Difference(NamedTuple):
    estimate: float
    standard_error: float


def predictive_check(
    model: Model,
    X: Inputs,
    y: OutcomesLike,
    groups: Vector | None = None,
    *,
    n: int = 200,
    level: float = 0.9,
    seed: Seed = None,
) -> PredictiveCheck:
    """Each group's Kaplan-Meier curve, beside those of data sets drawn from the model.

    Arguments:
        model: a fitted model of any library.
        X: the subjects' features.
        y: their right-censored outcomes.
        groups: a label for each subject.
        n: the number of drawn data sets.
        level: the share of them within the pointwise band.
        seed: decides the draws.

    Returns:
        `curves`, with the observed curve and the replicates' median and band; and `p_values`, each
        the share of replicates whose worst standardised gap is as large as the data's.
    """
    validation.same_order(X, y, groups)
    durations, events = Outcomes.read(y).durations_and_events("predictive_check")
    labels = rows_by_label(groups, len(events))
    validation.same_length(X=row_count(X), y=events)
    limits = validation.central_interval(level)
    n = validation.count(n, "n", least=FEWEST_REPLICATES)
    rng = np.random.default_rng(seed)
    horizon = np.quantile(durations, HORIZON)
    drawn = as_predictor(model).event_times(X, n, horizon, rng)
    tables = {}
    p_values = {}
    for label, rows in labels.items():
        times = np.unique(np.quantile(durations[rows], CHECKED_QUANTILES, method="lower"))
        times = times[times <= horizon] if times[0] <= horizon else np.array([horizon])
        observed = kaplan_meier(durations[rows], events[rows], times)
        ends = _censoring_times(durations[rows], events[rows], n, rng)
        replicates = [
            kaplan_meier(np.minimum(life, end), life <= end, times)
            for life, end in zip(drawn[rows].T, ends.T, strict=True)
        ]
        curves = np.array([observed, *replicates])
        gaps = (abs(curves - curves.mean(0)) / (curves.std(0) + 1 / len(rows))).max(1)
        p_values[label] = np.mean(gaps >= gaps[0])
        low, high = np.quantile(replicates, limits, axis=0)
        table = {"observed": observed, "median": np.median(replicates, 0), "low": low, "high": high}
        tables[label] = pd.DataFrame(table, times)
    return PredictiveCheck(pd.concat(tables, names=["group", "time"]), pd.Series(p_values))


def compare_likelihood(
    first: Model,
    second: Model,
    X: Inputs,
    y: OutcomesLike,
    *,
    bins: Vector = 20,
    X_second: Inputs | None = None,
) -> Difference:
    """How much likelier held-out rows are under one model than under another.

    Both are reduced to a constant hazard in each of the same bins, and rows are censored at the
    last edge.

    Arguments:
        first, second: fitted models of any library.
        X: the rows' features.
        y: their outcomes, of a single risk.
        bins: the edges, or a number of event-time quantiles up to the 95th centile of follow-up.
        X_second: the features as `second` takes them, if that differs.

    Returns:
        The `estimate` of first's mean log-likelihood per subject minus second's, and its
        `standard_error`.
    """
    validation.same_order(X, X_second, y)
    outcomes = Outcomes.read(y)
    validation.same_length(X=row_count(X), y=outcomes)
    outcomes.refuse_competing(
        "Survival curves cannot tell causes apart; compare `log_likelihood` or EvalCompeting."
    )
    edges = validation.rising_times(_bin_edges(bins, outcomes))

    def terms(model: Model, X: Inputs) -> np.ndarray:
        return _binned_likelihood(as_predictor(model).survival(X, edges), edges, outcomes)

    by_row = terms(first, X) - terms(second, X if X_second is None else X_second)
    gains = np.bincount(outcomes.subject_codes, by_row)
    return Difference(float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains))))


def _censoring_times(
    durations: np.ndarray, events: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Each subject's own where it was seen, or else drawn from the later ones of the others."""
    times = np.unique(durations)
    followed = kaplan_meier(durations, 1 - events, times)
    so_far = np.r_[1, followed][np.searchsorted(times, durations)]
    levels = so_far[:, None] * rng.random((len(events), n))
    drawn = np.r_[times, np.inf][np.searchsorted(-followed, -levels)]
    return np.where(events[:, None] == 1, drawn, durations[:, None])


def _bin_edges(bins: Vector, y: Outcomes) -> np.ndarray:
    if np.ndim(bins):
        return np.union1d(0, bins)
    count = validation.count(bins, "bins")
    horizon = np.quantile(y.last_seen, HORIZON)
    times = y.typical_times[y.happened]
    times = np.r_[times[times < horizon], horizon]
    inner = np.quantile(times, np.arange(1, count) / count, method="lower")
    return np.unique(np.r_[y.entry.min(), inner, horizon])


def _binned_likelihood(surv: np.ndarray, edges: np.ndarray, y: Outcomes) -> np.ndarray:
    start = edges[0]
    end = edges[-1]
    steps = np.diff(cumulative_hazard(surv)).clip(LEAST_STEP)
    totals = pd.DataFrame(np.insert(steps.cumsum(1), 0, 0, axis=1).T, edges - start)
    bounds = np.array([y.entry, y.lower, y.upper]).clip(start, end)
    entry, lower, upper = interpolate(totals, bounds - start)
    own_bin = (np.searchsorted(edges, y.lower) - 1).clip(0, len(edges) - 2)
    rate = steps[range(len(y)), own_bin] / np.diff(edges)[own_bin]
    chance = np.where(y.exact, rate, -np.expm1(lower - upper))
    return entry - lower + np.log(np.where(y.upper <= end, chance, 1))
