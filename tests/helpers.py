from pathlib import Path

import numpy as np
import pandas as pd
import pycox
import pytest
import torch
import torchtuples as tt

from benchmarks.data import SHARED
from pycox_isf import ISF
from pycox_isf.simulate import Weibull

ROOT = Path(__file__).parents[1]


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)).astype("float32")
    times = Weibull(0.1, 1.3, [0.8, -0.5, 0]).sample(x, seed=seed)
    censoring = rng.uniform(0, 15, n)
    return x, np.minimum(times, censoring), (times <= censoring).astype(int)


def mlp(features, width=ISF.label_transform.out_features, **options):
    return tt.practical.MLPVanilla(features, [32, 32], width, **options)


def build(features, y, *grid, net=None, lr=0.01, weights=None, **options):
    """An unfitted model and its target."""
    labtrans = ISF.label_transform(*grid, **options)
    target = labtrans.fit_transform(y, weights=weights)
    net = mlp(features) if net is None else net
    return ISF(net, tt.optim.Adam(lr), "cpu", labtrans.cuts, causes=labtrans.causes), target


def converge(x, y, *grid, wrong_start=None, steps=300, **options):
    """A small model near its maximum likelihood."""
    net = torch.nn.Linear(x.shape[1], ISF.label_transform.out_features)
    model, target = build(x.shape[1], y, *grid, net=net, **options)
    if wrong_start is not None:
        model.net.start_at(torch.tensor(wrong_start))
    batch = min(len(x), 1000)
    for lr in 0.02, 0.005, 0.001:
        model.optimizer.set_lr(lr)
        model.fit(x, target, batch, max(1, steps * batch // len(x) // 3), verbose=False)
    return model


def pycox_data(name):
    try:
        frame = getattr(pycox.datasets, name).read_df()
    except OSError as error:
        pytest.skip(f"pycox cannot download {name}; set PYCOX_DATA_DIR ({type(error).__name__})")
    x = frame.iloc[:, :-2]
    x = ((x - x.mean()) / x.std()).to_numpy("float32")
    return x, frame.duration.to_numpy(), frame.event.to_numpy()


def shared_csv(name):
    path = SHARED / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not distributed with the code; set ISF_SHARED_DIR")
    return pd.read_csv(path)
