"""The class-name swap alone, against a well-set LogisticHazard on the same net."""

import warnings

import pandas as pd
import torch
import torchtuples as tt
from joblib import Parallel, delayed
from pycox.models import LogisticHazard

from pycox_isf import ISF
from pycox_isf.study.datasets import Dataset, Rows
from pycox_isf.study.scores import standard_scores

from .data import FOLDS, folds, hold_out, load, standardised

SEEDS = 10


def run(name, model_class, fold, seed):
    warnings.filterwarnings("ignore", "cuts are not unique|.* after the last cut")
    x, durations, events = load(name)
    train, test = folds(len(x))[fold]
    x = standardised(x, train)
    fit, stop = hold_out(train, seed)
    torch.manual_seed(seed)
    labtrans = model_class.label_transform(*(() if model_class is ISF else (20, "quantiles")))
    target = labtrans.fit_transform(durations[fit], events[fit])
    val = x[stop], labtrans.transform(durations[stop], events[stop])
    net = tt.practical.MLPVanilla(x.shape[1], [32, 32], labtrans.out_features, dropout=0.1)
    model = model_class(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    early = [tt.callbacks.EarlyStopping()]
    model.fit(x[fit], target, epochs=100, callbacks=early, verbose=False, val_data=val)
    # The study reads LogisticHazard along straight lines, as its `interpolate` does.
    rows = Rows.read(Dataset(x, (durations, events)))
    scores = standard_scores(model, rows[test], rows.y)
    return {"data": name, "model": model_class.__name__} | scores


if __name__ == "__main__":
    rows = Parallel(-1)(
        delayed(run)(name, model_class, fold, seed)
        for name in ("METABRIC", "SUPPORT")
        for model_class in (ISF, LogisticHazard)
        for fold in range(FOLDS)
        for seed in range(SEEDS)
    )
    print(pd.DataFrame(rows).groupby(["data", "model"]).mean().round(4))
