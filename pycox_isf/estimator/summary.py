"""What a fitted estimator saw, and what it made of it."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pandas as pd

from ..data.columns import Columns
from ..data.level_columns import LevelColumn
from ..data.number_columns import NumberColumn
from ..data.outcomes import Outcomes
from ..data.weights import weighted_quantiles
from .blend import Blend
from .fitting import Fit
from .old_formats import Ensemble

USUAL_RANKS = 0.025, 0.975
LEVELS_SHOWN = 3
MAX_SHOWN = 60  # Rows of a table.
NO_MATH = "tex2jax_ignore mathjax_ignore"  # Or Jupyter would typeset a name between dollars.


class Record(TypedDict):
    """Plain figures about a fit, as its file keeps them."""

    rows: int
    independent_rows: float
    events: list[float]
    median_follow_up: float
    held_out_gain: float


def record_of(y: Outcomes, weights: np.ndarray, fit: Fit) -> Record:
    ends = pd.DataFrame({"end": y.last_seen, "weight": weights}).groupby(y.subject_codes).max()
    return Record(
        rows=int(y.counts.sum()),
        independent_rows=fit.subjects,
        events=np.bincount(y.events, y.counts)[1:].tolist(),
        median_follow_up=float(weighted_quantiles(ends.end, 0.5, ends.weight)),
        held_out_gain=fit.held_out_gain,
    )


@dataclass(frozen=True, repr=False)
class Summary:
    """It prints as text, and displays as tables in Jupyter.

    Attributes:
        overview: the rows, events and follow-up, and the held-out gain over no covariates.
        columns: each column's treatment, and the range of its central 95% or its commonest levels.
        members: the weight of each kind of member.
    """

    overview: pd.Series
    columns: pd.DataFrame
    members: pd.Series

    @classmethod
    def of(cls, net: Blend | Ensemble, columns: Columns, record: Record | None) -> Summary:
        described = [_describe(columns, name) for name in columns.names]
        table = pd.DataFrame(described, columns.names, ["treatment", "usual values"])
        additive = float(net.weights[0]) if isinstance(net, Blend) else 0.0
        members = pd.Series({"additive": additive, "nets": 1 - additive}, name="weight")
        return cls(_overview(record, net.grid.end), table, members)

    def __repr__(self) -> str:
        return "\n\n".join(table.to_string(max_rows=MAX_SHOWN) for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(t.to_html(classes=NO_MATH, max_rows=MAX_SHOWN) for t in self._tables())

    def _tables(self) -> list[pd.DataFrame]:
        figures = self.overview.map(_as_text).to_frame()
        return [figures, self.columns, self.members.round(2).to_frame()]


def _overview(record: Record | None, end: float) -> pd.Series:
    if record is None:  # A file of format 1.
        return pd.Series({"end of follow-up": end}, name="value")
    events = {"events": sum(record["events"])}
    if len(record["events"]) > 1:
        events |= {f"of cause {k}": count for k, count in enumerate(record["events"], 1)}
    figures = {
        "rows": record["rows"],
        "worth in independent rows": round(record["independent_rows"]),
        **events,
        "median time last seen": record["median_follow_up"],
        "end of follow-up": end,
        "held-out log-likelihood per row, over no covariates": record["held_out_gain"],
    }
    return pd.Series(figures, name="value")


def _describe(columns: Columns, name: str) -> tuple[str, str]:
    if name in columns.numbers:
        return _describe_number(columns.numbers[name])
    if name in columns.levels:
        return _describe_levels(columns.levels[name])
    return "left out: one value", ""


def _describe_number(number: NumberColumn) -> tuple[str, str]:
    ends = [number.least, number.most]
    if number.knots:
        places = np.searchsorted(number.ranks[:-1], USUAL_RANKS)
        ends = [number.knots[place] for place in places]
    treatment = "two values" if number.binary else "number"
    gaps = f"; gaps flagged and set to {_as_text(number.fill)}" if number.gaps else ""
    between = " or " if number.binary else " to "
    return treatment + gaps, between.join(map(_as_text, ends)) if np.isfinite(ends).all() else ""


def _describe_levels(levels: LevelColumn) -> tuple[str, str]:
    commonest = np.argsort(np.negative(levels.shares), kind="stable")[:LEVELS_SHOWN]
    shown = [f"{levels.common[k] or '(gap)'} ({levels.shares[k]:.0%})" for k in commonest]
    return f"{len(levels.common) + len(levels.rare)} levels", ", ".join(shown)


def _as_text(number: float) -> str:
    return f"{number:.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
