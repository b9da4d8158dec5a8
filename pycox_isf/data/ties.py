"""Times that differ only by round-off, as exit age minus entry age does, are the same time."""

import numpy as np
import pandas as pd

ROUND_OFF = float(np.sqrt(np.finfo(np.float64).eps))  # Relative, as in R's `survival`.
LAST_DIGITS = 1e-12
MAX_SLACK = 0.25  # So that whole numbers stay apart, however large.
OUTER_SHARE = 20  # One time in this many, at each end, is left out of their spread.


def tie_round_off(*columns: np.ndarray) -> list[np.ndarray]:
    """Replace each run of nearly equal times, over all the columns, by its first.

    A run that is longer than round-off could make it is dense data, and is kept.
    """
    times = np.unique(np.concatenate(columns))
    times = times[np.isfinite(times)]
    if len(times) < 2:
        return list(columns)
    slack = _slack(times, times)
    begins_run = np.diff(times, prepend=-np.inf) > slack
    if begins_run.all():
        return list(columns)
    run = begins_run.cumsum() - 1
    firsts = times[begins_run][run]
    lasts = times[np.roll(begins_run, -1)][run]
    moved = ~begins_run & (lasts - firsts <= slack[begins_run][run])
    return [_replaced(column, times[moved], firsts[moved]) for column in columns]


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
    return np.maximum(ROUND_OFF * np.minimum(size, spread), LAST_DIGITS * size).clip(max=MAX_SLACK)


def _replaced(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    place = pd.Index(old).get_indexer(values)
    return np.where(place >= 0, np.append(new, np.nan)[place], values)
