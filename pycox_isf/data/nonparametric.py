"""Estimates that use no covariates and no model."""

import numpy as np


def kaplan_meier(
    durations: np.ndarray, events: np.ndarray, times: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The Kaplan-Meier curve at `times`."""
    weights = np.ones(len(durations)) if weights is None else weights
    distinct, group = np.unique(durations, return_inverse=True)
    leaving = np.bincount(group, weights)
    at_risk = np.flip(np.flip(leaving).cumsum())
    hazards = np.bincount(group, weights * events) / at_risk
    curve = np.cumprod(np.r_[1, 1 - hazards])
    return curve[np.searchsorted(distinct, times, "right")]
