"""Ways to lay the cuts of a grid between an origin and an end."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..data.nonparametric import kaplan_meier
from ..data.outcomes import Outcomes
from ..data.ties import tie_round_off
from .grid import FLOAT32_STEP, MAX_SNAP, check_size
from .recording import NEARLY_HALF, Recording

DEFAULT_CELLS = 64
EVEN_SHARE = 0.2  # Of the default cells; these keep stretches with few events resolved.
MAX_QUANTILES = 16
REACH = 0.7713  # Of the resolution; no simple fraction, for the reason that NEARLY_HALF gives.
SPREAD = np.arange(1, 16, 2) / 16  # The points of an interval over which its event is spread.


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
    y: Outcomes, weights: np.ndarray, count: int, recording: Recording, end: float
) -> np.ndarray:
    """pycox's "quantiles": equal drops of the Kaplan-Meier curve, here with weights."""
    times = np.unique(y.typical_times)
    surv = kaplan_meier(y.typical_times, y.happened, times, weights)
    levels = np.linspace(surv[-1], surv[0] if times[0] == 0 else 1, count)[1:-1]
    inner = times[(np.searchsorted(-surv, -levels, "right") - 1).clip(0)]
    return _between(recording.nearest(inner), recording.origin, end)


def automatic_cuts(
    y: Outcomes, weights: np.ndarray, recording: Recording, end: float
) -> np.ndarray:
    """Cells with about equal numbers of events, which divide no tied time's span.

    A tied time that holds a cell's worth of events has a cell to itself.
    """
    origin = recording.origin
    knots, shares = _event_quantiles(y[y.happened], weights[y.happened], origin, end)
    shares = (1 - EVEN_SHARE) * shares + EVEN_SHARE * (knots - origin) / (end - origin)
    smooth = PchipInterpolator(shares, knots)(np.arange(1, DEFAULT_CELLS) / DEFAULT_CELLS)
    exact_share = weights @ y.exact / (weights @ y.happened or 1)
    smooth = _onto_recorded(smooth, np.unique(np.r_[origin, y.last_seen]), REACH * exact_share)
    heavy = recording.shares >= 1 / DEFAULT_CELLS
    inner = np.r_[recording.nearest(smooth), recording.starts[heavy], recording.ends[heavy]]
    return _between(inner, origin, end)


def _event_quantiles(
    events: Outcomes, weights: np.ndarray, origin: float, end: float
) -> tuple[np.ndarray, np.ndarray]:
    """A few times, and the share of events by each; more would pass on their sampling noise."""
    if not len(events):
        return np.array([origin, end]), np.array([0.0, 1.0])
    width = events.upper - events.lower
    spread = SPREAD if width.any() else np.zeros(1)
    points = events.lower[:, None] + width[:, None] * spread
    (points,) = tie_round_off(points.ravel()) if width.any() else (points.ravel(),)
    times, group = np.unique(points, return_inverse=True)
    below = np.bincount(group, weights.repeat(len(spread))).cumsum()
    below /= below[-1]
    steps = min(MAX_QUANTILES, int(np.sqrt(len(times))) + 1)
    levels = np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2  # Denser in both tails.
    knots = _between(times[np.searchsorted(below, levels - 1e-9)], origin, end)
    return knots, np.r_[0, np.interp(knots[1:-1], times, below), 1]


def _onto_recorded(cuts: np.ndarray, recorded: np.ndarray, reach: float) -> np.ndarray:
    """Move cuts onto close recorded times, so that whole months end cells even where few tie."""
    if len(recorded) < 2:
        return cuts
    gaps = np.diff(recorded)
    nearest = recorded[np.searchsorted(recorded[:-1] + NEARLY_HALF * gaps, cuts)]
    resolution = np.quantile(gaps, 0.1)  # Next to nothing where time is continuous.
    return np.where(np.abs(nearest - cuts) < reach * resolution, nearest, cuts)


def _between(inner: np.ndarray, origin: float, end: float) -> np.ndarray:
    (cuts,) = tie_round_off(np.r_[origin, inner[(inner > origin) & (inner < end)], end])
    return np.r_[origin, np.unique(cuts)[1:-1], end]
