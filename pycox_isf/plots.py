"""Figures. Each function takes matplotlib axes, or makes some, and returns them."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ._utils.types import Vector
from ._utils.validation import same_order
from .data.folds import rows_by_label
from .data.outcomes import Outcomes, OutcomesLike
from .data.weights import read_scored
from .diagnostics import PredictiveCheck
from .evaluation.binned import Bins, Predicted
from .evaluation.curve_frames import check_curves, interpolate, subject_labels
from .evaluation.group_curves import FINE_BINS, expected_curve, observed_curve

type Tables = Mapping[Hashable, pd.DataFrame] | pd.DataFrame
"""One table, or several by their labels in the legend."""

DODGE = 0.7  # The share of a row's height over which several models' intervals spread.


def lifetimes(y: OutcomesLike, *, limit: int = 100, ax: Axes | None = None) -> Axes:
    """A line per subject from entry to exit.

    Arguments:
        y: outcomes of any kind.
        limit: the most subjects shown; they are evenly spaced.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    _, y = Outcomes.read(y).one_by_one()
    ax = _axes(ax, "Time", "Subjects, by last time seen")
    codes = y.subject_codes
    causes = y.events
    ends = y.last_seen
    finals = pd.Series(ends).groupby(codes).max().to_numpy()
    picked = np.linspace(0, len(finals) - 1, min(limit, len(finals))).round().astype(int)
    height = pd.Index(np.argsort(finals)[picked]).get_indexer(codes)
    shown = height >= 0
    ax.hlines(height[shown], y.entry[shown], y.lower[shown], "grey", linewidth=0.7)
    if (rows := shown & (causes == 0) & (ends == finals[codes])).any():
        ax.plot(ends[rows], height[rows], "k>", fillstyle="none", markersize=4, label="censored")
    if (rows := shown & (ends > y.lower)).any():
        ax.hlines(height[rows], y.lower[rows], ends[rows], "C3", label="event in this span")
    for cause in range(1, causes.max() + 1):
        if (rows := shown & (causes == cause) & (ends == y.lower)).any():
            label = f"cause {cause}" if causes.max() > 1 else "event"
            ax.plot(ends[rows], height[rows], "o", color=f"C{cause + 2}", markersize=3, label=label)
    ax.set_yticks([])
    ax.legend(loc="lower right")
    return ax


def survival(
    surv: pd.DataFrame,
    y: OutcomesLike,
    groups: Vector | None = None,
    *,
    weights: Vector | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's expected curve (smooth) over its observed one (steps).

    That is Kaplan-Meier's, adjusted for entry, or Turnbull's for intervals.

    Arguments:
        surv: from `predict_surv_df`.
        y: outcomes of any kind; with competing risks, both curves concern the first event.
        groups: a label for each row.
        weights: sampling or importance weights, on any scale.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    same_order(subject_labels(surv), y, groups, weights)
    y, totals = read_scored(replace(Outcomes.read(y), cause=None), weights)
    check_curves(surv, len(y))
    ax = _axes(ax, "Time", "Survival (steps: observed)")
    lines = {}
    for label, rows in rows_by_label(groups, totals > 0).items():
        (lines[label],) = ax.plot(_expected_survival(surv.iloc[:, rows], y[rows], totals[rows]))
        observed = 1 - observed_curve(y[rows], totals[rows], None)
        ax.plot(observed, color=lines[label].get_color(), drawstyle="steps-post", linewidth=0.7)
    ax.set_ylim(0, 1.02)
    return _legend(ax, lines)


def predictive_check(check: PredictiveCheck, *, ax: Axes | None = None) -> Axes:
    """Each group's observed curve (line) against the band of the replicates.

    Arguments:
        check: from `diagnostics.predictive_check`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    ax = _axes(ax, "Time", "Survival (band: replicates)")
    lines: dict[Hashable, Line2D] = {}
    groups = check.curves.groupby("group", sort=False, dropna=False)
    for (label, table), p_value in zip(groups, check.p_values, strict=True):
        table = table.droplevel("group").rename(columns={"observed": "estimate"})
        lines[f"{label} (p = {p_value:.2g})"] = _band(ax, table)
    return _legend(ax, lines)


def hazards(tables: Tables, *, ax: Axes | None = None) -> Axes:
    """Hazards over time, with their bands.

    Arguments:
        tables: one from `diagnostics.hazard_curve`, or several by label.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    ax = _bands(tables, _axes(ax, "Time", "Hazard"))
    ax.set_ylim(bottom=0)
    return ax


def hazard_ratios(tables: Tables, *, ax: Axes | None = None) -> Axes:
    """Hazard ratios over time, on a log scale.

    Arguments:
        tables: one from `diagnostics.hazard_ratio`, or several by label.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    ax = _bands(tables, _axes(ax, "Time", "Hazard ratio"))
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.axhline(1, color="grey", linewidth=0.8)
    return ax


def survival_differences(tables: Tables, *, ax: Axes | None = None) -> Axes:
    """Differences in survival over time.

    Arguments:
        tables: one from `diagnostics.survival_difference` or `treatment_effect`, or several by
            label.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    first, *_ = _labelled(tables).values()
    ax = _bands(tables, _axes(ax, "Time", f"Difference in {first.columns.name or 'survival'}"))
    ax.axhline(0, color="grey", linewidth=0.8)
    return ax


def importance(table: pd.DataFrame, *, limit: int = 20, ax: Axes | None = None) -> Axes:
    """The most important columns, with their intervals.

    Arguments:
        table: from `diagnostics.importance`.
        limit: the most columns shown.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    ax = intervals(table.head(limit), ax=ax)
    ax.set_xlabel("Log-likelihood per subject lost when shuffled")
    return ax


def partial_effect(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Risk along a number, with its band, or at each level of a category.

    Arguments:
        table: from `diagnostics.partial_effect`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    if table.index.dtype.kind in "iuf" and len(table) > 2:
        ax = _bands(table, _axes(ax, "", "Mean predicted risk"))
        ax.set_xlabel(str(table.index.name), parse_math=False)
    else:
        ax = intervals(table, zero=False, ax=ax)
        ax.set_xlabel("Mean predicted risk")
        ax.set_ylabel(str(table.index.name), parse_math=False)
    return ax


def calibration(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Observed against predicted risk, with the diagonal.

    Arguments:
        table: from `EvalSurv.calibration_table`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    ax = _axes(ax, "Predicted risk", "Observed risk")
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    (points,) = ax.plot(table.predicted, table.observed, "o")
    ax.vlines(table.predicted, table.low, table.high, points.get_color())
    return ax


def intervals(tables: Tables, *, zero: bool = True, ax: Axes | None = None) -> Axes:
    """Coefficients or scores of several models side by side.

    Arguments:
        tables: one, or several by label. Each has a row per quantity, and its first columns are
            the estimate, the low and the high end.
        zero: draw a line at 0.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    tables = _labelled(tables)
    ax = _axes(ax, "", "")
    lines = {}
    names = pd.Index(dict.fromkeys(name for table in tables.values() for name in table.index))
    for number, (label, table) in enumerate(tables.items()):
        estimate, low, high = table.to_numpy(float).T[:3]
        heights = names.get_indexer(table.index) + DODGE * ((number + 0.5) / len(tables) - 0.5)
        (lines[label],) = ax.plot(estimate, heights, "o")
        ax.hlines(heights, low, high, lines[label].get_color())
    ax.set_yticks(range(len(names)), map(str, names), parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    if zero:
        ax.axvline(0, color="grey", linewidth=0.8)
    return _legend(ax, lines)


def _expected_survival(surv: pd.DataFrame, y: Outcomes, weights: np.ndarray) -> pd.Series:
    if not y.entry.any():
        return surv @ (weights / weights.sum())
    bins = Bins.lay(y, min(y.last_seen.max(), surv.index[-1]), FINE_BINS)
    at_edges = interpolate(surv, bins.edges[:, None]).T
    return 1 - expected_curve(bins, Predicted(at_edges, 1 - at_edges[:, None]), weights, None)


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _labelled(tables: Tables) -> Mapping[Hashable, pd.DataFrame]:
    return {None: tables} if isinstance(tables, pd.DataFrame) else tables


def _band(ax: Axes, table: pd.DataFrame) -> Line2D:
    (line,) = ax.plot(table.estimate)
    ax.fill_between(table.index, table.low, table.high, color=line.get_color(), alpha=0.2, lw=0)
    return line


def _bands(tables: Tables, ax: Axes) -> Axes:
    return _legend(ax, {label: _band(ax, table) for label, table in _labelled(tables).items()})


def _legend(ax: Axes, lines: dict[Hashable, Line2D]) -> Axes:
    """Show users' labels as they are, even with a dollar sign or a leading underscore."""
    if list(lines) != [None]:
        legend = ax.legend(lines.values(), ["label"] * len(lines))
        for text, label in zip(legend.get_texts(), lines, strict=True):
            text.set(text=str(label), parse_math=False)
    return ax
