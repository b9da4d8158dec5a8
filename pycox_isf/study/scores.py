"""A study's scores, at times that depend on the test rows alone and never on a model's grid."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._utils import validation
from ..data.outcomes import read_weights
from ..evaluation import EvalCompeting, EvalSurv
from ..evaluation.adapters import Model, as_predictor, as_ranker, survival_frame
from ..evaluation.binned import likelihood_gain
from ..evaluation.horizon_scores import harrells_concordance
from ..hazard.target import check_causes
from .datasets import Rows

Scorers: TypeAlias = Mapping[str, Callable[..., float]]

BRIER_TIMES = 100
BRIER_END = 0.9  # The quantile of follow-up at which the Brier score ends.
MAX_CONCORDANCE_TIMES = 1000
HIGHER_IS_BETTER = {"c_td": True, "ibs": False, "likelihood_gain": True}


def standard_names(rows: Rows) -> list[str]:
    return ["c_td", "ibs"] if rows.y.has_status else ["likelihood_gain"]


def standard_scores(model: Model, test: Rows, has_status: bool) -> dict[str, float]:
    """With competing risks, each is the mean over the causes. `has_status` is that of all rows."""
    y = test.y
    weights = read_weights(test.weights, len(y))
    ranker = as_ranker(model)
    if ranker and has_status:
        y.refuse_competing("One risk score cannot rank several causes.")
        risk = ranker(test.x)
        validation.refuse(
            np.isnan(risk), "A risk score is NaN", "Check that training worked.", risk=risk
        )
        return {"c_td": harrells_concordance(risk, y, weights), "ibs": np.nan}
    with warnings.catch_warnings():  # The latest events of a fold may lie anywhere.
        warnings.filterwarnings("ignore", ".* beyond follow-up")
        if not has_status:
            return {"likelihood_gain": likelihood_gain(as_predictor(model), test.x, y, weights)}
        return _curve_scores(model, test, weights)


def own_scores(scorers: Scorers, model: Model, test: Rows, train: Rows) -> dict[str, float]:
    offered = {"y_train": train.y.to_records(), "weights": test.weights}
    found = {}
    for name, scorer in scorers.items():
        asked = {
            key: offered[key] for key in inspect.signature(scorer).parameters if key in offered
        }
        found[name] = float(scorer(model, test.x, test.y.to_records(), **asked))
    return found


def _curve_scores(model: Model, test: Rows, weights: np.ndarray) -> dict[str, float]:
    y = test.y
    grid = np.linspace(y.lower.min(), np.quantile(y.lower, BRIER_END), BRIER_TIMES)
    seen = np.unique(y.lower[y.happened])
    times = np.unique(np.r_[y.entry.min(), grid, seen[:: len(seen) // MAX_CONCORDANCE_TIMES + 1]])
    if y.cause is None:
        single = EvalSurv(survival_frame(model, test.x, times), y, weights=weights)
        return {
            "c_td": single.concordance_td("half_ties"),
            "ibs": single.integrated_brier_score(grid),
        }
    cif = np.moveaxis(as_predictor(model).incidence(test.x, times), 0, -1)
    check_causes(y.events.max(), len(cif))
    scores = EvalCompeting(cif, times, y, weights=weights)
    by_cause = [
        {"c_td": scores.concordance_td(cause), "ibs": scores.integrated_brier_score(cause, grid)}
        for cause in np.unique(y.events[y.happened])
    ]
    return pd.DataFrame(by_cause).mean().to_dict()
