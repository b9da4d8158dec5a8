"""How a study builds, sizes and stops `ISF` and pycox's nets."""

import warnings
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import torchtuples as tt
from pycox import models
from pycox.models.cox_time import MLPVanillaCoxTime

from ..model.callbacks import KeepBest
from ..model.isf import ISF
from .datasets import Rows
from .plain_outcomes import coarsened, plain_outcomes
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
# pycox raises these on ordinary data.
ROUTINE_WARNINGS = (
    "cuts are not unique|Got event/censoring at start|.* array is not writable|Using a non-tuple"
)


def best_net(kind: type[tt.Model], rows: Rows) -> tt.Model:
    """The best of three sizes, each stopped early; a fifth of the subjects decides both."""
    _, codes = np.unique(rows.together, return_inverse=True)
    stop = np.random.permutation(codes.max() + 1)[codes] % 5 == 0  # noqa: NPY002 - the study seeds it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ROUTINE_WARNINGS)
        fits = [_fit_neural(kind, size, rows, stop) for size in SIZES]
        scores = pd.DataFrame(standard_scores(fit, rows[stop], rows.y) for fit in fits)
    merits = sum(scores[name].fillna(0) * (1 if HIGHER_IS_BETTER[name] else -1) for name in scores)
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
    durations, events = plain_outcomes(rows)
    if kind is models.CoxPH:
        target = durations.astype("float32"), events.astype("float32")
        return kind(vanilla(1, output_bias=False), optimizer), target
    if kind is models.CoxTime:
        labtrans = kind.label_transform()
        target = labtrans.fit_transform(coarsened(durations), events)
        net = MLPVanillaCoxTime(features, size.layers, dropout=size.dropout)
        return kind(net, optimizer, labtrans=labtrans), target
    labtrans = kind.label_transform(size.cuts, "quantiles")
    target = labtrans.fit_transform(durations, events)
    return kind(vanilla(labtrans.out_features), optimizer, duration_index=labtrans.cuts), target
