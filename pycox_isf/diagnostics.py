"""Check a fitted model against its data and against another model, and read its effects.

Every function takes any model that `draws.py` can read: ours, pycox's or scikit-survival's.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import checks
from .draws import chosen, cumulative_hazard, interpolate, margin, read_curves, read_draws
from .inputs import row_count
from .marginal import kaplan_meier
from .outcomes import (
    as_outcomes,
    durations_and_events,
    last_seen,
    refuse_competing,
    subject_codes,
    typical_times,
)

LEAST_STEP = 1e-7  # In a cumulative hazard; a float32 curve can show no smaller one.


class PredictiveCheck(NamedTuple):
    curves: pd.DataFrame
    p_values: pd.Series


class Difference(NamedTuple):
    estimate: float
    standard_error: float


def predictive_check(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    n: int = 200,
    level: float = 0.9,
    seed: Any = None,
) -> PredictiveCheck:
    """Each group's Kaplan-Meier curve, beside those of `n` data sets drawn from the model.

    `curves` has the observed curve and the replicates' median and pointwise band. A group's
    p-value is the share of replicates whose worst standardised gap is as large as the data's.
    """
    durations, events = durations_and_events(y, user="predictive_check")
    labels = as_groups(groups, len(events))
    checks.same_length(X=range(row_count(X)), y=events)
    tail = (1 - checks.probability(level, "level")) / 2
    rng, n = np.random.default_rng(seed), checks.count(n, "n", least=20)
    horizon = np.quantile(durations, 0.95)
    drawn = _event_times(model, X, horizon, n, rng)
    tables, p_values = {}, {}
    for label, rows in labels.items():
        seen, flags = durations[rows], events[rows]
        times = np.unique(np.quantile(seen, np.linspace(0.01, 0.9, 60), method="lower"))
        times = times[times <= horizon]
        times = times if len(times) else np.array([horizon])
        limits = _censoring_times(seen, flags, n, rng)
        replicas = zip(np.minimum(drawn[rows], limits).T, (drawn[rows] <= limits).T, strict=True)
        curves = np.array([kaplan_meier(*data, times) for data in [(seen, flags), *replicas]])
        gaps = (abs(curves - curves.mean(0)) / (curves.std(0) + 1 / len(rows))).max(1)
        p_values[label] = np.mean(gaps >= gaps[0])
        low, median, high = np.quantile(curves[1:], [tail, 0.5, 1 - tail], axis=0)
        table = {"observed": curves[0], "median": median, "low": low, "high": high}
        tables[label] = pd.DataFrame(table, times)
    return PredictiveCheck(pd.concat(tables, names=["group", "time"]), pd.Series(p_values))


def hazard_curve(model: Any, X: Any, times: Any, *, level: float = 0.9) -> pd.DataFrame:
    """The hazard between consecutive `times`, averaged over X's rows, with a band."""
    times = _rising(times)

    def log_hazard(surv: np.ndarray) -> np.ndarray:
        return _log_mean_steps(surv) - np.log(np.diff(times))

    draws = ((weight, log_hazard(surv)) for weight, surv in read_draws(model, X, times))
    table = _banded(log_hazard(read_curves(model, X, times)), margin(draws, level), _middles(times))
    return np.exp(table)


def hazard_ratio(
    model: Any, X: Any, column: Any, values: Any, times: Any, *, level: float = 0.9
) -> pd.DataFrame:
    """The hazard with `column` at `values[1]` over that at `values[0]`, between consecutive times.

    Each hazard is a mean over X's rows. The ratio is flat under proportional hazards, and NaN where
    the model has no hazard.
    """
    times = _rising(times)
    contrast = _contrast(model, X, column, values, times, _log_mean_steps, level)
    return np.exp(_banded(*contrast, _middles(times)))


def survival_difference(
    model: Any, X: Any, column: Any, values: Any, times: Any, *, level: float = 0.9
) -> pd.DataFrame:
    """Mean survival over X's rows with `column` at `values[1]`, minus that at `values[0]`."""
    times = checks.numbers(times, "times")
    return _banded(
        *_contrast(model, X, column, values, times, partial(np.mean, axis=0), level), times
    )


def compare_likelihood(
    first: Any, second: Any, X: Any, y: Any, *, bins: Any = 20, X_second: Any = None
) -> Difference:
    """The mean log-likelihood per subject of `first` minus that of `second`, on held-out rows.

    Both are reduced to a constant hazard in each of the same bins, and rows are censored at the
    last edge. `bins` gives the edges, or a number of event-time quantiles up to the 95th centile
    of follow-up. `X_second` is for a second model that takes differently prepared inputs.
    """
    y = as_outcomes(y)
    checks.same_length(X=range(row_count(X)), y=y)
    remedy = "Survival curves cannot tell causes apart; compare `log_likelihood` or EvalCompeting."
    refuse_competing(y, remedy)
    if np.ndim(bins):
        edges = _rising(np.union1d(0, bins))
    else:
        horizon, times = np.quantile(last_seen(y), 0.95), typical_times(y)[np.isfinite(y.upper)]
        levels = np.arange(1, checks.count(bins, "bins")) / bins
        inner = np.quantile(np.r_[times[times < horizon], horizon], levels, method="lower")
        edges = _rising(np.unique(np.r_[y.entry.min(), inner, horizon]))
    inputs = (first, X), (second, X if X_second is None else X_second)
    ours, theirs = (_binned_likelihood(read_curves(*each, edges), edges, y) for each in inputs)
    gains = np.bincount(subject_codes(y), ours - theirs)
    return Difference(float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains))))


def as_groups(groups: Any, rows: int) -> dict[Any, np.ndarray]:
    """Each label's row numbers; a missing label is a group too."""
    labels = pd.Series(["all"] * rows if groups is None else groups).reset_index(drop=True)
    if labels.dtype == object:  # pandas would read a tuple as several levels.
        labels = labels.map(lambda label: str(label) if isinstance(label, tuple) else label)
    checks.same_length(groups=labels, y=range(rows))
    return {label: part.index.to_numpy() for label, part in labels.groupby(labels, dropna=False)}


def _event_times(model: Any, X: Any, end: float, n: int, rng: np.random.Generator) -> np.ndarray:
    """Draws [subjects, n], right up to `end`."""
    if hasattr(model, "sample"):
        drawn = model.sample(X, n, seed=rng)
        return np.asarray(drawn[0] if isinstance(drawn, tuple) else drawn)
    times = end * np.linspace(0, 1, 500) ** 2
    curves = read_curves(model, X, times)
    return np.array([np.interp(-rng.random(n), -surv, times, right=np.inf) for surv in curves])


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


def _contrast(
    model: Any, X: Any, column: Any, values: Any, times: np.ndarray, read: Any, level: float
) -> tuple[np.ndarray, Any]:
    if np.ndim(values) != 1 or len(values) != 2:
        raise ValueError("`values` must be a pair: the reference, then the value to compare.")
    for value in values if hasattr(chosen(model), "columns_") else ():
        chosen(model).columns_.check_level(column, value)
    before, after = (_with_column(X, column, value) for value in values)

    def change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return read(new) - read(old)

    pairs = zip(read_draws(model, before, times), read_draws(model, after, times), strict=True)
    draws = ((weight, change(old, new)) for (weight, old), (_, new) in pairs)
    estimate = change(read_curves(model, before, times), read_curves(model, after, times))
    return estimate, margin(draws, level)


def _with_column(X: Any, column: Any, value: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        checks.choice(column, "column", tuple(X.columns))
        changed = X.copy()
        changed[column] = value
    elif isinstance(X, tuple) or not isinstance(column, int | np.integer):
        raise TypeError("Give X as a DataFrame with a column's name, or an array with its number.")
    else:
        changed = np.array(X, np.result_type(np.asarray(X), np.float32))
        changed[:, column] = value
    return changed


def _binned_likelihood(surv: np.ndarray, edges: np.ndarray, y: np.recarray) -> np.ndarray:
    rates = np.diff(cumulative_hazard(surv)).clip(LEAST_STEP) / np.diff(edges)
    totals = pd.DataFrame(
        np.insert((rates * np.diff(edges)).cumsum(1), 0, 0, 1).T, edges - edges[0]
    )
    times = np.array([y.entry, y.lower, y.upper]).clip(*edges[[0, -1]]) - edges[0]
    entry, lower, upper = interpolate(totals, times)
    at_event = rates[range(len(y)), (np.searchsorted(edges, y.lower) - 1).clip(0, len(edges) - 2)]
    chance = np.where(y.lower == y.upper, at_event, -np.expm1(lower - upper))
    return entry - lower + np.log(np.where(y.upper <= edges[-1], chance, 1))


def _log_mean_steps(surv: np.ndarray) -> np.ndarray:
    # The mean comes first, since a forest's curve for one subject is often flat.
    steps = np.diff(cumulative_hazard(surv)).mean(0)
    return np.log(np.where(steps > 0, steps, np.nan))


def _banded(estimate: np.ndarray, half: Any, times: np.ndarray) -> pd.DataFrame:
    table = {"estimate": estimate, "low": estimate - half, "high": estimate + half}
    return pd.DataFrame(table, pd.Index(times, name="time"))


def _rising(times: Any) -> np.ndarray:
    times = checks.non_negative(times, "times")
    if len(times) < 2 or (np.diff(times) <= 0).any():
        raise ValueError("Give two or more rising times: hazards are read between them.")
    return times


def _middles(times: np.ndarray) -> np.ndarray:
    return (times[1:] + times[:-1]) / 2
