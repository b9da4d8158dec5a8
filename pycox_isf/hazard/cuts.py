"""Ways to lay the cuts of a grid between an origin and an end."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..data.nonparametric import kaplan_meier
from ..data.outcomes import Outcomes
from .grid import FLOAT32_STEP, MAX_SNAP, check_size

DEFAULT_CELLS = 64
EVEN_SHARE = 0.2  # Of the default cells; these keep stretches with few events resolved.


def epsilon_cuts(epsilon: float, origin: float, end: float) -> np.ndarray:
    """Steps of `epsilon`, up to the first that reaches `end`."""
    span = end - origin
    check_size(
        span / epsilon,
        f"Times span {span:g}, so try epsilon={span / 400:.1g}, or leave it out.",
    )
    steps = origin + epsilon * np.arange(int(span / epsilon) + 3)
    cuts = np.array([float(f"{step:.15g}") for step in steps])  # So that 7 * 0.1 reads as 0.7.
    last = np.searchsorted(cuts, end - min(FLOAT32_STEP * abs(end), MAX_SNAP * epsilon))
    return cuts[: max(int(last), 1) + 1]


def kaplan_meier_cuts(
    y: Outcomes, weights: np.ndarray, count: int, origin: float, end: float
) -> np.ndarray:
    """pycox's "quantiles": equal drops of the Kaplan-Meier curve, here with weights."""
    times = np.unique(y.typical_times)
    surv = kaplan_meier(y.typical_times, y.happened, times, weights)
    levels = np.linspace(surv[-1], surv[0] if times[0] == 0 else 1, count)[1:-1]
    inner = times[(np.searchsorted(-surv, -levels, "right") - 1).clip(0)]
    return _between(inner, origin, end)


def automatic_cuts(
    y: Outcomes, weights: np.ndarray, origin: float, end: float, cells: int = DEFAULT_CELLS
) -> np.ndarray:
    """Cells with about equal numbers of events, whose widths change smoothly.

    Raw quantiles would pass their sampling noise on to the hazard, which is a rate per cell
    divided by the cell's width.
    """
    happened = y.happened
    lower = y.lower[happened, None]
    width = y.upper[happened, None] - lower
    # An event that lies somewhere in an interval is spread over it.
    spread = np.arange(1, 16, 2) / 16 if width.any() else np.zeros(1)
    times, group = np.unique((lower + width * spread).ravel(), return_inverse=True)
    knots = np.array([origin, end])
    shares = np.array([0.0, 1.0])
    if len(times):
        below = np.bincount(group, weights[happened].repeat(len(spread))).cumsum()
        below /= below[-1]
        steps = min(16, int(np.sqrt(len(times))) + 1)
        levels = np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2  # Denser in both tails.
        knots = _between(times[np.searchsorted(below, levels - 1e-9)], origin, end)
        shares = np.r_[0, np.interp(knots[1:-1], times, below), 1]
    shares = (1 - EVEN_SHARE) * shares + EVEN_SHARE * (knots - origin) / (end - origin)
    inner = PchipInterpolator(shares, knots)(np.arange(1, cells) / cells)
    if y.exact.any():
        inner = _onto_recorded(inner, np.unique(np.r_[origin, y.typical_times]))
    return _between(inner, origin, end)


def _onto_recorded(cuts: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    """Move cuts onto close recorded times, so that whole months, say, end their own cells."""
    if len(recorded) < 2:
        return cuts
    gaps = np.diff(recorded)
    # Uneven thresholds: on an exact half, rounding would pick a side by the unit of time.
    nearest = recorded[np.searchsorted(recorded[:-1] + 0.4987 * gaps, cuts)]
    resolution = np.quantile(gaps, 0.1)  # Next to nothing where time is continuous.
    return np.where(np.abs(nearest - cuts) < 0.7713 * resolution, nearest, cuts)


def _between(inner: np.ndarray, origin: float, end: float) -> np.ndarray:
    return np.unique(np.r_[origin, inner[(inner > origin) & (inner < end)], end])
