"""The panels of `Report.plot`. Each draws one model's tables, and those of any second one."""

from collections.abc import Callable
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

type Tables = dict[str, pd.DataFrame]

PANEL_INCHES = 4.2, 3.6
COLUMNS = 3
REFERENCE: dict = {"color": "grey", "linewidth": 0.8}


class Panel(NamedTuple):
    table: str
    title: str
    xlabel: str
    ylabel: str
    draw: Callable[[Axes, Tables, Tables], None]


def draw(tables: Tables, others: Tables, horizon: float) -> Figure:
    by_horizon = f"risk by time {horizon:g}"
    panels = [
        Panel("calibration", "Calibration", f"Predicted {by_horizon}", "Observed", _calibration),
        Panel("over time", "Discrimination", "Time", "AUC", _auc),
        Panel("over time", "Overall error", "Time", "Brier score", _brier),
        Panel("groups", "Groups by predicted risk", "Time", "Risk", _groups),
        Panel("decisions", "Decision curve", f"Treat above this {by_horizon}", "Net benefit", _net),
    ]
    panels = [panel for panel in panels if panel.table in tables]
    if not panels:
        raise TypeError("This model gives no probabilities, so there is nothing to plot.")
    columns = min(len(panels), COLUMNS)
    rows = -(-len(panels) // columns)
    width, height = PANEL_INCHES
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        ax = figure.add_subplot(rows, columns, place)
        ax.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
        panel.draw(ax, tables, others)
        ax.legend(fontsize="small")
    return figure


def _lines(ax: Axes, tables: Tables, others: Tables, table: str, column: str) -> None:
    ax.plot(tables[table][column], "C0", label="model")
    if table in others:
        ax.plot(others[table][column], "C1", label="other")


def _calibration(ax: Axes, tables: Tables, others: Tables) -> None:
    curve = tables["calibration"]
    deciles = tables["deciles"]
    _lines(ax, tables, others, "calibration", "observed")
    ax.fill_between(curve.index, curve.low, curve.high, color="C0", alpha=0.2, linewidth=0)
    ax.plot(
        deciles.predicted, deciles.observed, "C0o", markersize=4, label="tenths of the subjects"
    )
    ax.vlines(deciles.predicted, deciles.low, deciles.high, "C0", linewidth=0.8)
    ax.axline((0, 0), slope=1, label="perfect", **REFERENCE)


def _auc(ax: Axes, tables: Tables, others: Tables) -> None:
    _lines(ax, tables, others, "over time", "auc")
    ax.axhline(0.5, label="chance", **REFERENCE)


def _brier(ax: Axes, tables: Tables, others: Tables) -> None:
    _lines(ax, tables, others, "over time", "brier")
    ax.plot(tables["over time"]["brier of no covariates"], label="no covariates", **REFERENCE)


def _groups(ax: Axes, tables: Tables, _: Tables) -> None:
    groups = tables["groups"].risk
    numbers = groups.index.unique("group")
    for number in numbers:
        colour = plt.get_cmap("viridis")(0.85 * (number - 1) / max(len(numbers) - 1, 1))
        curves = groups.xs(number)
        ax.plot(
            curves.xs("observed"), color=colour, drawstyle="steps-post", label=f"group {number}"
        )
        ax.plot(curves.xs("expected"), "--", color=colour)
    ax.plot([], [], "--", label="as predicted", **REFERENCE)


def _net(ax: Axes, tables: Tables, others: Tables) -> None:
    decisions = tables["decisions"]
    _lines(ax, tables, others, "decisions", "model")
    ax.plot(decisions["all"], "--", label="treat all", **REFERENCE)
    ax.axhline(0, label="treat none", **REFERENCE)
    best = decisions.max(axis=None)
    ax.set_ylim(-0.2 * best, 1.1 * best)
