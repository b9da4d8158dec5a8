"""Figures. Each function takes matplotlib axes, or makes some, and returns them."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes


def intervals(table: pd.DataFrame, *, zero: bool = False, ax: Axes | None = None) -> Axes:
    """A row of `table` a line; its three columns are the estimate, the low end and the high end."""
    ax, rows = _axes(ax), range(len(table))
    estimate, low, high = table.to_numpy().T
    ax.hlines(rows, low, high)
    ax.plot(estimate, rows, "o")
    ax.set_yticks(rows, map(str, table.index), parse_math=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    if zero:
        ax.axvline(0, color="grey", linewidth=0.8)
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax
