"""Fit and score every model on the same folds."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from .._utils import validation
from .._utils.seeding import seeded
from .._utils.types import Table
from ..data.columns import standardise
from ..data.folds import split_folds
from ..data.frames import as_table
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.tensors import take
from ..estimator.isf_estimator import ISFEstimator
from ..evaluation.adapters import Model
from . import peers

Entrant: TypeAlias = str | BaseEstimator | peers.Factory
Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _Fold:
    number: int
    train: np.ndarray
    test: np.ndarray
    seed: int


def compare(
    models: Entrant | Iterable[Entrant] | Mapping[str, Entrant],
    X: Table,
    y: OutcomesLike,
    *,
    folds: Folds = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Fit and score every model on the same folds.

    Arguments:
        models: a list, or a dict from labels to models. A model is a name ("ISFEstimator",
            "ISF", "LogisticHazard", "PCHazard", "MTLR", "DeepHit", "DeepSurv", "CoxTime", "Cox",
            "RSF"), an unfitted scikit-survival-style estimator, or a function
            `(x, durations, events)` that returns a fitted model with `predict_surv_df`.
        X: the raw table. Models get it filled, one-hot coded and standardised on their training
            rows, except a Pipeline or ISFEstimator, which prepares it itself.
        y: right-censored outcomes.
        folds: a number, a scikit-learn splitter, or (train, test) pairs of indices or masks.
        seed: decides the folds and each fit's random numbers.
        n_jobs: joblib's; `joblib.parallel_config` picks a Dask or Ray backend.
        verbose: show a progress bar.

    Returns:
        A row per model and fold, with `c_td`, `ibs` and `fit_seconds`. A model that fails has NaN
        scores and the reason in `error`.
    """
    labelled = _labelled(models)
    validation.same_order(X, y)
    outcomes = Outcomes.read(y)
    _, events = outcomes.durations_and_events("study.compare")
    X = X if isinstance(X, pd.DataFrame | np.ndarray) else as_table(X)
    validation.same_length(X=X, y=outcomes)
    if isinstance(folds, int):
        folds = split_folds(outcomes, folds, seed=seed)
    every = np.arange(len(outcomes))
    splits = [
        _Fold(number, every[train], every[test], seed + number)
        for number, (train, test) in enumerate(check_cv(folds).split(X, events))
    ]
    jobs = [
        delayed(_run)(label, model, X, outcomes, fold)
        for label, model in labelled.items()
        for fold in splits
    ]
    rows = Parallel(n_jobs, return_as="generator")(jobs)
    results = pd.DataFrame(tqdm(rows, "Fits", len(jobs), disable=not verbose))
    for label, errors in results.dropna(subset="error").groupby("model").error:
        validation.warn(f"{label} failed on {len(errors)} of {len(splits)} folds: {errors.iloc[0]}")
    return results


def _labelled(models: Entrant | Iterable[Entrant] | Mapping[str, Entrant]) -> dict[str, Entrant]:
    if not isinstance(models, Mapping):
        listed = (
            [models]
            if isinstance(models, str) or not isinstance(models, Iterable)
            else list(models)
        )
        models = {_label(model): model for model in listed}
        if len(models) < len(listed):
            raise ValueError("Two models have the same name. Pass a dict from labels to models.")
    for label, model in models.items():
        if isinstance(model, str):
            validation.choice(model, "model", ("ISFEstimator", *peers.FACTORIES))
        elif isinstance(model, type) or not (hasattr(model, "get_params") or callable(model)):
            raise TypeError(f"{label} must be a name, an estimator object or a function that fits.")
    return {label: ISFEstimator() if m == "ISFEstimator" else m for label, m in models.items()}


def _label(model: Entrant) -> str:
    return model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)


def _run(label: str, model: Entrant, X: Table, y: Outcomes, fold: _Fold) -> dict[str, object]:
    row: dict[str, object] = {
        "model": label,
        "fold": fold.number,
        "c_td": np.nan,
        "ibs": np.nan,
        "fit_seconds": np.nan,
        "train_rows": len(fold.train),
        "test_rows": len(fold.test),
        "error": None,
    }
    x_train = take(X, fold.train)
    x_test = take(X, fold.test)
    # Outside the `try`: a bad table is no one model's failure.
    if not isinstance(model, Pipeline | ISFEstimator):
        x_train, x_test = standardise(x_train, x_test)
    test = y[fold.test]
    try:
        with seeded(fold.seed):
            start = time.perf_counter()
            fitted = _fit(model, x_train, y[fold.train])
            row["fit_seconds"] = time.perf_counter() - start
            return row | peers.score(fitted, x_test, test.lower, test.events)
    except Exception as error:
        return row | {"error": f"{type(error).__name__}: {error}"}


def _fit(model: Entrant, x: Table, y: Outcomes) -> Model:
    if hasattr(model, "get_params"):
        return clone(model).fit(x, y.to_sksurv())
    factory = peers.FACTORIES[model] if isinstance(model, str) else model
    return factory(np.asarray(x), y.lower, y.events)
