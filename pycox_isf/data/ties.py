"""Times that differ only by round-off, as exit age minus entry age does, are the same time."""

import numpy as np

ROUND_OFF = float(np.sqrt(np.finfo(np.float64).eps))  # Relative, as in R's `survival`.


def tie_round_off(*columns: np.ndarray) -> list[np.ndarray]:
    """Replace each run of nearly equal times, over all the columns, by its first."""
    times = np.unique(np.concatenate(columns))
    times = times[np.isfinite(times)]
    begins_run = np.diff(times, prepend=-np.inf) > _slack(times, times)
    if begins_run.all():
        return list(columns)
    firsts = times[begins_run][begins_run.cumsum() - 1]
    return [_replaced(column, times[~begins_run], firsts[~begins_run]) for column in columns]


def snap(times: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move times onto those of the sorted `anchors` that they miss only by round-off."""
    slack = _slack(times, anchors)
    near = anchors[np.searchsorted(anchors, times - slack).clip(max=len(anchors) - 1)]
    exact = anchors[np.searchsorted(anchors, times).clip(max=len(anchors) - 1)] == times
    return np.where(np.isclose(near, times, rtol=0, atol=slack) & ~exact, near, times)


def _slack(times: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    # A short time is the difference of long ones, and has their round-off.
    typical = ordered[(len(ordered) - 1) // 2] if len(ordered) else 0
    return ROUND_OFF * np.nan_to_num(np.maximum(times, typical), posinf=0)


def _replaced(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    place = np.searchsorted(old, values).clip(max=len(old) - 1)
    return np.where(old[place] == values, new[place], values)
