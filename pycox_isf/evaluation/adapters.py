"""Read any library's fitted model through one interface."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Protocol

import numpy as np
import pandas as pd
import torchtuples as tt
from sklearn.pipeline import Pipeline

from .._utils import validation
from .._utils.types import Inputs, Table, Vector
from ..data.columns import Columns
from ..data.frames import as_table
from . import readers
from .bands import Draw

SAMPLED_TIMES = 500  # At which a model without `sample` has its curves inverted.

type Model = object
"""Anything with `predict_surv_df` or `predict_survival_function`, a Pipeline or search that ends in
such a model, or a list of them from other seeds or resamples."""

type Reader = Callable[[Inputs, np.ndarray], np.ndarray]


class Predictor(Protocol):
    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        """[subjects, times]."""

    def incidence(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        """[subjects, causes, times]. A model that knows no causes has one."""

    def draws(self, X: Inputs, times: np.ndarray, by_cause: bool = False) -> Iterable[Draw]:
        """Variants of `survival`, or of `incidence`, that carry any uncertainty of the model."""

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        """Random times [subjects, n], which are right up to `end`."""

    def late(self, given: np.ndarray) -> Predictor:
        """For the hazards after each subject's own time, by when a curve may have underflowed."""

    def for_contrast(self, before: Table, after: Table) -> Predictor:
        """With no shrinkage of what differs between the two. It raises on unseen levels."""


def survival_frame(model: Model, X: Inputs, times: Vector) -> pd.DataFrame:
    """Any library's curves, as EvalSurv takes them.

    Arguments:
        model: a fitted model of ours, pycox, scikit-survival or lifelines.
        X: the subjects' features.
        times: when to evaluate. Curves with times of their own are read along straight lines.

    Returns:
        A row per time and a column per subject.
    """
    at = validation.non_negative(times, "times")
    return pd.DataFrame(as_predictor(model).survival(X, at).T, at)


def as_predictor(model: Model) -> Predictor:
    """This module is the one place that asks a model what it can do."""
    if isinstance(model, list):
        return _Committee([as_predictor(member) for member in model])
    return _single(*_unwrapped(model))


def _single(last: Model, prepare: Callable[[Inputs], Inputs]) -> Predictor:
    read = _survival_reader(last)
    if read is None:
        raise TypeError(
            f"A {type(last).__name__} gives no curves. A model needs `predict_surv_df`, or "
            "`predict_survival_function` as in scikit-survival or lifelines."
        )
    return _Single(last, prepare, read)


def as_ranker(model: Model) -> Callable[[Inputs], np.ndarray] | None:
    """For a model that has a `predict` and no curves: its risk scores, higher being worse."""
    last, prepare = _unwrapped(model)
    if _survival_reader(last) or not hasattr(last, "predict"):
        return None
    # Some of scikit-survival's models predict a time instead.
    sign = 1 if getattr(last, "_predict_risk_score", True) else -1
    return lambda X: sign * validation.numbers(last.predict(prepare(X)), "predictions")


def _unwrapped(model: Model) -> tuple[Model, Callable[[Inputs], Inputs]]:
    """The last step of a search or Pipeline, and what prepares its input."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return model, lambda X: X
    last, prepare = _unwrapped(model[-1])
    return last, (lambda X: prepare(model[:-1].transform(X))) if len(model) > 1 else prepare


def _survival_reader(model: Model) -> Reader | None:
    if frames := getattr(model, "predict_surv_df", None):
        if _takes_times(frames):
            return partial(readers.at_any_time, frames)
        interpolated = getattr(model, "model", model)
        return partial(readers.at_own_times, frames, isinstance(interpolated, tt.Model))
    if steps := getattr(model, "predict_survival_function", None):
        read = readers.from_lifelines if _takes_times(steps) else readers.from_step_functions
        return partial(read, steps)
    return None


def _takes_times(method: Callable) -> bool:
    return "times" in inspect.signature(method).parameters


@dataclass(frozen=True)
class _Single:
    model: Model
    prepare: Callable[[Inputs], Inputs]
    read: Reader

    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        return self.read(self.prepare(X), times)

    def incidence(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        predict = getattr(self.model, "predict_cif", None)
        if predict is None:
            return 1 - self.survival(X, times)[:, None]
        if _takes_times(predict):
            return readers.incidence_at_any_time(predict, self.prepare(X), times)
        cuts = getattr(self.model, "duration_index", None)
        if cuts is None:
            raise ValueError("The model's incidences have no times. Set its `duration_index`.")
        return readers.incidence_at_cuts(predict, cuts, self.prepare(X), times)

    def draws(self, X: Inputs, times: np.ndarray, by_cause: bool = False) -> Iterable[Draw]:
        if by_cause and not hasattr(self.model, "predict_cif"):
            return ((weight, 1 - surv[:, None]) for weight, surv in self.draws(X, times))
        variants = getattr(
            self.model, "predict_cif_draws" if by_cause else "predict_surv_draws", None
        )
        return variants(self.prepare(X), times) if variants else []

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        sample = getattr(self.model, "sample", None)
        if sample is None:
            return _inverted(self, X, n, end, rng)
        with warnings.catch_warnings():  # Only those up to `end` are used.
            warnings.filterwarnings("ignore", ".* drawn times lie well beyond follow-up")
            drawn = sample(self.prepare(X), n, seed=rng)
        return validation.as_array(drawn[0] if isinstance(drawn, tuple) else drawn)

    def late(self, given: np.ndarray) -> Predictor:
        frames = getattr(self.model, "predict_surv_df", None)
        if frames is None or "given" not in inspect.signature(frames).parameters:
            return self
        names = [name for name in ("predict_surv_df", "predict_cif") if hasattr(self.model, name)]
        methods = {name: partial(getattr(self.model, name), given=given) for name in names}
        return _single(SimpleNamespace(**methods), self.prepare)

    def for_contrast(self, before: Table, after: Table) -> Predictor:
        columns = getattr(self.model, "columns_", None)
        unshrunk = getattr(self.model, "_unshrunk", None)
        if not (isinstance(columns, Columns) and unshrunk):
            return self
        old, new = (as_table(self.prepare(X), columns.names) for X in (before, after))
        changed = [name for name in columns.names if not old[name].equals(new[name])]
        for name in changed:
            columns.check_level(name, old[name].iloc[0])
            columns.check_level(name, new[name].iloc[0])
        return _single(unshrunk(changed), self.prepare)


@dataclass(frozen=True)
class _Committee:
    members: list[Predictor]

    def survival(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        return np.mean([member.survival(X, times) for member in self.members], 0)

    def incidence(self, X: Inputs, times: np.ndarray) -> np.ndarray:
        return np.mean([member.incidence(X, times) for member in self.members], 0)

    def draws(self, X: Inputs, times: np.ndarray, by_cause: bool = False) -> Iterator[Draw]:
        for member in self.members:
            yield 1.0, (member.incidence if by_cause else member.survival)(X, times)

    def event_times(self, X: Inputs, n: int, end: float, rng: np.random.Generator) -> np.ndarray:
        return _inverted(self, X, n, end, rng)

    def late(self, given: np.ndarray) -> Predictor:
        return _Committee([member.late(given) for member in self.members])

    def for_contrast(self, before: Table, after: Table) -> Predictor:
        return _Committee([member.for_contrast(before, after) for member in self.members])


def _inverted(
    predictor: Predictor, X: Inputs, n: int, end: float, rng: np.random.Generator
) -> np.ndarray:
    times = end * np.linspace(0, 1, SAMPLED_TIMES) ** 2
    curves = predictor.survival(X, times)
    return np.array([np.interp(-rng.random(n), -surv, times, right=np.inf) for surv in curves])
