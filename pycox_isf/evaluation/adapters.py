"""Read any library's fitted model through one interface."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd
import torch
import torchtuples as tt

from .._utils.types import Inputs
from ..data.columns import Columns
from ..data.tensors import as_batch, as_tree
from .bands import Draw
from .curve_frames import interpolate

SAMPLED_TIMES = 500  # At which a model without `sample` has its curves inverted.

Model: TypeAlias = object
"""Anything with `predict_surv_df` or `predict_survival_function`, a search over such models, or a
list of them from other seeds or resamples."""


class Predictor(Protocol):
    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        """[subjects, times]."""

    def draws(self, X: Inputs, times: np.ndarray) -> Iterable[Draw]:
        """The variants of `survival` that carry the model's uncertainty, if it has any."""

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        """Random times [subjects, n], which are right up to `end`."""

    def for_contrast(self, column: Hashable, values: Iterable[object]) -> "Predictor":
        """With the column's effect not shrunk. It raises on a level that is known to be unseen."""


def as_predictor(model: Model) -> Predictor:
    """The one place that asks a model what it can do."""
    if isinstance(model, list):
        return _Committee([as_predictor(member) for member in model])
    model = getattr(model, "best_estimator_", model)
    if frames := getattr(model, "predict_surv_df", None):
        if "times" in inspect.signature(frames).parameters:
            read = partial(_at_any_time, frames)
        else:
            read = partial(_at_own_times, frames, float32=isinstance(model, tt.Model))
    elif steps := getattr(model, "predict_survival_function", None):
        read = partial(_from_step_functions, steps)
    else:
        raise TypeError(
            f"A {type(model).__name__} gives no curves. A model needs `predict_surv_df`, or "
            "scikit-survival's `predict_survival_function`."
        )
    columns = getattr(model, "columns_", None)
    return _Single(
        read,
        variants=getattr(model, "predict_surv_draws", None),
        sample=getattr(model, "sample", None),
        unshrunk=getattr(model, "_unshrunk", None),
        columns=columns if isinstance(columns, Columns) else None,
    )


@dataclass(frozen=True)
class _Single:
    read: Callable[[Inputs, np.ndarray], np.ndarray]
    variants: Callable[[Inputs, np.ndarray], Iterable[Draw]] | None
    sample: Callable[..., np.ndarray | tuple[np.ndarray, np.ndarray]] | None
    unshrunk: Callable[[Hashable], Model] | None
    columns: Columns | None

    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        return self.read(X, times)

    def draws(self, X: Inputs, times: np.ndarray) -> Iterable[Draw]:
        return self.variants(X, times) if self.variants else []

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        if self.sample is None:
            return _inverted(self, X, n, end, rng)
        with warnings.catch_warnings():  # Only those up to `end` are used.
            warnings.filterwarnings("ignore", ".* drawn times lie well beyond follow-up")
            drawn = self.sample(X, n, seed=rng)
        return np.asarray(drawn[0] if isinstance(drawn, tuple) else drawn)

    def for_contrast(self, column: Hashable, values: Iterable[object]) -> Predictor:
        if self.columns:
            for value in values:
                self.columns.check_level(column, value)
        return as_predictor(self.unshrunk(column)) if self.unshrunk else self


@dataclass(frozen=True)
class _Committee:
    members: list[Predictor]

    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        return np.mean([member.survival(X, times) for member in self.members], 0)

    def draws(self, X: Inputs, times: np.ndarray) -> Iterator[Draw]:
        return ((1.0, member.survival(X, times)) for member in self.members)

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        return _inverted(self, X, n, end, rng)

    def for_contrast(self, column: Hashable, values: Iterable[object]) -> Predictor:
        return _Committee([member.for_contrast(column, values) for member in self.members])


def _at_any_time(predict: Callable[..., pd.DataFrame], X: Inputs, times: np.ndarray) -> np.ndarray:
    return predict(X, times=times).to_numpy(float).T


def _at_own_times(
    predict: Callable[[Inputs], pd.DataFrame], X: Inputs, times: np.ndarray, float32: bool
) -> np.ndarray:
    if float32:  # pycox's own models take nothing else.
        X = as_batch(as_tree(X), torch.float32).to_numpy().val_if_single()
    return interpolate(predict(X), times[:, None]).T


def _from_step_functions(
    predict: Callable[[Inputs], np.ndarray], X: Inputs, times: np.ndarray
) -> np.ndarray:
    steps = predict(X)
    own = steps[0].x
    _, last = steps[0].domain
    own = np.union1d(own, times[(times > own[-1]) & (times <= last)])  # Ours go on into a tail.
    surv = pd.DataFrame(np.column_stack([step(own) for step in steps]), own)
    return interpolate(surv, times[:, None]).T


def _inverted(
    predictor: Predictor, X: Inputs, n: int, end: float, rng: np.random.Generator
) -> np.ndarray:
    times = end * np.linspace(0, 1, SAMPLED_TIMES) ** 2
    curves = predictor.survival(X, times)
    return np.array([np.interp(-rng.random(n), -surv, times, right=np.inf) for surv in curves])
