"""Compare survival models by cross-validation, in one call."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from . import checks, peers, plots
from .columns import Columns, as_table
from .estimator import ISFEstimator
from .folds import split_folds
from .inputs import rows_of
from .outcomes import as_sksurv, durations_and_events
from .seeding import seeded

SCORES = {"c_td": "Concordance (higher is better)", "ibs": "Integrated Brier (lower is better)"}


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Fit and score every model on the same folds; return a row per model and fold.

    Arguments:
        models: a list, or a dict from labels to models. A model is a name ("ISFEstimator",
            "ISF", "LogisticHazard", "PCHazard", "MTLR", "DeepHit", "DeepSurv", "CoxTime", "Cox",
            "RSF"), an unfitted scikit-survival-style estimator, or a function
            `(x, durations, events)` that returns a fitted model with `predict_surv_df`.
        X: the raw table. Models get it filled, one-hot coded and standardised on their training
            rows, except a Pipeline or ISFEstimator, which prepares it itself.
        y: right-censored outcomes.
        folds: a number, a scikit-learn splitter, or (train, test) pairs of indices or masks.
        n_jobs: joblib's; `joblib.parallel_config` picks a Dask or Ray backend.

    A model that fails has NaN scores and the reason in its row's `error`.
    """
    labelled = _labelled(models)
    durations, events = durations_and_events(y, user="study.compare")
    X = X if hasattr(X, "iloc") or isinstance(X, np.ndarray) else as_table(X)
    checks.same_length(X=X, y=durations)
    if isinstance(folds, int):
        folds = split_folds(y, folds, seed=seed)
    every = np.arange(len(X))
    splits = [(every[train], every[test]) for train, test in check_cv(folds).split(X, events)]
    jobs = [
        delayed(_run)(label, model, fold, X, durations, events, *split, seed + fold)
        for label, model in labelled.items()
        for fold, split in enumerate(splits)
    ]
    rows = Parallel(n_jobs, return_as="generator")(jobs)
    results = pd.DataFrame(tqdm(rows, "Fits", len(jobs), disable=not verbose))
    for label, errors in results.dropna(subset="error").groupby("model").error:
        checks.warn(f"{label} failed on {len(errors)} of {len(splits)} folds: {errors.iloc[0]}")
    return results


def summary(
    results: pd.DataFrame, reference: str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Each model's means, and its paired differences from `reference` (by default the first).

    Folds share training rows, so intervals use Nadeau and Bengio's corrected variance. A model that
    failed on any fold has no mean, since the folds that it finished may be the easy ones.
    """
    labels = list(results.model.unique())
    reference = labels[0] if reference is None else reference
    checks.choice(reference, "reference", tuple(labels))
    overlap = results.test_rows.mean() / results.train_rows.mean()
    table: dict[str, pd.Series] = {}
    for score in SCORES:
        wide = results.pivot(index="fold", columns="model", values=score)[labels]
        for name, values in (score, wide), (f"{score}_diff", wide.sub(wide[reference], axis=0)):
            error = np.sqrt(values.var(skipna=False) * (1 / len(values) + overlap))
            margin = stats.t.ppf((1 + level) / 2, len(values) - 1) * error
            mean = values.mean(skipna=False)
            table |= {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
    by_model = results.groupby("model")
    table |= {"fit_seconds": by_model.fit_seconds.mean(), "failures": by_model.error.count()}
    return pd.DataFrame(table).loc[labels]


def plot(
    results: pd.DataFrame, score: str = "c_td", reference: str | None = None, ax: Any = None
) -> Any:
    """Each model's mean and 95% interval; with `reference`, its paired difference from that."""
    checks.choice(score, "score", tuple(SCORES))
    name = score if reference is None else f"{score}_diff"
    table = summary(results, reference)[[name, f"{name}_low", f"{name}_high"]]
    ax = plots.intervals(table, zero=reference is not None, ax=ax)
    ax.set_xlabel(SCORES[score] + ("" if reference is None else f", minus {reference}'s"))
    return ax


def _labelled(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str) else list(models)
        models = {
            m if isinstance(m, str) else getattr(m, "__name__", type(m).__name__): m for m in listed
        }
        if len(models) < len(listed):
            raise ValueError("Two models have the same name. Pass a dict from labels to models.")
    for label, model in models.items():
        if isinstance(model, str):
            checks.choice(model, "model", ("ISFEstimator", *peers.FACTORIES))
        elif isinstance(model, type) or not (hasattr(model, "get_params") or callable(model)):
            raise TypeError(f"{label} must be a name, an estimator object or a function that fits.")
    return {label: ISFEstimator() if m == "ISFEstimator" else m for label, m in models.items()}


def _run(
    label: str,
    model: Any,
    fold: int,
    X: Any,
    durations: np.ndarray,
    events: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    seed: int,
) -> dict[str, Any]:
    row = {"model": label, "fold": fold, "c_td": np.nan, "ibs": np.nan, "fit_seconds": np.nan}
    row |= {"train_rows": len(train), "test_rows": len(test), "error": None}
    x_train, x_test = rows_of(X, train), rows_of(X, test)
    if not _prepares_columns(model):  # Outside the `try`: a bad table is no one model's failure.
        columns = Columns.fit(x_train, robust=False)
        x_train, x_test = columns.transform(x_train), columns.transform(x_test)
    try:
        with seeded(seed):
            start = time.perf_counter()
            fitted = _fit(model, x_train, durations[train], events[train])
            row["fit_seconds"] = time.perf_counter() - start
            return row | peers.score(fitted, x_test, durations[test], events[test])
    except Exception as error:
        return row | {"error": f"{type(error).__name__}: {error}"}


def _prepares_columns(model: Any) -> bool:
    return isinstance(model, Pipeline | ISFEstimator)


def _fit(model: Any, x: Any, durations: np.ndarray, events: np.ndarray) -> Any:
    if hasattr(model, "get_params"):
        return clone(model).fit(x, as_sksurv(durations, events))
    return (peers.FACTORIES[model] if isinstance(model, str) else model)(x, durations, events)
