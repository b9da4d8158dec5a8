"""Fit and score every model on the same folds."""

import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from .._utils import validation
from .._utils.seeding import seeded
from .._utils.types import Path, Table, Vector
from ..data.columns import standardise
from ..data.outcomes import OutcomesLike
from . import caching, entrants
from .datasets import Dataset, Fold, Folds, Rows, make_folds
from .entrants import Entrant, Entrants
from .scores import HIGHER_IS_BETTER, Scorers, own_scores, standard_names, standard_scores
from .summaries import NOT_SCORES

CHANCE = 0.5


def compare(
    models: Entrants,
    X: Table | Mapping[str, Dataset | tuple[Table, OutcomesLike]],
    y: OutcomesLike | None = None,
    *,
    groups: Vector | None = None,
    weights: Vector | None = None,
    folds: Folds = 5,
    scores: Scorers | None = None,
    cache: Path | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Fit and score every model on the same folds, of one data set or of several.

    Arguments:
        models: a list, or a dict from labels to models. A model is a name ("ISFEstimator",
            "ISF", "LogisticHazard", "PCHazard", "MTLR", "DeepHit", "DeepSurv", "CoxTime", "Cox",
            "RSF"), an unfitted estimator of ours, scikit-survival or lifelines, or a function of
            `(x, durations, events)` or `(x, y)` that returns a fitted model. One that has only
            `predict`, a risk score, gets only `c_td`.
        X: the raw table; or a dict from names to `(X, y)` or a `Dataset`. Models get a matrix,
            filled, one-hot coded and standardised on their training rows, except a Pipeline or
            ISFEstimator, which prepares it itself.
        y: outcomes of any kind. A row with a `count` is repeated, so that every model takes it.
        groups: a label shared by rows that must stay in one fold.
        weights: sampling or importance weights, for fitting and for scoring.
        folds: a number, a scikit-learn splitter, or (train, test) pairs of indices or masks.
        scores: your own, by name. Each is a function of `(model, x, y)` on the test rows, and may
            also take `y_train` and `weights`.
        cache: a folder for the scores of finished fits, so that an interrupted study goes on.
        seed: decides the folds and each fit's random numbers.
        n_jobs: joblib's; `joblib.parallel_config` picks a Dask or Ray backend.
        verbose: show a progress bar.

    Returns:
        A row per data set, model and fold, with `c_td` and `ibs` (`likelihood_gain` for intervals
        and start-stop rows), your scores and `fit_seconds`. A model that fails has NaN scores and
        the reason in `error`. A score that a fold cannot have is NaN, with no error.
    """
    labelled = entrants.labelled(models)
    scorers = dict(scores or {})
    if taken := set(scorers) & {*NOT_SCORES, *HIGHER_IS_BETTER}:
        raise ValueError(f"The results have a column {taken.pop()!r}. Name your score otherwise.")
    folds = list(folds) if isinstance(folds, Iterator) else folds  # Each data set reads them.
    keys = {
        label: cache and caching.fingerprint(label, (model, scorers))
        for label, model in labelled.items()
    }
    jobs = []
    for name, data in _datasets(X, y, groups, weights).items():
        rows = Rows.read(data)
        splits = list(make_folds(rows, folds if data.folds is None else data.folds, seed))
        of_data = cache and joblib.hash([rows, seed, _version()])
        for label, model in labelled.items():
            folder = cache if keys[label] else None
            job = _Job(name, label, model, rows, scorers, seed, folder, f"{of_data} {keys[label]}")
            jobs += [delayed(job.run)(fold) for fold in splits]
    finished = Parallel(n_jobs, return_as="generator")(jobs)
    results = pd.DataFrame(tqdm(finished, "Fits", len(jobs), disable=not verbose))
    for label, errors in results.groupby("model", sort=False).error:
        if errors.count():
            first = errors.dropna().iloc[0]
            validation.warn(f"{label} failed on {errors.count()} of {len(errors)} folds: {first}")
    return results if y is None else results.drop(columns="data")


def _datasets(
    X: Table | Mapping[str, Dataset | tuple[Table, OutcomesLike]],
    y: OutcomesLike | None,
    groups: Vector | None,
    weights: Vector | None,
) -> dict[str, Dataset]:
    if y is not None and not isinstance(X, Mapping):
        return {"": Dataset(X, y, groups, weights)}
    if not (isinstance(X, Mapping) and y is None and groups is None and weights is None):
        raise TypeError(
            "Give one table with `y`, or a dict from names to `(X, y)` pairs. To add groups or "
            "weights to one of those, make it a `study.Dataset`."
        )
    return {name: data if isinstance(data, Dataset) else Dataset(*data) for name, data in X.items()}


def _version() -> str:
    return import_module(validation.PACKAGE).__version__


@dataclass(frozen=True)
class _Job:
    data: str
    label: str
    model: Entrant
    rows: Rows
    scorers: Scorers
    seed: int
    cache: Path | None
    key: str

    def run(self, fold: Fold) -> dict[str, object]:
        row: dict[str, object] = {
            "data": self.data,
            "model": self.label,
            "fold": fold.number,
            **dict.fromkeys([*standard_names(self.rows.y), *self.scorers, "fit_seconds"], np.nan),
            "train_rows": len(fold.train),
            "test_rows": len(fold.test),
            "split": fold.fingerprint,
            "error": None,
        }
        train = self.rows[fold.train]
        test = self.rows[fold.test]
        # Outside the `try`: a bad table is no one model's failure.
        if not entrants.prepares_itself(self.model):
            x_train, x_test = standardise(train.x, test.x)
            train = replace(train, x=x_train)
            test = replace(test, x=x_test)
        key = f"{self.key} {fold.number} {fold.fingerprint}"
        try:
            with seeded(self.seed + fold.number):
                return row | caching.remembered(self.cache, key, partial(self._score, train, test))
        except Exception as error:
            return row | {"error": f"{type(error).__name__}: {error}"}

    def _score(self, train: Rows, test: Rows) -> caching.Figures:
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always", ConvergenceWarning)
            fitted = entrants.fit(self.model, train)
        seconds = time.perf_counter() - start
        scores = standard_scores(fitted, test, self.rows.y)
        for warning in raised:
            if warning.category is ConvergenceWarning and scores.get("c_td", 1) <= CHANCE:
                raise FloatingPointError(f"The fit diverged. {warning.message}")
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
        return scores | own_scores(self.scorers, fitted, test, train) | {"fit_seconds": seconds}
