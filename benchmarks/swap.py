"""The class-name swap alone, against a well-set LogisticHazard on the same net."""

import warnings

import pandas as pd
import torch
import torchtuples as tt
from joblib import Parallel, delayed
from pycox.models import LogisticHazard

from pycox_isf import ISF

from .data import hold_out, read_steps, standardised, yardstick


def run(name, model_class, fold, seed):
    warnings.filterwarnings("ignore", "cuts are not unique|.* after the last cut")
    stick = yardstick()
    x, durations, events = stick.load(name)
    train, test = list(stick.folds(len(x)))[fold]
    x, (fit, stop) = standardised(x, train), hold_out(train, seed)
    torch.manual_seed(seed)
    labtrans = model_class.label_transform(*(() if model_class is ISF else (20, "quantiles")))
    target = labtrans.fit_transform(durations[fit], events[fit])
    val = x[stop], labtrans.transform(durations[stop], events[stop])
    net = tt.practical.MLPVanilla(x.shape[1], [32, 32], labtrans.out_features, dropout=0.1)
    model = model_class(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    model.fit(x[fit], target, 256, 100, [tt.callbacks.EarlyStopping()], False, val_data=val)
    surv = (model if model_class is ISF else model.interpolate(10)).predict_surv_df(x[test])
    times = stick.score_times(durations[test], events[test])
    c_td, ibs = stick.score(read_steps(surv, times), times, durations[test], events[test])
    return {"data": name, "model": model_class.__name__, "c_td": c_td, "ibs": ibs}


if __name__ == "__main__":
    rows = Parallel(-1)(
        delayed(run)(name, model_class, fold, seed)
        for name in ("metabric", "support")
        for model_class in (ISF, LogisticHazard)
        for fold in range(5)
        for seed in range(3)
    )
    print(pd.DataFrame(rows).groupby(["data", "model"]).mean().round(4))
