"""The functions with which users state their outcomes, one for each kind of data."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import leading_axes, numbers, of_shape, refuse, same_length, same_order
from .outcomes import (
    Outcomes,
    read_competing_risks,
    read_interval_censored,
    read_right_censored,
    read_subjects,
)


def right_censored(
    durations: Vector, events: Vector, entry: Vector | None = None, *, count: Vector | None = None
) -> np.recarray:
    """Outcomes from times and event flags.

    Arguments:
        durations: when the event or the censoring came.
        events: 1 for an event, and 0 for censoring.
        entry: when observation began, on the same clock; by default 0.
        count: the subjects that each row stands for, as in a life table.

    Returns:
        A record array with the fields `entry`, `lower`, `upper` and any `count`.

    >>> right_censored([5, 8], [1, 0]).upper
    array([ 5., inf])
    """
    return _shaped(read_right_censored, durations, events, entry, count=count)


def interval_censored(
    lower: Vector, upper: Vector, entry: Vector | None = None, *, count: Vector | None = None
) -> np.recarray:
    """Outcomes from bounds on the event time. Equal bounds are an exact time.

    Arguments:
        lower: the last time known to be event-free; missing if there is none.
        upper: the first time known to follow the event; missing or infinite if there is none.
        entry: when observation began, on the same clock; by default 0.
        count: the subjects that each row stands for, as in a life table.

    Returns:
        A record array with the fields `entry`, `lower`, `upper` and any `count`.

    >>> interval_censored([None, 2, 3], [4, 2, None]).lower
    array([0., 2., 3.])
    """
    return _shaped(read_interval_censored, lower, upper, entry, count=count)


def competing_risks(
    durations: Vector, causes: Vector, entry: Vector | None = None, *, count: Vector | None = None
) -> np.recarray:
    """Outcomes where the first of several kinds of event is seen.

    Arguments:
        durations: when the event or the censoring came.
        causes: 1, 2, ... for the kind of event, and 0 for censoring.
        entry: when observation began, on the same clock; by default 0.
        count: the subjects that each row stands for, as in a life table.

    Returns:
        A record array with the fields `entry`, `lower`, `upper`, `cause` and any `count`.

    >>> competing_risks([5, 8, 9], [2, 0, 1]).cause
    array([2, 0, 1])
    """
    return _shaped(read_competing_risks, durations, causes, entry, count=count)


def start_stop(
    subjects: Vector,
    entry: Vector,
    exit: Vector,
    events: Vector,
    *,
    competing: bool = False,
    count: Vector | None = None,
) -> np.recarray:
    """Outcomes for covariates that change: each row's hold on (`entry`, `exit`].

    Arguments:
        subjects: whose row it is.
        entry: when the row's covariates begin to hold.
        exit: when they cease to.
        events: whether the row ends in the event.
        competing: read `events` as causes, as `competing_risks` does.
        count: how many subjects have this history; the same in all of its rows.

    Returns:
        A record array with the fields `entry`, `lower`, `upper`, `subject`, and any `cause`
        or `count`.

    >>> start_stop(["a", "a"], [0, 3], [3, 7], [0, 1]).upper
    array([inf,  7.])
    """
    same_order(subjects, entry, exit, events, count)
    read = read_competing_risks if competing else read_right_censored
    y = read(exit, events, entry)
    ids, codes = read_subjects(subjects)
    same_length(subjects=ids, outcomes=y)

    order = np.lexsort((y.lower, y.entry, codes))
    before = np.empty_like(order)  # The row that precedes each, in that order.
    before[order] = np.roll(order, 1)
    continues = codes[before] == codes
    continues[order[:1]] = False
    refuse(
        continues & (numbers(events, "events")[before] > 0),
        "A row follows its subject's event",
        "Keep each subject's rows up to the event.",
        subject=ids,
    )
    # Times computed in two ways may differ in their last digits.
    overlaps = y.entry < y.lower[before] * (1 - np.finfo(np.float32).eps)
    refuse(
        continues & overlaps,
        "One subject's rows overlap",
        "End each row where the next one begins.",
        subject=ids,
    )
    return replace(y, subject=ids).with_count(count).to_records()


def _shaped(
    read: Callable[..., Outcomes], *columns: Vector | None, count: Vector | None
) -> np.recarray:
    """Records with the columns' own axes."""
    same_order(*columns, count)
    shape = leading_axes(columns[0])

    def flat(column: Vector | None) -> Vector | None:
        return column if column is None or len(shape) < 2 else of_shape(column, shape).ravel()

    columns = tuple(map(flat, columns))
    count = flat(count)
    records = read(*columns).with_count(count).to_records()
    return records.reshape(shape or -1).view(np.recarray)
