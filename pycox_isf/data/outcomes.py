"""What was observed: one form for every kind of censoring.

A row says that the subject was event-free at `entry`, and that the event fell in
(`lower`, `upper`]. Equal bounds are an exact time, and an infinite `upper` is right censoring.
Users hold these as a record array; the package reads that once, into `Outcomes`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._utils.types import Vector
from .._utils.validation import (
    choice,
    non_negative,
    numbers,
    refuse,
    same_length,
    same_order,
    warn,
)
from .ties import tie_round_off, tie_to

MAX_CAUSES = 100
MAX_REPEATED = 10_000_000  # Subjects, where each needs a row of its own.
SKSURV = np.dtype([("event", bool), ("time", float)])
BOUNDS = "entry", "lower", "upper"


@dataclass(frozen=True)
class Outcomes:
    """Validated outcomes. `cause` is there for competing risks, `subject` for start-stop rows, and
    `count` where a row stands for several subjects."""

    entry: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    cause: np.ndarray | None = None
    subject: np.ndarray | None = None
    count: np.ndarray | None = None

    @staticmethod
    def read(y: OutcomesLike | Vector, events: Vector | None = None) -> Outcomes:
        """Read our records, scikit-survival's (event, time) array, or durations and events."""
        if isinstance(y, Outcomes):
            return y
        if is_record_array(y):
            if events is not None:
                raise TypeError(
                    "These outcomes already hold the events. Pass weights as `weights=`."
                )
            return _from_records(np.atleast_1d(np.asarray(y)))
        if events is not None:
            return read_right_censored(y, events)
        if isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]):
            durations, events = y
            return read_right_censored(durations, events)
        raise _unknown_form()

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: np.ndarray | slice) -> Outcomes:
        return Outcomes(**{name: column[rows] for name, column in self._columns().items()})

    def to_records(self) -> np.recarray:
        return _records(**self._columns())

    def to_sksurv(self) -> np.ndarray:
        return np.asarray(_records(event=self.happened, time=self.lower)).astype(SKSURV)

    def for_estimators(self) -> np.ndarray:
        """As scikit-survival's models take them, where those can."""
        return self.to_sksurv() if self.is_plain else self.to_records()

    def with_count(self, count: Vector | None) -> Outcomes:
        if count is None:
            return self
        y = replace(self, count=read_counts(count, len(self)))
        if y.subject is not None:
            refuse(
                y.counts != y.subject_counts[y.subject_codes],
                "`count` differs between one subject's rows",
                "Give each distinct history its own ID, and one count.",
                subject=y.subject,
            )
        return y

    def one_by_one(self) -> tuple[np.ndarray, Outcomes]:
        """A row for each subject that is counted, and which of these rows it repeats."""
        if self.count is None:
            return np.arange(len(self)), self
        rows = repeated_rows(self.count)
        y = replace(self[rows], count=None)
        if self.subject is None:
            return rows, y
        repeat = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return rows, replace(y, subject=y.subject_codes * self.count.max() + repeat)

    @property
    def counts(self) -> np.ndarray:
        return np.ones(len(self), np.int64) if self.count is None else self.count

    @property
    def subject_counts(self) -> np.ndarray:
        """The count of each of the `subject_codes`."""
        codes = self.subject_codes
        counts = np.zeros(codes.max() + 1, np.int64)
        np.maximum.at(counts, codes, self.counts)
        return counts

    @property
    def happened(self) -> np.ndarray:
        return np.isfinite(self.upper)

    @property
    def exact(self) -> np.ndarray:
        """Whether the row is an event with a recorded time, not an interval."""
        return self.lower == self.upper

    @property
    def events(self) -> np.ndarray:
        """0 where censored, or else the cause, which is 1 for a single risk."""
        return self.happened.astype(np.int64) if self.cause is None else self.cause

    @property
    def last_seen(self) -> np.ndarray:
        """Each row's last finite bound."""
        return np.where(self.happened, self.upper, self.lower)

    @property
    def typical_times(self) -> np.ndarray:
        """One stand-in time a row, for laying grids: the middle of its finite bounds."""
        return (self.lower + self.last_seen) / 2

    @property
    def subject_codes(self) -> np.ndarray:
        return np.arange(len(self)) if self.subject is None else read_subjects(self.subject)[1]

    def refuse_competing(self, remedy: str) -> None:
        refuse(self.events > 1, "A competing event occurs", remedy, cause=self.events)

    @property
    def origin(self) -> float:
        """The first entry."""
        return float(self.entry.min())

    @property
    def causes(self) -> int:
        """The highest cause; 1 for a single risk, or where nothing happened."""
        return max(int(self.events.max()), 1)

    @property
    def has_intervals(self) -> bool:
        return bool((self.last_seen > self.lower).any())

    @property
    def has_paths(self) -> bool:
        """Whether some subject has several rows."""
        return self.subject is not None and self.subject_codes.max() + 1 < len(self)

    @property
    def has_status(self) -> bool:
        """Whether each row is one subject, whose status at any time is known or censored."""
        return not (self.has_intervals or self.has_paths)

    @property
    def is_plain(self) -> bool:
        """Whether these are right-censored times of one risk, followed from 0."""
        return self.has_status and not (self.entry.any() or (self.events > 1).any())

    def tied_to(self, times: np.ndarray) -> Outcomes:
        """With the bounds that miss one of the sorted `times` only by round-off moved onto it."""
        lower = tie_to(self.lower, times)
        entry = tie_to(self.entry, times) if self.entry.any() else self.entry
        return replace(
            self, entry=entry, lower=lower, upper=np.where(self.exact, lower, self.upper)
        )

    def of_cause(self, cause: int | None) -> np.ndarray:
        """Which rows end in this cause, or by default in any."""
        return self.happened if cause is None else self.events == cause

    def check_cause(self, cause: int | None) -> None:
        choice(cause, "cause", (None, *range(1, self.events.max() + 1)))

    def require_status(self, user: str) -> None:
        """Raise, with the reason, unless these outcomes have a status."""
        remedy = "`evaluation.validate` scores such data by likelihood and calibration."
        refuse(
            self.last_seen > self.lower,
            "The event lies in an interval",
            f"{user} needs the order of events, which intervals hide. {remedy}",
            upper=self.upper,
        )
        if self.has_paths:
            raise ValueError(
                f"{user} judges a forecast, and start-stop rows hold covariates from after it "
                f"would be made. Use `landmarks`. Or else, {remedy}"
            )

    def require_single_status(self, user: str) -> None:
        """The same, for a `user` of survival curves."""
        self.refuse_competing("Survival curves cannot tell causes apart. Use EvalCompeting.")
        self.require_status(user)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}


type OutcomesLike = Outcomes | np.ndarray | tuple[Vector, Vector]
"""A record array from this module or from scikit-survival, or `(durations, events)`."""


def read_subjects(subjects: Vector, name: str = "subject") -> tuple[np.ndarray, np.ndarray]:
    """The IDs as given, and their codes in order of appearance."""
    ids = pd.Series(subjects).to_numpy()
    codes, _ = pd.factorize(ids)
    refuse(codes < 0, f"The {name} is missing", "Give every row an ID.", **{name: ids})
    return ids, codes


def read_counts(count: Vector, rows: int) -> np.ndarray:
    counts = non_negative(count, "count")
    same_length(rows=rows, count=counts)
    refuse(
        counts != counts.round(),
        "`count` is not a whole number",
        "Round it or, if these are sampling weights, pass them as weights.",
        count=counts,
    )
    return counts.astype(np.int64)


def repeated_rows(counts: np.ndarray) -> np.ndarray:
    if counts.sum() > MAX_REPEATED:
        raise ValueError(
            f"This needs a row for each of {counts.sum():,} subjects; the limit is "
            f"{MAX_REPEATED:,}. Draw smaller counts, as with numpy's `binomial(count, share)`."
        )
    return np.arange(len(counts)).repeat(counts)


def is_record_array(y: object) -> bool:
    return isinstance(y, np.ndarray | np.void) and y.dtype.names is not None


def _from_records(records: np.ndarray) -> Outcomes:
    """Records may have been joined, edited or built by hand, so they are checked again."""
    names = records.dtype.names or ()
    if len(names) == 2:
        event, time = names
        if records.dtype[event].kind != "b":
            raise TypeError(
                f"The first field, {event!r}, must be the event flag as booleans, and the second "
                "the time. Use `right_censored(durations, events)`."
            )
        return read_right_censored(records[time], records[event])
    if names[:3] != BOUNDS:
        raise _unknown_form()
    entry = non_negative(records["entry"], "entry")
    y = _bounded(*_read_bounds(records["lower"], records["upper"]), entry, counting=False)
    if "cause" in names:
        cause = _cause_codes(records["cause"])
        refuse(
            (cause > 0) != y.happened,
            "The cause and the bounds disagree",
            "Build the outcomes again with `competing_risks`.",
            cause=cause,
            upper=y.upper,
        )
        y = replace(y, cause=cause)
    if "subject" in names:
        y = replace(y, subject=records["subject"])
    return y.with_count(records["count"] if "count" in names else None)


def read_interval_censored(lower: Vector, upper: Vector, entry: Vector | None) -> Outcomes:
    return _bounded(*_read_bounds(lower, upper), entry)


def read_right_censored(durations: Vector, events: Vector, entry: Vector | None = None) -> Outcomes:
    same_order(durations, events, entry)
    times = non_negative(durations, "durations")
    flags = numbers(events, "events")
    same_length(durations=times, events=flags)
    refuse(
        (flags != 0) & (flags != 1),
        "`events` is not 0 or 1",
        "Code censoring as 0 and the event as 1 (for 1/2 coding, pass `events == 2`), "
        "and drop rows where it is missing. For several causes, use `competing_risks`.",
        events=flags,
    )
    return _bounded(times, np.where(flags == 1, times, np.inf), entry)


def _read_bounds(lower: Vector, upper: Vector) -> tuple[np.ndarray, np.ndarray]:
    low = numbers(lower, "lower")
    high = numbers(upper, "upper")
    same_length(lower=low, upper=high)
    refuse(
        np.isnan(low) & np.isnan(high),
        "Both bounds are missing",
        "Drop those rows: they say nothing about the event.",
        lower=low,
        upper=high,
    )
    low = non_negative(np.where(np.isnan(low) | np.isneginf(low), 0, low), "lower")
    high = np.where(np.isnan(high), np.inf, high)
    refuse(high < 0, "`upper` is negative", "Leave an open bound empty.", upper=high)
    return low, high


def read_competing_risks(durations: Vector, causes: Vector, entry: Vector | None) -> Outcomes:
    codes = _cause_codes(causes)
    same_length(durations=numbers(durations, "durations"), causes=codes)
    y = read_right_censored(durations, codes > 0, entry)
    return replace(y, cause=codes * y.happened)


def _cause_codes(causes: Vector) -> np.ndarray:
    codes = numbers(causes, "causes")
    refuse(
        ~((codes >= 0) & (codes <= MAX_CAUSES) & (codes == codes.round())),
        f"`causes` is not a whole number from 0 to {MAX_CAUSES}",
        "Code censoring as 0 and the causes as 1, 2, ..., and drop rows where it is missing.",
        causes=codes,
    )
    return codes.astype(np.int64)


def _bounded(
    lower: np.ndarray, upper: np.ndarray, entry: Vector | None, counting: bool = True
) -> Outcomes:
    """Tie round-off, and check the bounds' order. `counting` warns of rows that add nothing."""
    start = np.zeros_like(lower) if entry is None else non_negative(entry, "entry")
    same_length(outcomes=lower, entry=start)
    start, lower, upper = tie_round_off(start, lower, upper)
    refuse(
        lower > upper,
        "`lower` is above `upper`",
        "Swap or correct the bounds; write an open bound as inf or leave it empty.",
        lower=lower,
        upper=upper,
    )
    if not start.any():
        return Outcomes(start, lower, upper)
    end = np.where(np.isinf(upper), lower, upper)
    refuse(
        end < start,
        "The exit is before `entry`",
        "Measure both from one origin (the exit is not the time since entry), or drop those rows.",
        entry=start,
        exit=end,
    )
    idle = (end == start) & (start > 0)
    if counting and idle.any():
        warn(
            f"{idle.sum()} rows have no time at risk, first row {idle.argmax()}: they leave as "
            "they enter. They keep their place but, as in R, add nothing to the likelihood."
        )
    return Outcomes(start, np.maximum(lower, start), np.where(idle, np.inf, upper))


def _records(**columns: np.ndarray) -> np.recarray:
    dtype = [(name, column.dtype) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype=dtype)


def _unknown_form() -> TypeError:
    return TypeError(
        "Outcomes must come from right_censored, interval_censored, competing_risks or "
        "start_stop, or be scikit-survival's (event, time) array or a (durations, events) pair."
    )
