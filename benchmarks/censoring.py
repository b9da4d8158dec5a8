"""Curve error against a known truth, under visit intervals and under delayed entry."""

import warnings

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from pycox.models import LogisticHazard

from pycox_isf import ISF, right_censored
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.simulate import Weibull, censor

from .data import read_steps

TRUTH = Weibull(rate=0.04, shape=2.0, effects=[0.8, -0.5, 0.3, 0, 0])
TIMES = np.linspace(0.1, 9, 90)
ROWS = 5000


def error(model_class, x, y, seed, *grid):
    """The root mean squared error of the curves of 2,000 new subjects."""
    torch.manual_seed(seed)
    labtrans = model_class.label_transform(*grid)
    rows = tt.tuplefy(x, labtrans.fit_transform(*y))
    stop = np.arange(len(x)) % 5 == 0
    net = tt.practical.MLPVanilla(5, [32, 32], labtrans.out_features, dropout=0.1)
    model = model_class(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    early = [tt.callbacks.EarlyStopping()]
    model.fit(*rows.iloc[~stop], 256, 200, early, False, val_data=rows.iloc[stop])
    new = np.random.default_rng(seed + 100).normal(size=(2000, 5)).astype("float32")
    surv = (model if model_class is ISF else model.interpolate(10)).predict_surv_df(new)
    return np.sqrt(np.mean((read_steps(surv, TIMES).T - TRUTH.survival(new, TIMES)) ** 2))


def best_discrete(x, durations, events, seed):
    """LogisticHazard at whichever grid is closest to the truth, which favours it."""
    grids = (10,), (20,), (20, "quantiles"), (50,)
    return min(error(LogisticHazard, x, (durations, events), seed, *grid) for grid in grids)


def run(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 5)).astype("float32")
    times = TRUTH.sample(x, seed=seed)
    y = censor(times, end=12, visit_gap=3, seed=seed)
    visits = Outcomes.read(y)
    entry = rng.uniform(0, 6, ROWS)
    seen = times > entry
    late = np.minimum(times, 12)[seen], (times <= 12)[seen]
    return {
        "visits: ISF": error(ISF, x, [y], seed),
        "visits: LogisticHazard, right ends": best_discrete(
            x, visits.last_seen, visits.events, seed
        ),
        "visits: LogisticHazard, midpoints": best_discrete(
            x, visits.typical_times, visits.events, seed
        ),
        "entry: ISF": error(ISF, x[seen], [right_censored(*late, entry[seen])], seed),
        "entry: ISF, ignoring it": error(ISF, x[seen], late, seed),
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "cuts are not unique")
    print(pd.DataFrame(map(run, range(3))).mean().round(4).to_string())
