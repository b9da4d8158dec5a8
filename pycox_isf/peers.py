"""The models that `study.compare` knows by name, each at a strong setting."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import torchtuples as tt
from pycox import models
from pycox.models.cox_time import MLPVanillaCoxTime
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from .callbacks import KeepBest
from .draws import read_curves
from .evaluation import EvalSurv
from .model import ISF
from .outcomes import as_sksurv

Array = np.ndarray

# Layers, dropout, learning rate, and the quantile cuts of a discrete model.
SIZES = ([32, 32], 0.1, 0.01, 20), ([64, 64], 0.2, 0.005, 50), ([256, 256], 0.5, 0.002, 50)
MAX_TIMES = 1000
# pycox raises these on ordinary data.
ROUTINE_WARNINGS = (
    "cuts are not unique|Got event/censoring at start|.* array is not writable|Using a non-tuple"
)


def score(model: Any, x: Any, durations: Array, events: Array) -> dict[str, float]:
    """Both scores, at times that depend on these rows alone and never on the model's grid."""
    grid = np.linspace(durations.min(), np.quantile(durations, 0.9), 100)
    seen = np.unique(durations[events == 1])
    times = np.union1d(grid, seen[:: len(seen) // MAX_TIMES + 1])
    with warnings.catch_warnings():  # Every model is flat past its training times.
        warnings.filterwarnings("ignore", ".* past the last cut")
        surv = pd.DataFrame(read_curves(model, x, times).T, times)
    scores = EvalSurv(surv, durations, events, "km")
    return {"c_td": scores.concordance_td("half_ties"), "ibs": scores.integrated_brier_score(grid)}


def _neural(kind: Any, x: Array, durations: Array, events: Array) -> Any:
    """The best of three sizes, each stopped early; a fifth of the rows decides both."""
    stop = np.random.permutation(len(x)) % 5 == 0  # noqa: NPY002 - seeded by the study, for pycox.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ROUTINE_WARNINGS)
        fits = [_fit_neural(kind, x, durations, events, stop, *size) for size in SIZES]
        scores = [score(fit, x[stop], durations[stop], events[stop]) for fit in fits]
    return fits[int(np.argmax([s["c_td"] - s["ibs"] for s in scores]))]


def _fit_neural(kind: Any, x: Array, durations: Array, events: Array, stop: Any, *size: Any) -> Any:
    layers, dropout, lr, cuts = size
    vanilla = partial(tt.practical.MLPVanilla, x.shape[1], layers, dropout=dropout)
    optimizer = tt.optim.Adam(lr)
    if kind is models.CoxPH:
        target = durations.astype("float32"), events.astype("float32")
        model = kind(vanilla(1, output_bias=False), optimizer)
    elif kind is models.CoxTime:
        labtrans = kind.label_transform()
        target = labtrans.fit_transform(_coarsened(durations), events)
        net = MLPVanillaCoxTime(x.shape[1], layers, dropout=dropout)
        model = kind(net, optimizer, labtrans=labtrans)
    else:
        labtrans = kind.label_transform(*(() if kind is ISF else (cuts, "quantiles")))
        target = labtrans.fit_transform(durations, events)
        model = kind(vanilla(labtrans.out_features), optimizer, duration_index=labtrans.cuts)

    rows = tt.tuplefy(x, target)
    train, val = rows.iloc[~stop], rows.iloc[stop]
    batched = (~stop).sum()
    if kind is models.CoxTime:  # Its batches hold events only, and its loss samples controls.
        batched, val = events[~stop].sum(), val.repeat(5).cat()
    # Batch norm needs two rows in the last batch, and Cox's loss needs an event in it.
    least = int(15 / events.mean()) if kind is models.CoxPH else 2
    batch = next(b for b in count(max(128, least)) if b >= batched or not 0 < batched % b < least)
    model.fit(*train, batch, 200, [KeepBest()], False, val_data=val)
    if kind in (models.CoxPH, models.CoxTime):
        model.compute_baseline_hazards()
    elif kind is models.PCHazard:
        model.sub = 10
    return model


def _coarsened(durations: Array) -> Array:
    """Times rounded up to 200 quantiles, for models whose cost grows with the distinct times."""
    levels = np.unique(np.quantile(durations, np.linspace(0, 1, 201), method="higher"))
    return levels[np.searchsorted(levels, durations)]


def _forest(x: Array, durations: Array, events: Array) -> Any:
    forest = RandomSurvivalForest(200, min_samples_leaf=15)
    return forest.fit(x, as_sksurv(_coarsened(durations), events))


def _cox(x: Array, durations: Array, events: Array) -> Any:
    return CoxPHSurvivalAnalysis(alpha=1.0).fit(x, as_sksurv(durations, events))


FACTORIES: dict[str, Callable[[Array, Array, Array], Any]] = {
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
