"""The real data sets, their folds and the two scores of the peers' table.

They live outside the repository, in the folder that ISF_SHARED_DIR names (`../shared` by default).
"""

import importlib.util
import os
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("ISF_SHARED_DIR", Path(__file__).parents[2] / "shared"))


def yardstick():
    spec = importlib.util.spec_from_file_location("yardstick", SHARED / "yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def standardised(x, train):
    """Median-filled float32 features, scaled on the training rows."""
    x = x.astype(float).fillna(x[train].median()).to_numpy()
    spread = x[train].std(0)
    return ((x - x[train].mean(0)) / np.where(spread > 0, spread, 1)).astype(np.float32)


def hold_out(train, seed):
    """Split a mask of training rows into indices to fit on and a fifth to stop on."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(train))
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def read_steps(frame, times):
    """A survival frame at `times`, read as EvalSurv reads it."""
    return frame.to_numpy()[(np.searchsorted(frame.index, times, "right") - 1).clip(0)]
