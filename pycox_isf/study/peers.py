"""The models that `study.compare` knows by name, each at a strong setting."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import torchtuples as tt
from pycox import models
from pycox.models.cox_time import MLPVanillaCoxTime
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from .._utils.types import Table
from ..data.outcomes import Outcomes
from ..evaluation import EvalSurv
from ..evaluation.adapters import Model, as_predictor
from ..model.callbacks import KeepBest
from ..model.isf import ISF

Array = np.ndarray


class Size(NamedTuple):
    layers: list[int]
    dropout: float
    lr: float
    cuts: int  # Quantile cuts, for a discrete model.


SIZES = (
    Size(layers=[32, 32], dropout=0.1, lr=0.01, cuts=20),
    Size(layers=[64, 64], dropout=0.2, lr=0.005, cuts=50),
    Size(layers=[256, 256], dropout=0.5, lr=0.002, cuts=50),
)
BATCH_SIZE = 128
MAX_EPOCHS = 200
COX_EVENTS_PER_BATCH = 15
COARSE_TIMES = 200
BRIER_TIMES = 100
BRIER_END = 0.9  # The quantile of follow-up at which the Brier score ends.
MAX_CONCORDANCE_TIMES = 1000
# pycox raises these on ordinary data.
ROUTINE_WARNINGS = (
    "cuts are not unique|Got event/censoring at start|.* array is not writable|Using a non-tuple"
)


def score(model: Model, x: Table, durations: Array, events: Array) -> dict[str, float]:
    """Both scores, at times that depend on these rows alone and never on the model's grid."""
    grid = np.linspace(durations.min(), np.quantile(durations, BRIER_END), BRIER_TIMES)
    seen = np.unique(durations[events == 1])
    times = np.union1d(grid, seen[:: len(seen) // MAX_CONCORDANCE_TIMES + 1])
    with warnings.catch_warnings():  # The latest events of a fold may lie anywhere.
        warnings.filterwarnings("ignore", ".* beyond follow-up")
        surv = pd.DataFrame(as_predictor(model).survival(x, times).T, times)
    scores = EvalSurv(surv, durations, events, censor_surv="km")
    return {"c_td": scores.concordance_td("half_ties"), "ibs": scores.integrated_brier_score(grid)}


def _neural(kind: type[tt.Model], x: Array, durations: Array, events: Array) -> tt.Model:
    """The best of three sizes, each stopped early; a fifth of the rows decides both."""
    stop = np.random.permutation(len(x)) % 5 == 0  # noqa: NPY002 - seeded by the study, for pycox.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ROUTINE_WARNINGS)
        fits = [_fit_neural(kind, size, x, durations, events, stop) for size in SIZES]
        scores = [score(fit, x[stop], durations[stop], events[stop]) for fit in fits]
    return fits[int(np.argmax([s["c_td"] - s["ibs"] for s in scores]))]


def _fit_neural(
    kind: type[tt.Model], size: Size, x: Array, durations: Array, events: Array, stop: Array
) -> tt.Model:
    model, target = _build_neural(kind, size, x.shape[1], durations, events)
    rows = tt.tuplefy(x, target)
    val = rows.iloc[stop]
    batched = (~stop).sum()
    if kind is models.CoxTime:  # Its batches hold events only, and its loss samples controls.
        batched = events[~stop].sum()
        val = val.repeat(5).cat()
    # Batch norm needs two rows in the last batch, and Cox's loss needs an event in it.
    least = int(COX_EVENTS_PER_BATCH / events.mean()) if kind is models.CoxPH else 2
    sizes = count(max(BATCH_SIZE, least))
    batch_size = next(b for b in sizes if b >= batched or not 0 < batched % b < least)
    x_train, y_train = rows.iloc[~stop]
    model.fit(x_train, y_train, batch_size, MAX_EPOCHS, [KeepBest()], verbose=False, val_data=val)
    if kind in (models.CoxPH, models.CoxTime):
        model.compute_baseline_hazards()
    elif kind is models.PCHazard:
        model.sub = 10
    return model


def _build_neural(
    kind: type[tt.Model], size: Size, features: int, durations: Array, events: Array
) -> tuple[tt.Model, tuple[Array, ...]]:
    """An untrained model and its target."""
    vanilla = partial(tt.practical.MLPVanilla, features, size.layers, dropout=size.dropout)
    optimizer = tt.optim.Adam(size.lr)
    if kind is models.CoxPH:
        target = durations.astype("float32"), events.astype("float32")
        return kind(vanilla(1, output_bias=False), optimizer), target
    if kind is models.CoxTime:
        labtrans = kind.label_transform()
        target = labtrans.fit_transform(_coarsened(durations), events)
        net = MLPVanillaCoxTime(features, size.layers, dropout=size.dropout)
        return kind(net, optimizer, labtrans=labtrans), target
    labtrans = (
        kind.label_transform() if kind is ISF else kind.label_transform(size.cuts, "quantiles")
    )
    target = labtrans.fit_transform(durations, events)
    return kind(vanilla(labtrans.out_features), optimizer, duration_index=labtrans.cuts), target


def _coarsened(durations: Array) -> Array:
    """Times rounded up to quantiles, for models whose cost grows with the distinct times."""
    shares = np.linspace(0, 1, COARSE_TIMES + 1)
    levels = np.unique(np.quantile(durations, shares, method="higher"))
    return levels[np.searchsorted(levels, durations)]


def _forest(x: Array, durations: Array, events: Array) -> RandomSurvivalForest:
    forest = RandomSurvivalForest(n_estimators=200, min_samples_leaf=15)
    return forest.fit(x, Outcomes.read(_coarsened(durations), events).to_sksurv())


def _cox(x: Array, durations: Array, events: Array) -> CoxPHSurvivalAnalysis:
    return CoxPHSurvivalAnalysis(alpha=1.0).fit(x, Outcomes.read(durations, events).to_sksurv())


Factory = Callable[[Array, Array, Array], Model]
"""From features, durations and events to a fitted model."""

FACTORIES: dict[str, Factory] = {
    "ISF": partial(_neural, ISF),
    "LogisticHazard": partial(_neural, models.LogisticHazard),
    "PCHazard": partial(_neural, models.PCHazard),
    "MTLR": partial(_neural, models.MTLR),
    "DeepHit": partial(_neural, models.DeepHitSingle),
    "DeepSurv": partial(_neural, models.CoxPH),
    "CoxTime": partial(_neural, models.CoxTime),
    "Cox": _cox,
    "RSF": _forest,
}
