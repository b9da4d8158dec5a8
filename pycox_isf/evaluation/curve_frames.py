"""Survival curves as pycox holds them: a row per time and a column per subject."""

import numpy as np
import pandas as pd

from .._utils.validation import refuse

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
    values = (surv.iloc[:, :1] if is_shared(surv) else surv).to_numpy()
    if not (values.min() >= -SLACK and values.max() <= 1 + SLACK):
        refuse(
            ~((values >= -SLACK) & (values <= 1 + SLACK)).all(0),
            "A subject's curve is NaN or outside [0, 1]",
            "Check that subject's features, and that training did not diverge.",
            column=surv.columns,
        )


def shared_curve(curve: pd.Series, subjects: int) -> pd.DataFrame:
    """One curve for all subjects, held once."""
    values = np.broadcast_to(curve.to_numpy()[:, None], (len(curve), subjects))
    return pd.DataFrame(values, curve.index, copy=False)


def is_shared(surv: pd.DataFrame) -> bool:
    _, between_subjects = surv.to_numpy().strides
    return between_subjects == 0


def interpolate(surv: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Read curves along straight lines, at shared times [m, 1] or at each one's own [m, n]."""
    index = surv.index.to_numpy(float)
    values = surv.to_numpy()
    if index[0] > 0:
        index = np.r_[0, index]
        values = np.vstack([np.ones_like(values[0]), values])
    position = np.interp(times, index, np.arange(len(index)))
    below = np.take_along_axis(values, np.floor(position).astype(int), 0).astype(float)
    above = np.take_along_axis(values, np.ceil(position).astype(int), 0).astype(float)
    return below + position % 1 * (above - below)
