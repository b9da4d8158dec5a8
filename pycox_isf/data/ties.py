"""Times that differ only by round-off, as exit age minus entry age does, are the same time."""

import numpy as np
import pandas as pd

ROUND_OFF = float(np.sqrt(np.finfo(np.float64).eps))  # Relative, as in R's `survival`.
LAST_DIGITS = 1e-12
FLOAT32_ROUND_OFF = 1e-4  # Of the range: that of a few months, as the difference of two ages.
CLUSTER_SPACING = 30  # Times the widest gap within a cluster.
MIN_CLUSTERED = 10  # At least one gap in this many must lie within a cluster.
OUTER_SHARE = 20  # One time in this many, at each end, is left out of their spread.


def tie_round_off(*columns: np.ndarray) -> list[np.ndarray]:
    """Replace each run of nearly equal times, over all the columns, by its first."""
    times = np.unique(np.concatenate(columns))
    times = times[np.isfinite(times)]
    if len(times) < 2:
        return list(columns)
    slack = np.maximum(_slack(times, times), _float32_slack(times))
    begins_run = np.diff(times, prepend=-np.inf) > slack
    if begins_run.all():
        return list(columns)
    firsts = times[begins_run][begins_run.cumsum() - 1]
    return [_replaced(column, times[~begins_run], firsts[~begins_run]) for column in columns]


def tie_to(times: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move times onto those of the sorted `anchors` that they miss only by round-off."""
    order = np.argsort(times)  # Searching in order is several times quicker.
    after = np.empty(len(times), int)
    after[order] = np.searchsorted(anchors, times[order])
    below = anchors[(after - 1).clip(0)]
    above = anchors[after.clip(max=len(anchors) - 1)]
    slack = _slack(times, anchors[: np.searchsorted(anchors, np.inf)])
    moved = np.where((below <= times) & (below >= times - slack), below, times)
    return np.where((above >= times) & (above <= times + slack), above, moved)


def _slack(times: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    # A short time is the difference of long ones, and has their round-off.
    median = ordered[(len(ordered) - 1) // 2]
    size = np.maximum(np.where(np.isfinite(times), times, 0), median)
    # Calendar times are large because their origin is far off, and are no less precise for it.
    outer = len(ordered) // OUTER_SHARE
    spread = ordered[-1 - outer] - ordered[outer]
    return np.maximum(ROUND_OFF * np.minimum(size, spread), LAST_DIGITS * size)


def _float32_slack(times: np.ndarray) -> float:
    """The width of the tight clusters that float32 arithmetic makes of whole units, if it has.

    That round-off is as large as real differences can be, so only such clusters give it away.
    """
    if (times.astype(np.float32) != times).any():
        return 0.0
    gaps = np.sort(np.diff(times))[len(times) // MIN_CLUSTERED :]
    tiny = gaps[:-1] < FLOAT32_ROUND_OFF * np.ptp(times)
    below_jump = gaps[:-1][tiny & (gaps[1:] > CLUSTER_SPACING * gaps[:-1])]
    return float(below_jump[0]) if len(below_jump) else 0.0


def _replaced(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    place = pd.Index(old).get_indexer(values)
    return np.where(place >= 0, new[place], values)
