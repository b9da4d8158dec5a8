"""From repeated measurements to rows that a forecast may learn from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Table, Vector
from .frames import as_pandas, as_table
from .outcome_kinds import competing_risks, right_censored
from .outcomes import Outcomes, OutcomesLike
from .ties import tie_to

COLUMN = "landmark"


class Landmarks(NamedTuple):
    X: pd.DataFrame
    y: np.recarray
    groups: np.ndarray


def landmarks(X: Table, y: OutcomesLike, at: Vector) -> Landmarks:
    """A row for each subject who is under observation at each landmark (van Houwelingen, 2007).

    A row holds the values last measured by then, and its time runs from there. A model of these
    rows so learns how values go on to change, which a start-stop model takes as given.

    Arguments:
        X: a row per measurement.
        y: outcomes from `start_stop`. A gap between a subject's rows censors it.
        at: the landmarks, on the clock of `y`.

    Returns:
        The stacked table `X`, with the further column "landmark"; its outcomes `y`; and the
        subjects' IDs as `groups`, to pass to `fit`, `validate` and `study.compare`.

    >>> from pycox_isf import start_stop
    >>> y = start_stop(["a", "a"], [0, 3], [3, 7], [0, 1])
    >>> stacked = landmarks(pd.DataFrame({"dose": [10, 20]}), y, at=[2, 4])
    >>> stacked.X.dose.tolist(), stacked.y.upper.tolist()
    ([10, 20], [5.0, 3.0])
    """
    validation.same_order(X, y)
    X = as_pandas(X)
    table = X if isinstance(X, pd.DataFrame) else as_table(X)
    outcomes = Outcomes.read(y)
    validation.same_length(X=table, y=outcomes)
    if outcomes.subject is None:
        raise ValueError("Landmarks need each row's subject. Give `y` from `start_stop`.")
    if COLUMN in table:
        raise ValueError(f"X has a column {COLUMN!r}, and this adds one. Rename yours.")
    recorded = np.unique(np.r_[outcomes.entry, outcomes.lower])
    asked = np.unique(validation.non_negative(at, "at"))
    times = tie_to(asked, recorded)
    held = [np.flatnonzero((outcomes.entry <= t) & (t < outcomes.lower)) for t in times]
    counts = list(map(len, held))
    if not any(counts):
        raise ValueError(f"Nobody is under observation at {asked}. Give times on the clock of `y`.")
    rows = np.concatenate(held)
    final = outcomes[_last_rows(outcomes)[rows]]
    ending = outcomes.subject_codes[outcomes.happened]
    if hidden := (np.isin(outcomes.subject_codes[rows], ending) & ~final.happened).sum():
        validation.warn(
            f"{hidden} rows are censored at a gap in follow-up, before their subject's event. If "
            "follow-up was unbroken, let each row begin where the one before it ends."
        )
    build = right_censored if outcomes.cause is None else competing_risks
    return Landmarks(
        table.iloc[rows].reset_index(drop=True).assign(**{COLUMN: asked.repeat(counts)}),
        build(final.lower - times.repeat(counts), final.events, count=final.count),
        outcomes.subject[rows],
    )


def _last_rows(y: Outcomes) -> np.ndarray:
    """For each row, the last one of its subject's unbroken follow-up."""
    codes = y.subject_codes
    order = np.lexsort((y.lower, y.entry, codes))
    goes_on = (np.diff(codes[order]) == 0) & (y.entry[order][1:] <= y.lower[order][:-1])
    ends = np.flatnonzero(np.r_[~goes_on, True])
    last = np.empty(len(y), int)
    last[order] = order[ends[np.searchsorted(ends, np.arange(len(y)))]]
    return last
