"""A study's scores, at times that depend on the test rows alone and never on a model's grid."""

import inspect
import warnings
from collections.abc import Callable, Mapping

import numpy as np

from .._utils import validation
from .._utils.types import Table
from ..data.outcomes import Outcomes
from ..data.weights import read_scored
from ..evaluation import EvalCompeting, EvalSurv
from ..evaluation.adapters import Model, as_predictor, as_ranker, survival_frame
from ..evaluation.binned import likelihood_gain
from ..evaluation.rank_concordance import harrells_concordance, over_causes
from ..hazard.recording import Recording
from .datasets import Rows

type Scorers = Mapping[str, Callable[..., float]]

BRIER_TIMES = 100
BRIER_END = 0.9  # The quantile of follow-up at which the Brier score ends.
MAX_CONCORDANCE_TIMES = 1000
HIGHER_IS_BETTER = {"c_td": True, "ibs": False, "likelihood_gain": True}


def standard_names(y: Outcomes) -> list[str]:
    return ["c_td", "ibs"] if y.has_status else ["likelihood_gain"]


def standard_scores(model: Model, test: Rows, whole: Outcomes) -> dict[str, float]:
    """The `whole` data set's outcomes decide the kind of score, so that all folds have the same."""
    y, weights = read_scored(test.y, test.weights)
    ranker = as_ranker(model)
    if ranker and whole.has_status:
        y.refuse_competing("One risk score cannot rank several causes.")
        risk = ranker(test.x)
        validation.refuse(
            np.isnan(risk), "A risk score is NaN", "Check that training worked.", risk=risk
        )
        return {"c_td": _if_possible(harrells_concordance, risk, y, weights), "ibs": np.nan}
    with warnings.catch_warnings():  # The latest events of a fold may lie anywhere.
        warnings.filterwarnings("ignore", ".* beyond follow-up")
        if not whole.has_status:
            gain = _if_possible(likelihood_gain, as_predictor(model), test.x, y, weights)
            return {"likelihood_gain": gain}
        return _curve_scores(model, test.x, y, weights, whole.causes)


def own_scores(scorers: Scorers, model: Model, test: Rows, train: Rows) -> dict[str, float]:
    offered = {"y_train": train.y.to_records(), "weights": test.weights}
    found = {}
    for name, scorer in scorers.items():
        asked = {
            key: offered[key] for key in inspect.signature(scorer).parameters if key in offered
        }
        try:
            found[name] = _if_possible(scorer, model, test.x, test.y.to_records(), **asked)
        except Exception as error:
            raise RuntimeError(f"Your score {name!r} raised {error!r}") from error
    return found


def _curve_scores(
    model: Model, x: Table, y: Outcomes, weights: np.ndarray, causes: int
) -> dict[str, float]:
    exits = y.lower[weights > 0]
    grid = np.linspace(exits.min(), np.quantile(exits, BRIER_END), BRIER_TIMES)
    known = Recording.learn(y).earlier(grid)
    seen = np.unique(y.lower[y.happened])
    times = np.unique(np.r_[y.origin, known, seen[:: len(seen) // MAX_CONCORDANCE_TIMES + 1]])
    if causes == 1:
        one = EvalSurv(survival_frame(model, x, times), y, weights=weights)
        return {
            "c_td": _if_possible(one.concordance_td, "half_ties"),
            "ibs": _if_possible(one.integrated_brier_score, grid),
        }
    cif = np.moveaxis(as_predictor(model).incidence(x, times), 0, -1)
    if len(cif) == 1:
        raise ValueError("The outcomes have several causes, and this model tells none apart.")
    # A cause that the training rows lacked is predicted never to occur.
    cif = np.pad(cif, [(0, max(causes - len(cif), 0)), (0, 0), (0, 0)])
    several = EvalCompeting(cif, times, y, weights=weights)
    briers = [
        _if_possible(several.integrated_brier_score, cause + 1, grid) for cause in range(causes)
    ]
    concordance = _if_possible(over_causes, several.concordance_td, y, weights)
    return {"c_td": concordance, "ibs": float(np.mean(briers))}


def _if_possible[**P](score: Callable[P, float], *args: P.args, **kwargs: P.kwargs) -> float:
    try:
        return float(score(*args, **kwargs))
    except validation.NoScore:
        return np.nan
