"""The kinds of model that a study takes, and how each is fitted."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from itertools import product

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._utils import validation
from ..estimator.isf_estimator import ISFEstimator
from ..estimator.sample import FOLDS
from ..evaluation.adapters import Model
from . import peers
from .datasets import Rows, make_folds
from .plain_outcomes import durations_and_events

type Entrant = str | BaseEstimator | Callable[..., Model]
type Entrants = Entrant | Iterable[Entrant] | Mapping[str, Entrant]


def labelled(models: Entrants) -> dict[str, Entrant]:
    if not isinstance(models, Mapping):
        if isinstance(models, str | Pipeline) or not isinstance(models, Iterable):
            models = [models]
        listed = list(models)
        models = {_label(model): model for model in listed}
        if len(models) < len(listed):
            raise ValueError("Two models have the same name. Pass a dict from labels to models.")
    for label, model in models.items():
        if isinstance(model, str):
            validation.choice(model, "model", ("ISFEstimator", *peers.FACTORIES))
        elif isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
            raise TypeError(f"{label} must be a name, an estimator object or a function that fits.")
    return {label: ISFEstimator() if m == "ISFEstimator" else m for label, m in models.items()}


def prepares_itself(model: Entrant) -> bool:
    return any(isinstance(part, Pipeline | ISFEstimator) for part in _parts(model))


def fit(model: Entrant, rows: Rows) -> Model:
    if isinstance(model, str):
        return peers.FACTORIES[model](rows)
    if not hasattr(model, "fit"):
        return _call(model, rows)
    estimator = clone(model, safe=False)
    if has_fit_parameter(estimator, "duration_col"):
        return _fit_lifelines(estimator, rows)
    parts = _parts(estimator)
    for part in parts:
        if isinstance(part, ISFEstimator):
            part.verbose = False  # The study has a bar of its own.
    options = {} if rows.weights is None else {"sample_weight": rows.weights}
    models = [part for part in parts if hasattr(part, "predict")]
    if (
        options
        and len(parts) > 1
        and not any(has_fit_parameter(m, "sample_weight") for m in models)
    ):
        raise ValueError("This model takes no weights.")
    if rows.groups is not None or rows.y.has_paths:
        options |= _keep_together(parts, rows)
    if len(parts) == 1 or not options:
        return estimator.fit(rows.x, rows.y.for_estimators(), **options)
    with config_context(enable_metadata_routing=True):
        for part, method in product(parts, ("fit", "score")):
            if request := getattr(part, f"set_{method}_request", None):
                takes = inspect.signature(request).parameters
                request(**{name: True for name in options if name in takes})
        return estimator.fit(rows.x, rows.y.for_estimators(), **options)


def _parts(estimator: BaseEstimator) -> list[BaseEstimator]:
    """An estimator, and all those within it."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [estimator, *(value for value in settings.values() if hasattr(value, "fit"))]


def _keep_together(parts: list[BaseEstimator], rows: Rows) -> dict[str, np.ndarray]:
    """Give a search folds that part no group, and return the `groups` for the fit to take."""
    trained_on = [np.arange(len(rows.y))]
    for search in parts:
        if isinstance(search, BaseSearchCV):
            folds = list(make_folds(rows, search.cv or min(FOLDS, len(set(rows.together))), 0))
            search.cv = [(fold.train, fold.test) for fold in folds]
            trained_on += [fold.train for fold in folds]
    takers = [part for part in parts if has_fit_parameter(part, "groups")]
    if rows.groups is None or not takers:
        return {}
    # A few large groups give no folds to hold out, and nothing for a model to memorise.
    few = min(len(set(rows.groups[own])) for own in trained_on) < FOLDS
    return {} if few and isinstance(takers[0], ISFEstimator) else {"groups": rows.groups}


def _label(model: Entrant) -> str:
    return model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)


def _call(function: Callable[..., Model], rows: Rows) -> Model:
    """It takes `(x, durations, events)` or `(x, y)`, and `weights` if there are any."""
    parameters = inspect.signature(function).parameters
    required = [
        name for name, p in parameters.items() if p.default is p.empty and name != "weights"
    ]
    options = {} if rows.weights is None else {"weights": rows.weights}
    if len(required) == 2:
        return function(rows.x, rows.y.to_records(), **options)
    return function(rows.x, *durations_and_events(rows.y), **options)


def _fit_lifelines(fitter: BaseEstimator, rows: Rows) -> Model:
    y = rows.y
    if y.has_intervals or (y.events > 1).any():
        raise ValueError("Fit lifelines to intervals or competing risks in a function of (x, y).")
    roles = {
        "duration_col": y.lower,
        "event_col": y.events,
        "entry_col": y.entry if y.entry.any() else None,
        "weights_col": rows.weights,
    }
    roles = {role: column for role, column in roles.items() if column is not None}
    table = pd.DataFrame(np.asarray(rows.x)).assign(**roles)
    table = table if rows.weights is None else table[rows.weights > 0]
    return fitter.fit(table, **{role: role for role in roles})
