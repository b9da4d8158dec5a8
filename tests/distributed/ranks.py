"""The script that test_isf.py gives to torchrun."""

import os
import sys
import warnings
from unittest import mock

import numpy as np
import torch
import torchtuples as tt

from pycox_isf import ISF, TabularEncoder
from pycox_isf.distributed import DistributedISF

from ..helpers import mlp, simulated
from ..test_combinations import KINDS, observed

X, DURATIONS, EVENTS = simulated(401)


def start(kind, rows, seed=0, **options):
    torch.manual_seed(seed)
    labtrans = kind.label_transform()
    weights = np.linspace(1, 4, len(X))[rows]
    target = labtrans.fit_transform(DURATIONS[rows], EVENTS[rows], weights=weights)
    model = kind(mlp(3, **options), tt.optim.SGD(0.3), "cpu", labtrans.cuts)
    return model, tt.tuplefy(X[rows], target)


def same_rows(kind):
    """The last global batch has one row, so one rank has none."""
    model, rows = start(kind, slice(None), batch_norm=False)
    early = [tt.callbacks.EarlyStopping(patience=2)]
    model.fit(*rows.iloc[:257], 64, 60, early, False, val_data=rows.iloc[257:])
    return model


def loaders(kind, rank=None):
    """Rank 0 has three batches of 100 rows, and rank 1 has two, of 100 and 1."""
    if rank is None:
        model, rows = start(kind, slice(None), batch_norm=False)
        batches = [
            rows.iloc[index]
            for index in (np.r_[:100, 300:400], np.r_[100:200, 400], np.r_[200:300])
        ]
    else:
        model, rows = start(kind, [slice(300), slice(300, None)][rank], batch_norm=False)
        batches = [rows.iloc[first : first + 100] for first in range(0, len(rows[0]), 100)]
    model.fit_dataloader(batches, 5, verbose=False, val_dataloader=batches)
    return model


def own_rows(kind, rank):
    model, rows = start(kind, [slice(350), slice(350, None)][rank], seed=rank)
    model.fit(*rows, 64, 4, verbose=False, val_data=rows)
    return model


def of_kind(kind, outcomes):
    torch.manual_seed(0)
    x, y, weights = observed(outcomes, 200)
    labtrans = kind.label_transform()
    target = labtrans.fit_transform(y, weights=weights)
    net = TabularEncoder(1, dropout=0)  # Its embedding is unused.
    model = kind(net, tt.optim.SGD(0.1), "cpu", causes=labtrans.causes)
    model.fit(x, target, 64, 3, verbose=False)
    return model.predict_cif(x[:2])


def result(model):
    return {"curves": model.predict_surv(X), "log": model.log.to_pandas().to_numpy()}


class Die(tt.callbacks.Callback):
    def on_epoch_end(self):
        if os.environ["RANK"] == "1":
            os._exit(7)


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    warnings.simplefilter("error")
    # Training on the CPU must not ask for NCCL, even beside a GPU.
    with mock.patch("torch.cuda.is_available", return_value=True):
        start(DistributedISF, slice(None))
    if sys.argv[1] == "die":
        model, rows = start(DistributedISF, slice(None))
        model.fit(*rows, 64, 1000, [Die()], False)
    models = (
        same_rows(DistributedISF),
        loaders(DistributedISF, rank),
        own_rows(DistributedISF, rank),
    )
    for name, model in zip(["same", "loaders", "own"], models, strict=True):
        np.savez(f"{name}{rank}", **result(model))
    np.savez(f"kinds{rank}", **{name: of_kind(DistributedISF, name) for name in KINDS})
    models[0].save(f"model{rank}")
    if rank == 0:
        assert (ISF.load("model0").predict_surv(X) == models[0].predict_surv(X)).all()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
