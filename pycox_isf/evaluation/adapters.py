"""Read any library's fitted model through one interface. No other module asks what one can do."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from sklearn.pipeline import Pipeline

from .._utils import validation
from .._utils.types import Inputs, Table, Vector
from ..data.columns import Columns
from ..data.frames import as_pandas, as_table
from ..data.tensors import as_batch, as_tree
from ..data.trees import split
from .bands import Draw
from .curve_frames import interpolate

CHUNK_ROWS = 4096  # Other libraries give a value for every training time.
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
    # What lifelines' and pycox's classes predict is a curve or a net's output.
    if _survival_reader(last) or not hasattr(last, "predict") or _is_of(last, "lifelines", "pycox"):
        return None
    # Some of scikit-survival's models predict a time instead.
    sign = 1 if getattr(_deciding(last), "_predict_risk_score", True) else -1
    return lambda X: sign * validation.numbers(last.predict(prepare(X)), "predictions")


def _is_of(model: Model, *packages: str) -> bool:
    """By its classes' modules, so that no library need be imported."""
    return any(kind.__module__.startswith(packages) for kind in type(model).__mro__)


def _unwrapped(model: Model) -> tuple[Model, Callable[[Inputs], Inputs]]:
    """What a search, a scorer's wrapper or a Pipeline ends in, and what prepares its input."""
    inner = "estimator_" if _is_of(model, "sksurv.metrics") else "best_estimator_"
    if hasattr(model, inner):
        return _unwrapped(getattr(model, inner))
    if not isinstance(model, Pipeline):
        return model, lambda X: X
    last, prepare = _unwrapped(model[-1])
    return last, (lambda X: prepare(model[:-1].transform(X))) if len(model) > 1 else prepare


def _deciding(model: Model) -> Model:
    """The one whose output a stack of models, or a wrapper such as RFE, passes on."""
    inner = "final_estimator_" if _is_of(model, "sksurv") else "estimator_"
    return _deciding(_unwrapped(getattr(model, inner))[0]) if hasattr(model, inner) else model


def _survival_reader(model: Model) -> Reader | None:
    if frames := getattr(model, "predict_surv_df", None):
        if _takes_times(frames):
            return partial(_at_any_time, frames)
        if _is_of(model, "pycox") and getattr(model, "duration_index", ()) is None:
            raise ValueError("This model's curves have no times. Set its `duration_index`.")
        return partial(_at_own_times, frames, _is_of(model, "torchtuples", "pycox"))
    steps = getattr(model, "predict_survival_function", None)
    if steps is None or _only_ranks(_deciding(model)):
        return None
    if not _takes_times(steps):
        return partial(_from_step_functions, steps)
    if getattr(model, "baseline_estimation_method", None) != "breslow":
        return partial(_from_lifelines, steps, 0.0)
    if getattr(model, "entry_col", None):
        raise ValueError(
            "lifelines' Breslow baseline ignores late entry, so its curves would be wrong. Use "
            'baseline_estimation_method="spline", or a parametric fitter.'
        )
    # Before its first time, it repeats that time's value.
    return partial(_from_lifelines, steps, getattr(model, "baseline_hazard_").index[0])  # noqa: B009


def _only_ranks(model: Model) -> bool:
    """scikit-survival's models with these settings have a method for curves, which raises."""
    return _is_of(model, "sksurv") and (
        getattr(model, "loss", "coxph") != "coxph"
        or getattr(model, "low_memory", False)
        or not getattr(model, "fit_baseline_model", True)
    )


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
            cif = validation.as_array(predict(self.prepare(X), times=times))
            return np.moveaxis(cif.astype(float), -1, 0)
        cuts = getattr(self.model, "duration_index", None)
        if cuts is None:
            raise ValueError("The model's incidences have no times. Set its `duration_index`.")
        spared = (pd.DataFrame(1 - own, cuts) for own in predict(_as_float32(self.prepare(X))))
        return 1 - np.stack([interpolate(own, times[:, None]).T for own in spared], 1)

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
        return _single(unshrunk(changed, old, new), self.prepare)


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


def _at_any_time(predict: Callable[..., pd.DataFrame], X: Inputs, times: np.ndarray) -> np.ndarray:
    frame = predict(X, times=times)
    validation.same_length(times=times, curves=frame)
    return frame.to_numpy(float).T


def _at_own_times(
    predict: Callable[[Inputs], pd.DataFrame], float32: bool, X: Inputs, times: np.ndarray
) -> np.ndarray:
    frames = map(predict, split(_as_float32(X) if float32 else as_pandas(X), CHUNK_ROWS))
    return np.hstack([interpolate(frame, times[:, None]) for frame in frames]).T


def _from_lifelines(
    predict: Callable[..., pd.DataFrame], first: float, X: Inputs, times: np.ndarray
) -> np.ndarray:
    """A stratified model reorders its subjects. Aalen's keeps its own times, and may exceed 1."""
    table = pd.DataFrame(as_pandas(X)).reset_index(drop=True)
    frame = predict(table, times=np.unique(times.clip(first)))[table.index]
    return interpolate(frame, times[:, None]).T.clip(0, 1)


def _from_step_functions(
    predict: Callable[[Inputs], np.ndarray], X: Inputs, times: np.ndarray
) -> np.ndarray:
    def read(steps: np.ndarray) -> np.ndarray:
        own = steps[0].x
        _, last = steps[0].domain
        after = np.searchsorted(own, times)
        around = own[np.r_[after - 1, after].clip(0, len(own) - 1)]
        at = np.union1d(around, times[(times > own[-1]) & (times <= last)])  # Ours have a tail.
        frame = pd.DataFrame(np.column_stack([step(at) for step in steps]), at)
        return interpolate(frame, times[:, None])

    return np.hstack([read(predict(part)) for part in split(as_pandas(X), CHUNK_ROWS)]).T


def _as_float32(X: Inputs) -> Inputs:
    """pycox's own models take nothing else."""
    return as_batch(as_tree(X), torch.float32).to_numpy().val_if_single()
