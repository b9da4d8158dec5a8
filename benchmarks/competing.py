"""Competing risks with a known truth: ISF against pycox's DeepHit, which gets a search."""

import itertools
import warnings

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from joblib import Parallel, delayed
from pycox.models import DeepHit, DeepHitSingle

from pycox_isf import ISF, ISFEstimator, KeepBest
from pycox_isf.simulate import Competing, Weibull

TRUTH = Competing(
    [Weibull(0.08, 1.5, [0.8, 0, 0.4, 0, 0]), Weibull(0.15, 0.8, [-0.4, 0.7, 0, 0, 0])]
)
TIMES = np.linspace(0.1, 5.5, 55)
ROWS = 5000


def cohort(seed):
    x = np.random.default_rng(seed).normal(size=(ROWS + 1000, 5)).astype("float32")
    y = TRUTH.sample(x[:ROWS], seed=seed, end=6, dropout_rate=0.1)
    return x[:ROWS], y, x[ROWS:]


def trained(model, x, target):
    rows, stop = tt.tuplefy(x, target), np.arange(len(x)) % 5 == 0
    model.fit(*rows.iloc[~stop], 256, 200, [KeepBest()], False, val_data=rows.iloc[stop])
    return model


def deephit(x, y, new, cuts, layers, alpha):
    labtrans = DeepHitSingle.label_transform(cuts, "quantiles")
    index, seen = labtrans.fit_transform(np.array(y.lower), (y.cause > 0).astype(int))
    mlp = tt.practical.MLPVanilla(5, layers, 2 * labtrans.out_features, dropout=0.1)
    net = torch.nn.Sequential(mlp, torch.nn.Unflatten(1, (2, -1)))
    model = DeepHit(net, tt.optim.Adam(0.01), alpha=alpha, duration_index=labtrans.cuts)
    cif = trained(model, x, (index, (seen * y.cause).astype("int64"))).predict_cif(new)
    return np.apply_along_axis(lambda curve: np.interp(TIMES, labtrans.cuts, curve), 1, cif)


def run(seed):
    warnings.filterwarnings("ignore", "cuts are not unique")
    torch.manual_seed(seed)
    x, y, new = cohort(seed)
    true = TRUTH.incidence(new, TIMES)

    def error(cif):
        return np.mean((cif - true) ** 2)

    labtrans = ISF.label_transform()
    target = labtrans.fit_transform(y)
    net = tt.practical.MLPVanilla(5, [32, 32], labtrans.out_features, dropout=0.1)
    plain = trained(
        ISF(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts, causes=2), x, target
    )
    estimator = ISFEstimator(random_state=seed, verbose=False).fit(x, y)
    # alpha weighs the likelihood against the ranking loss; 0.2 is pycox's default.
    search = itertools.product((10, 20, 50), ([32, 32], [64, 64]), (0.2, 1.0))
    return {
        "ISF": error(plain.predict_cif(new, times=TIMES)),
        "ISFEstimator": error(estimator.predict_cif(new, times=TIMES)),
        "DeepHit, closest of 12 to the truth": min(error(deephit(x, y, new, *s)) for s in search),
    }


if __name__ == "__main__":
    errors = pd.DataFrame(Parallel(-1)(delayed(run)(seed) for seed in range(4))).mean()
    print(pd.DataFrame({"mean squared error": errors, "its root": errors**0.5}).round(5))
