"""The mean squared error of curves on pycox's two simulations, for ISFEstimator and its peers.

Name the models to run, such as `python -m benchmarks.simulations ISFEstimator`; the default is all.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pycox.simulations import SimStudyNonLinearNonPH, SimStudySACCensorConst

from pycox_isf import ISFEstimator
from pycox_isf._utils.seeding import seeded
from pycox_isf.data.columns import standardise
from pycox_isf.evaluation.adapters import as_predictor
from pycox_isf.study.datasets import Dataset, Rows
from pycox_isf.study.peers import FACTORIES

from .accuracy import MODELS

TRAIN_ROWS = 10_000
TEST_ROWS = 2000
TIMES = 100
SEEDS = 3


def error(label, kind, seed):
    warnings.simplefilter("ignore")
    with seeded(seed):
        simulation = kind()
        train = simulation.simulate(TRAIN_ROWS)
        test = simulation.simulate(TEST_ROWS, surv_df=True)
        x, new = train["covs"], test["covs"]
        y = train["durations"], train["events"].astype(int)
        if label == "ISFEstimator":
            model = ISFEstimator(random_state=seed, verbose=False).fit(x, y)
        else:
            x, new = standardise(x, new)
            model = FACTORIES[label](Rows.read(Dataset(x, y)))
    truth = test["surv_df"].iloc[:: max(1, len(test["surv_df"]) // TIMES)]
    surv = as_predictor(model).survival(new, truth.index.to_numpy())
    return {"model": label, "data": kind.__name__, "error": np.mean((surv.T - truth) ** 2)}


if __name__ == "__main__":
    rows = Parallel(-1)(
        delayed(error)(label, kind, seed)
        for label in sys.argv[1:] or MODELS
        for kind in (SimStudyNonLinearNonPH, SimStudySACCensorConst)
        for seed in range(SEEDS)
    )
    print(pd.DataFrame(rows).pivot_table("error", "model", "data").round(4))
