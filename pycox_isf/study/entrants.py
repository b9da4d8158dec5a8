"""The kinds of model that a study takes, and how each is fitted."""

import inspect
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._utils import validation
from ..estimator.isf_estimator import ISFEstimator
from ..evaluation.adapters import Model
from . import peers
from .datasets import Rows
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
    return isinstance(getattr(model, "estimator", model), Pipeline | ISFEstimator)


def fit(model: Entrant, rows: Rows) -> Model:
    if isinstance(model, str):
        return peers.FACTORIES[model](rows)
    if not hasattr(model, "fit"):
        return _call(model, rows)
    estimator = clone(model, safe=False)
    if has_fit_parameter(estimator, "duration_col"):
        return _fit_lifelines(estimator, rows)
    prefix, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else (None, estimator)
    options = {} if rows.weights is None else {"sample_weight": rows.weights}
    if rows.groups is not None and has_fit_parameter(last, "groups"):
        options["groups"] = rows.groups
    named = {f"{prefix}__{name}" if prefix else name: value for name, value in options.items()}
    return estimator.fit(rows.x, rows.y.for_estimators(), **named)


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
    if y.entry.any() and getattr(fitter, "baseline_estimation_method", None) == "breslow":
        raise ValueError(
            "lifelines' Breslow baseline ignores late entry, so its curves would be wrong. Use "
            'baseline_estimation_method="spline", or a parametric fitter.'
        )
    roles = {
        "duration_col": y.lower,
        "event_col": y.events,
        "entry_col": y.entry if y.entry.any() else None,
        "weights_col": rows.weights,
    }
    roles = {role: column for role, column in roles.items() if column is not None}
    table = pd.DataFrame(np.asarray(rows.x)).assign(**roles)
    return fitter.fit(table, **{role: role for role in roles})
