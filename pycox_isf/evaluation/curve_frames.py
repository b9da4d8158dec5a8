"""Survival curves as pycox holds them: a row per time and a column per subject."""

import numpy as np
import pandas as pd

from .._utils.validation import refuse

FLOAT32_TINY = 1e-38
NEARLY_ONE = 1 - 1e-12

SLACK = 1e-4  # How far rounding may take a probability outside [0, 1].


def as_subject_labels(index: pd.Index) -> pd.Index:
    """Subjects' labels for a frame's columns, where a RangeIndex would mean mere positions."""
    return pd.Index(index.to_numpy(), name=index.name) if type(index) is pd.RangeIndex else index


def subject_labels(surv: object) -> pd.Series | None:
    """Something for `same_order` to compare, if the columns are labels."""
    if isinstance(surv, pd.DataFrame) and not isinstance(surv.columns, pd.RangeIndex):
        return pd.Series(0, surv.columns)
    return None


def check_curves(surv: object, subjects: int) -> None:
    if not isinstance(surv, pd.DataFrame):
        raise TypeError("Curves must be a DataFrame indexed by time, as from `predict_surv_df`.")
    if surv.shape[1] != subjects:
        raise ValueError(
            f"There are {surv.shape[1]} curves for {subjects} subjects. "
            "Give a column per subject and a row per time."
        )
    if not surv.index.is_monotonic_increasing:
        raise ValueError("The curves' times must rise. Call `sort_index()` on the frame.")
    values = surv.to_numpy()
    if not (values.min() >= -SLACK and values.max() <= 1 + SLACK):
        refuse(
            ~((values >= -SLACK) & (values <= 1 + SLACK)).all(0),
            "A subject's curve is NaN or outside [0, 1]",
            "Check that subject's features, and that training did not diverge.",
            column=surv.columns,
        )


def from_entry(spared: np.ndarray, surv: np.ndarray, times: np.ndarray, entry: float) -> np.ndarray:
    """Curves [times, subjects] of being `spared` a cause, given survival of all to `entry`."""
    if entry == 0 or entry < times[0]:
        return spared
    row = np.searchsorted(times, entry, "right") - 1
    return (1 - (spared[row] - spared) / surv[row].clip(FLOAT32_TINY)).clip(0, 1)


def interpolate(surv: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Read curves along straight lines, at shared times [m, 1] or at each one's own [m, n]."""
    index = surv.index.to_numpy(float)
    values = surv.to_numpy()
    if index[0] < 0:
        raise ValueError(
            f"The curves begin at time {index[0]:g}. If training transformed the times, as for "
            "CoxTime, give the model its `labtrans`."
        )
    if index[0] > 0:
        index = np.r_[0, index]
        values = np.vstack([np.ones_like(values[0]), values])
    position = np.interp(times, index, np.arange(len(index)))
    below = np.take_along_axis(values, np.floor(position).astype(int), 0).astype(float)
    above = np.take_along_axis(values, np.ceil(position).astype(int), 0).astype(float)
    return below + position % 1 * (above - below)


def cumulative_hazard(surv: np.ndarray) -> np.ndarray:
    """Finite and positive, so that it has a logarithm."""
    return -np.log(np.asarray(surv, float).clip(FLOAT32_TINY, NEARLY_ONE))
