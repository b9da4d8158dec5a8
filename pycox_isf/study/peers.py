"""The models that `study.compare` knows by name, each at a strong setting."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from pycox import models
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis

from .._utils.types import Table
from ..data.outcomes import Outcomes
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.curve_frames import cumulative_hazard
from ..hazard.likelihood import piece_incidence
from ..model.isf import ISF
from .datasets import Rows
from .neural_peers import best_net
from .plain_outcomes import coarsened, durations_and_events, plain_outcomes

Array = np.ndarray


RIDGE_PATH = np.geomspace(1e4, 1, 9)  # The last penalty is the model's.
NO_LASSO = 1e-6


def _forest(rows: Rows) -> RandomSurvivalForest:
    durations, events = durations_and_events(rows.y)
    forest = RandomSurvivalForest(n_estimators=200, min_samples_leaf=15)
    return forest.fit(rows.x, Outcomes.read(coarsened(durations), events).to_sksurv(), rows.weights)


def _cox(rows: Rows) -> CoxnetSurvivalAnalysis | CauseSpecific:
    y = rows.y
    if y.cause is None:
        return _ridge_cox(rows.x, *plain_outcomes(rows))
    durations, _ = plain_outcomes(replace(rows, y=replace(y, cause=None)))
    seen = np.unique(y.events[y.happened]).tolist()
    fits = {cause: _ridge_cox(rows.x, durations, y.events == cause) for cause in seen}
    return CauseSpecific(fits, coarsened(durations))


def _ridge_cox(x: Table, durations: Array, events: Array) -> CoxnetSurvivalAnalysis:
    """Along a path of falling penalties, since Newton's method from 0 diverges on rare levels."""
    model = CoxnetSurvivalAnalysis(
        l1_ratio=NO_LASSO, alphas=RIDGE_PATH / len(events), fit_baseline_model=True
    )
    return model.fit(np.asarray(x, float), Outcomes.read(durations, events).to_sksurv())


class CauseSpecific:
    """Curves from one model of each cause's hazard, summed over the `steps` of time."""

    def __init__(self, fits: dict[int, CoxnetSurvivalAnalysis], steps: Array) -> None:
        self.predictors = {cause: as_predictor(model) for cause, model in fits.items()}
        self.steps = steps

    def predict_cif(self, x: Table, times: Array) -> Array:
        fine = np.union1d(self.steps, times)
        totals = np.zeros((len(x), max(self.predictors), len(fine)))
        for cause, predictor in self.predictors.items():
            totals[:, cause - 1] = cumulative_hazard(predictor.survival(x, fine))
        steps = torch.from_numpy(np.diff(totals, prepend=0))
        cif = piece_incidence(steps).cumsum(-1).numpy()
        return np.moveaxis(cif[..., np.searchsorted(fine, times)], 0, -1)

    def predict_surv_df(self, x: Table, times: Array) -> pd.DataFrame:
        return pd.DataFrame(1 - self.predict_cif(x, times).sum(0), times)


FACTORIES: dict[str, Callable[[Rows], Model]] = {
    "ISF": partial(best_net, ISF),
    "LogisticHazard": partial(best_net, models.LogisticHazard),
    "PCHazard": partial(best_net, models.PCHazard),
    "MTLR": partial(best_net, models.MTLR),
    "DeepHit": partial(best_net, models.DeepHitSingle),
    "DeepSurv": partial(best_net, models.CoxPH),
    "CoxTime": partial(best_net, models.CoxTime),
    "Cox": _cox,
    "RSF": _forest,
}
