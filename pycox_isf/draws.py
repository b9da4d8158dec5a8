"""Read any model's curves, and the variants of them that carry its uncertainty.

A model needs `predict_surv_df`, or scikit-survival's `predict_survival_function`. It has bands if
it also has `predict_surv_draws(X, times)`, which yields `(weight, survival [subjects, times])`.
A list of fitted models, from other seeds or resamples, counts as one model with such draws.
"""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from scipy import stats

from .checks import probability
from .inputs import as_batch, as_tree


def read_curves(model: Any, X: Any, times: np.ndarray) -> np.ndarray:
    """Survival [subjects, times]; a model bound to its own times is read along straight lines."""
    if isinstance(model, list):
        return np.mean([read_curves(each, X, times) for each in model], 0)
    model = chosen(model)
    if not hasattr(model, "predict_surv_df"):
        steps = model.predict_survival_function(X)
        surv = pd.DataFrame(np.column_stack([step(step.x) for step in steps]), steps[0].x)
    elif "times" in inspect.signature(model.predict_surv_df).parameters:
        return model.predict_surv_df(X, times=times).to_numpy(float).T
    else:
        clean = isinstance(model, tt.Model)  # pycox's own models take float32 arrays only.
        surv = model.predict_surv_df(
            as_batch(as_tree(X), torch.float32).to_numpy().val_if_single() if clean else X
        )
    return interpolate(surv, times[:, None]).T


def read_draws(model: Any, X: Any, times: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    if isinstance(model, list):
        yield from ((1.0, read_curves(each, X, times)) for each in model)
    elif hasattr(chosen(model), "predict_surv_draws"):
        yield from chosen(model).predict_surv_draws(X, times)


def chosen(model: Any) -> Any:
    """The winner of a scikit-learn search, or else the model itself."""
    return getattr(model, "best_estimator_", model)


def margin(draws: Iterable[tuple[float, np.ndarray]], level: float) -> Any:
    """Half the width of a normal interval with the draws' spread; NaN without draws."""
    z = stats.norm.ppf((1 + probability(level, "level")) / 2)
    total, mean, squares = 0.0, np.zeros(()), np.zeros(())
    for weight, value in draws:  # Welford's update, which holds one draw at a time.
        total, step = total + weight, value - mean
        mean = mean + weight / total * step
        squares = squares + weight * step * (value - mean)
    return z * np.sqrt(squares.clip(0) / total) if total else np.nan


def cumulative_hazard(surv: np.ndarray) -> np.ndarray:
    return -np.log(np.asarray(surv, float).clip(1e-38, 1 - 1e-12))


def interpolate(surv: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Read curves along straight lines, at shared times [m, 1] or at each one's own [m, n]."""
    index, values = surv.index.to_numpy(float), surv.to_numpy()
    if index[0] > 0:
        index, values = np.r_[0, index], np.vstack([np.ones_like(values[0]), values])
    position = np.interp(times, index, np.arange(len(index)))
    below, above = (
        np.take_along_axis(values, row.astype(int), 0).astype(float)
        for row in (np.floor(position), np.ceil(position))
    )
    return below + position % 1 * (above - below)
