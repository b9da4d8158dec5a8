"""The models that `study.compare` knows by name, each at a strong setting."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from pycox import models
from pycox.models.cox_time import MLPVanillaCoxTime
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis

from .._utils.types import Table
from ..data.outcomes import Outcomes
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.bands import cumulative_hazard
from ..hazard.likelihood import piece_incidence
from ..model.callbacks import KeepBest
from ..model.isf import ISF
from .datasets import Rows
from .scores import HIGHER_IS_BETTER, standard_scores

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
RIDGE_PATH = np.geomspace(1e4, 1, 9)  # The last penalty is the model's.
NO_LASSO = 1e-6
# pycox raises these on ordinary data.
ROUTINE_WARNINGS = (
    "cuts are not unique|Got event/censoring at start|.* array is not writable|Using a non-tuple"
)


def durations_and_events(y: Outcomes) -> tuple[Array, Array]:
    if not y.is_plain:
        raise ValueError("This model takes only right-censored times of one risk, followed from 0.")
    return y.lower, y.events


def _plain(rows: Rows) -> tuple[Array, Array]:
    if rows.weights is not None:
        raise ValueError("This model takes no weights.")
    return durations_and_events(rows.y)


def _neural(kind: type[tt.Model], rows: Rows) -> tt.Model:
    """The best of three sizes, each stopped early; a fifth of the subjects decides both."""
    _, codes = np.unique(rows.together, return_inverse=True)
    stop = np.random.permutation(codes.max() + 1)[codes] % 5 == 0  # noqa: NPY002 - the study seeds it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ROUTINE_WARNINGS)
        fits = [_fit_neural(kind, size, rows, stop) for size in SIZES]
        scores = pd.DataFrame(standard_scores(fit, rows[stop], rows.y) for fit in fits)
    merits = sum(scores[name] * (1 if HIGHER_IS_BETTER[name] else -1) for name in scores)
    return fits[int(np.argmax(merits))]


def _fit_neural(kind: type[tt.Model], size: Size, data: Rows, stop: Array) -> tt.Model:
    model, target = _build_neural(kind, size, data)
    events = data.y.happened
    rows = tt.tuplefy(data.x, target)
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
    kind: type[tt.Model], size: Size, rows: Rows
) -> tuple[tt.Model, tuple[Array, ...]]:
    """An untrained model and its target."""
    _, features = np.shape(rows.x)
    vanilla = partial(tt.practical.MLPVanilla, features, size.layers, dropout=size.dropout)
    optimizer = tt.optim.Adam(size.lr)
    if kind is ISF:
        labtrans = ISF.label_transform()
        target = labtrans.fit_transform(rows.y, weights=rows.weights)
        net = vanilla(labtrans.out_features)
        return ISF(net, optimizer, duration_index=labtrans.cuts, causes=labtrans.causes), target
    durations, events = _plain(rows)
    if kind is models.CoxPH:
        target = durations.astype("float32"), events.astype("float32")
        return kind(vanilla(1, output_bias=False), optimizer), target
    if kind is models.CoxTime:
        labtrans = kind.label_transform()
        target = labtrans.fit_transform(_coarsened(durations), events)
        net = MLPVanillaCoxTime(features, size.layers, dropout=size.dropout)
        return kind(net, optimizer, labtrans=labtrans), target
    labtrans = kind.label_transform(size.cuts, "quantiles")
    target = labtrans.fit_transform(durations, events)
    return kind(vanilla(labtrans.out_features), optimizer, duration_index=labtrans.cuts), target


def _coarsened(durations: Array) -> Array:
    """Times rounded up to quantiles, for models whose cost grows with the distinct times."""
    shares = np.linspace(0, 1, COARSE_TIMES + 1)
    levels = np.unique(np.quantile(durations, shares, method="higher"))
    return levels[np.searchsorted(levels, durations)]


def _forest(rows: Rows) -> RandomSurvivalForest:
    durations, events = durations_and_events(rows.y)
    forest = RandomSurvivalForest(n_estimators=200, min_samples_leaf=15)
    return forest.fit(
        rows.x, Outcomes.read(_coarsened(durations), events).to_sksurv(), rows.weights
    )


def _cox(rows: Rows) -> "CoxnetSurvivalAnalysis | CauseSpecific":
    y = rows.y
    if y.cause is None:
        return _ridge_cox(rows.x, *_plain(rows))
    durations, _ = _plain(replace(rows, y=replace(y, cause=None)))
    seen = np.unique(y.events[y.happened]).tolist()
    models = {cause: _ridge_cox(rows.x, durations, y.events == cause) for cause in seen}
    return CauseSpecific(models, _coarsened(durations))


def _ridge_cox(x: Table, durations: Array, events: Array) -> CoxnetSurvivalAnalysis:
    """Along a path of falling penalties, since Newton's method from 0 diverges on rare levels."""
    model = CoxnetSurvivalAnalysis(
        l1_ratio=NO_LASSO, alphas=RIDGE_PATH / len(events), fit_baseline_model=True
    )
    return model.fit(np.asarray(x, float), Outcomes.read(durations, events).to_sksurv())


class CauseSpecific:
    """Curves from one model of each cause's hazard, summed over the `steps` of time."""

    def __init__(self, models: dict[int, CoxnetSurvivalAnalysis], steps: Array) -> None:
        self.predictors = {cause: as_predictor(model) for cause, model in models.items()}
        self.steps = steps

    def predict_cif(self, x: Table, times: Array) -> Array:
        fine = np.union1d(self.steps, times)
        totals = np.zeros((len(x), max(self.predictors), len(fine)))
        for cause, predictor in self.predictors.items():
            totals[:, cause - 1] = cumulative_hazard(predictor.survival(x, fine))
        steps = torch.from_numpy(np.diff(totals, prepend=0))
        cif = piece_incidence(steps, steps.sum(1, keepdim=True)).cumsum(-1).numpy()
        return np.moveaxis(cif[..., np.searchsorted(fine, times)], 0, -1)

    def predict_surv_df(self, x: Table, times: Array) -> pd.DataFrame:
        return pd.DataFrame(1 - self.predict_cif(x, times).sum(0), times)


FACTORIES: dict[str, Callable[[Rows], Model]] = {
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
