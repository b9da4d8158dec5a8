"""What was observed: one record array for every kind of censoring.

A row says that the subject was event-free at `entry`, and that the event fell in
(`lower`, `upper`]. Equal bounds are an exact time, and an infinite `upper` is right censoring.
Competing risks add a field `cause`, and start-stop rows a field `subject`.
"""

from typing import Any

import numpy as np
import pandas as pd

from .checks import non_negative, numbers, refuse, same_length, same_order, warn

MAX_CAUSES = 100


def right_censored(durations: Any, events: Any, entry: Any = None) -> np.recarray:
    """Outcomes from times and 0/1 event flags. `entry` is when observation began.

    >>> right_censored([5, 8], [1, 0]).upper
    array([ 5., inf])
    """
    same_order(durations, events, entry)
    durations, events = non_negative(durations, "durations"), numbers(events, "events")
    same_length(durations=durations, events=events)
    refuse(
        (events != 0) & (events != 1),
        "`events` is not 0 or 1",
        "Code censoring as 0 and the event as 1 (for 1/2 coding, pass `events == 2`), "
        "and drop rows where it is missing. For several causes, use `competing_risks`.",
        events=events,
    )
    return _outcomes(durations, np.where(events == 1, durations, np.inf), entry)


def interval_censored(lower: Any, upper: Any, entry: Any = None) -> np.recarray:
    """Outcomes from bounds. Equal bounds are exact; an open bound is infinite or missing.

    >>> interval_censored([None, 2, 3], [4, 2, None]).lower
    array([0., 2., 3.])
    """
    same_order(lower, upper, entry)
    lower, upper = numbers(lower, "lower"), numbers(upper, "upper")
    same_length(lower=lower, upper=upper)
    refuse(
        np.isnan(lower) & np.isnan(upper),
        "Both bounds are missing",
        "Drop those rows: they say nothing about the event.",
        lower=lower,
        upper=upper,
    )
    lower = non_negative(np.where(np.isnan(lower) | np.isneginf(lower), 0, lower), "lower")
    upper = np.where(np.isnan(upper), np.inf, upper)
    refuse(
        lower > upper,
        "`lower` is above `upper`",
        "Swap or correct the bounds; write an open bound as inf or leave it empty.",
        lower=lower,
        upper=upper,
    )
    return _outcomes(lower, upper, entry)


def competing_risks(durations: Any, causes: Any, entry: Any = None) -> np.recarray:
    """Outcomes from times and causes 1, 2, ..., with 0 meaning censored.

    >>> competing_risks([5, 8, 9], [2, 0, 1]).cause
    array([2, 0, 1])
    """
    same_order(durations, causes)
    causes = numbers(causes, "causes")
    refuse(
        ~np.isin(causes, range(MAX_CAUSES + 1)),
        f"`causes` is not a whole number from 0 to {MAX_CAUSES}",
        "Code censoring as 0 and the causes as 1, 2, ..., and drop rows where it is missing.",
        causes=causes,
    )
    y = right_censored(durations, causes > 0, entry)
    return _with(y, cause=np.where(np.isinf(y.upper), 0, causes).astype(np.int64))


def start_stop(
    subjects: Any, entry: Any, exit: Any, events: Any, *, competing: bool = False
) -> np.recarray:
    """Outcomes for covariates that change: each row's hold on (`entry`, `exit`] for its subject.

    `events` says whether the row ends in the event or, if `competing`, by which cause.

    >>> start_stop(["a", "a"], [0, 3], [3, 7], [0, 1]).upper
    array([inf,  7.])
    """
    y = (competing_risks if competing else right_censored)(exit, events, entry)
    subjects, codes = as_subjects(subjects)
    same_length(subjects=subjects, outcomes=y)
    order = np.lexsort((y.lower, y.entry, codes))
    earlier, later = order[:-1], order[1:]
    same = codes[earlier] == codes[later]
    ended = numbers(events, "events")[earlier] > 0
    # Times computed in two ways may differ in their last digits.
    overlaps = y.entry[later] < y.lower[earlier] * (1 - np.finfo(np.float32).eps)
    for bad, problem, remedy in (
        (ended, "A row follows its subject's event", "Keep each subject's rows up to the event."),
        (overlaps, "One subject's rows overlap", "End each row where the next one begins."),
    ):
        refuse(np.isin(range(len(y)), later[same & bad]), problem, remedy, subject=subjects)
    return _with(y, subject=subjects)


def as_subjects(subjects: Any) -> tuple[np.ndarray, np.ndarray]:
    """The IDs as given, and their codes in order of appearance."""
    subjects = pd.Series(subjects).to_numpy()
    codes = pd.factorize(subjects)[0]
    refuse(codes < 0, "The subject is missing", "Give every row an ID.", subject=subjects)
    return subjects, codes


def _with(y: np.recarray, **extra: np.ndarray) -> np.recarray:
    return records(**{name: y[name] for name in y.dtype.names or ()}, **extra)


def _outcomes(lower: np.ndarray, upper: np.ndarray, entry: Any) -> np.recarray:
    if entry is None:
        return records(entry=np.zeros_like(lower), lower=lower, upper=upper)
    entry = non_negative(entry, "entry")
    same_length(outcomes=lower, entry=entry)
    exit_ = np.where(np.isinf(upper), lower, upper)
    refuse(
        exit_ < entry,
        "The exit is before `entry`",
        "Measure both from one origin (the exit is not the time since entry), or drop those rows.",
        entry=entry,
        exit=exit_,
    )
    if (idle := exit_ == entry).any():
        warn(
            f"{idle.sum()} rows have no time at risk, first row {idle.argmax()}: they leave as "
            "they enter. They keep their place but, as in R, add nothing to the likelihood."
        )
    return records(entry=entry, lower=np.maximum(lower, entry), upper=np.where(idle, np.inf, upper))


def records(**columns: np.ndarray) -> np.recarray:
    dtype = [(name, column.dtype) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype=dtype)


def as_outcomes(y: Any, events: Any = None) -> np.recarray:
    """Read our outcomes, scikit-survival's (event, time) array, or durations and events."""
    names = getattr(getattr(y, "dtype", None), "names", None)
    if names is None:
        if events is not None:
            return right_censored(y, events)
        if isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) == 1:
            return right_censored(*y)
    elif events is not None:
        raise TypeError("These outcomes already hold the events. Pass weights as `weights=`.")
    elif names[:3] == ("entry", "lower", "upper"):
        return np.atleast_1d(y).view(np.recarray)
    elif len(names) == 2 and y.dtype[0].kind == "b":
        return right_censored(y[names[1]], y[names[0]])
    raise TypeError(
        "Outcomes must come from right_censored, interval_censored, competing_risks or "
        "start_stop, or be scikit-survival's (event, time) array or a (durations, events) pair."
    )


def durations_and_events(y: Any, events: Any = None, *, user: str) -> tuple[np.ndarray, np.ndarray]:
    """Plain right-censored columns, for a `user` that would silently misread anything else."""
    y = as_outcomes(y, events)
    remedy = (
        f"{user} assumes right censoring alone. Score other outcomes by `log_likelihood`, "
        "or by EvalCompeting if risks compete."
    )
    refuse_competing(y, remedy)
    refuse(last_seen(y) > y.lower, "The event lies in an interval", remedy, upper=y.upper)
    refuse(y.entry > 0, "Entry is delayed", remedy, entry=y.entry)
    return np.array(y.lower), np.isfinite(y.upper).astype(np.int64)


def refuse_competing(y: np.recarray, remedy: str) -> None:
    causes = causes_of(y)
    refuse(causes > 1, "A competing event occurs", remedy, cause=causes)


def as_sksurv(durations: np.ndarray, events: np.ndarray) -> np.ndarray:
    return np.asarray(records(event=events == 1, time=durations))


def as_weights(weights: Any, rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    weights = non_negative(weights, "weights")
    same_length(outcomes=range(rows), weights=weights)
    if not weights.any():
        raise ValueError("All `weights` are 0. Give at least one row a positive weight.")
    return weights


def causes_of(y: np.recarray) -> np.ndarray:
    """0 where censored, or else the cause, which is 1 for a single risk."""
    return y.cause if hasattr(y, "cause") else np.isfinite(y.upper).astype(np.int64)


def subject_codes(y: np.recarray) -> np.ndarray:
    return as_subjects(y.subject)[1] if hasattr(y, "subject") else np.arange(len(y))


def last_seen(y: np.recarray) -> np.ndarray:
    """Each row's last finite bound."""
    return np.where(np.isinf(y.upper), y.lower, y.upper)


def typical_times(y: np.recarray) -> np.ndarray:
    """One stand-in time a row, for laying grids: the middle of its finite bounds."""
    return (y.lower + last_seen(y)) / 2
