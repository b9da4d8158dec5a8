"""Figures. Each function takes matplotlib axes, or makes some, and returns them."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .diagnostics import PredictiveCheck, as_groups
from .evaluation import check_curves
from .marginal import kaplan_meier
from .outcomes import as_outcomes, causes_of, durations_and_events, last_seen, subject_codes


def lifetimes(y: Any, *, limit: int = 100, ax: Axes | None = None) -> Axes:
    """A line per subject from entry to exit, for up to `limit` evenly spaced subjects."""
    y, ax = as_outcomes(y), _axes(ax, "Time", "Subjects, by last time seen")
    codes, causes, ends = subject_codes(y), causes_of(y), last_seen(y)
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


def survival(surv: pd.DataFrame, y: Any, groups: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each group's mean predicted curve (smooth) over its Kaplan-Meier curve (steps)."""
    durations, events = durations_and_events(y, user="This plot's Kaplan-Meier curve")
    check_curves(surv, len(events))
    ax, lines = _axes(ax, "Time", "Survival (steps: Kaplan-Meier)"), {}
    for label, rows in as_groups(groups, len(events)).items():
        (lines[label],) = ax.plot(surv.iloc[:, rows].mean(axis=1))
        times = np.union1d(0, durations[rows])
        observed = kaplan_meier(durations[rows], events[rows], times)
        ax.step(times, observed, where="post", color=lines[label].get_color(), linewidth=0.7)
    ax.set_ylim(0, 1.02)
    return _legend(ax, lines)


def predictive_check(check: PredictiveCheck, *, ax: Axes | None = None) -> Axes:
    """Each group's observed curve (line) against the band of the replicates."""
    ax, lines = _axes(ax, "Time", "Survival (band: replicates)"), {}
    groups = check.curves.groupby("group", sort=False, dropna=False)
    for (label, table), p_value in zip(groups, check.p_values, strict=True):
        table = table.droplevel("group").rename(columns={"observed": "estimate"})
        lines[f"{label} (p = {p_value:.2g})"] = _band(ax, table)
    return _legend(ax, lines)


def hazards(tables: Mapping[Any, pd.DataFrame] | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Tables from `diagnostics.hazard_curve`, by label, with their bands."""
    ax = _bands(tables, _axes(ax, "Time", "Hazard"))
    ax.set_ylim(bottom=0)
    return ax


def hazard_ratios(
    tables: Mapping[Any, pd.DataFrame] | pd.DataFrame, *, ax: Axes | None = None
) -> Axes:
    """Tables from `diagnostics.hazard_ratio`, by label, on a log scale."""
    ax = _bands(tables, _axes(ax, "Time", "Hazard ratio"))
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.axhline(1, color="grey", linewidth=0.8)
    return ax


def survival_differences(
    tables: Mapping[Any, pd.DataFrame] | pd.DataFrame, *, ax: Axes | None = None
) -> Axes:
    """Tables from `diagnostics.survival_difference`, by label."""
    ax = _bands(tables, _axes(ax, "Time", "Difference in survival"))
    ax.axhline(0, color="grey", linewidth=0.8)
    return ax


def calibration(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A table from `EvalSurv.calibration_table`, against the diagonal."""
    ax = _axes(ax, "Predicted risk", "Observed risk")
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    (points,) = ax.plot(table.predicted, table.observed, "o")
    ax.vlines(table.predicted, table.low, table.high, points.get_color())
    return ax


def intervals(
    tables: Mapping[Any, pd.DataFrame] | pd.DataFrame, *, zero: bool = True, ax: Axes | None = None
) -> Axes:
    """Coefficients or scores of several models side by side.

    A table has a row per quantity; its first columns are the estimate, the low and the high end.
    """
    tables, ax, lines = _labelled(tables), _axes(ax, "", ""), {}
    names = pd.Index(dict.fromkeys(name for table in tables.values() for name in table.index))
    for number, (label, table) in enumerate(tables.items()):
        estimate, low, high = table.to_numpy(float).T[:3]
        heights = names.get_indexer(table.index) + 0.7 * ((number + 0.5) / len(tables) - 0.5)
        (lines[label],) = ax.plot(estimate, heights, "o")
        ax.hlines(heights, low, high, lines[label].get_color())
    ax.set_yticks(range(len(names)), map(str, names), parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    if zero:
        ax.axvline(0, color="grey", linewidth=0.8)
    return _legend(ax, lines)


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _labelled(tables: Any) -> Mapping[Any, pd.DataFrame]:
    return {None: tables} if isinstance(tables, pd.DataFrame) else tables


def _band(ax: Axes, table: pd.DataFrame) -> Any:
    (line,) = ax.plot(table.estimate)
    ax.fill_between(table.index, table.low, table.high, color=line.get_color(), alpha=0.2, lw=0)
    return line


def _bands(tables: Any, ax: Axes) -> Axes:
    return _legend(ax, {label: _band(ax, table) for label, table in _labelled(tables).items()})


def _legend(ax: Axes, lines: dict[Any, Any]) -> Axes:
    """Show users' labels as they are, even with a dollar sign or a leading underscore."""
    if list(lines) != [None]:
        legend = ax.legend(lines.values(), ["label"] * len(lines))
        for text, label in zip(legend.get_texts(), lines, strict=True):
            text.set(text=str(label), parse_math=False)
    return ax
