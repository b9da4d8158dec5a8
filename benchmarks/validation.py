"""`evaluation.validate`. Name the parts to run, or none for both:

coverage: how often its 95% intervals hold the scores of a huge sample with nothing hidden.
speed: its time, and that of R's `riskRegression::Score`, for which RSCRIPT names the program.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from pycox_isf import ISFEstimator, competing_risks, evaluation
from pycox_isf.simulate import Competing, Weibull

from .timing import race

HORIZON = 4
FIRST = Weibull(0.1, 1.2, [0.7, -0.4])
TRUTHS = Competing([FIRST]), Competing([FIRST, Weibull(0.08, 1, [0, 0.6])])
SCORE_IN_R = """
suppressMessages({library(riskRegression); library(survival)})
data <- read.csv(commandArgs(TRUE))
run <- function() Score(list(data$risk), Surv(time, status) ~ 1, data, times = 4, summary = "ipa")
cat(median(replicate(4, system.time(run())[["elapsed"]])[-1]))
"""


def model_of(truth):
    return SimpleNamespace(
        predict_surv_df=lambda x, times: pd.DataFrame(truth.survival(x, times).T, times)
    )


def cohort(rows, seed, causes=1, late=False, years=False, hidden=True):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    y = TRUTHS[causes - 1].sample(x, seed=seed)
    entry = rng.uniform(-2, 3, rows).clip(0) * late * hidden
    life, limit = y.lower, entry + rng.exponential(10, rows) if hidden else np.inf
    if years:
        life, limit = np.ceil(life), np.ceil(limit)
    seen = life > entry
    outcomes = np.minimum(life, limit), y.cause * (life <= limit), entry
    return x[seen], competing_risks(*(column[seen] for column in outcomes))


DESIGNS = {
    "Right-censored, true model": (FIRST, {}),
    "Right-censored, overfitted model": (Weibull(0.12, 1.2, [1.1, -0.3]), {}),
    "Whole years": (FIRST, {"years": True}),
    "Delayed entry": (FIRST, {"late": True}),
    "Competing": (FIRST, {"causes": 2}),
    "Competing, delayed entry": (FIRST, {"causes": 2, "late": True}),
}


def scores(name, rows, seed, hidden=True):
    model, options = DESIGNS[name]
    x, y = cohort(rows, seed, hidden=hidden, **options)
    return evaluation.validate(model_of(model), x, y, HORIZON, cause=1).scores


def covered(name, repeats, parallel, huge=1_000_000):
    truth = scores(name, huge, 0, hidden=False).estimate
    found = pd.concat(parallel(delayed(scores)(name, 1000, 1001 + seed) for seed in range(repeats)))
    if truth.ici < 0.002:  # The noise of even so many rows.
        truth["ici"] = 0
    true = truth[found.index].to_numpy()
    holds = ((found.low <= true) & (true <= found.high)).groupby(level=0, sort=False).mean()
    bias = found.estimate["brier"].mean() - truth.brier
    return pd.concat([holds, pd.Series({"bias of brier": bias})])


def coverage():
    with Parallel(-1) as parallel:
        table = pd.DataFrame({name: covered(name, 1000, parallel) for name in DESIGNS})
    print(table.T.round(4).to_string())


def seconds_in_r(risk, y):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cohort.csv"
        pd.DataFrame({"time": y.lower, "status": y.cause, "risk": risk}).to_csv(path)
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", SCORE_IN_R.strip(), path]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def speed():
    estimator = ISFEstimator(random_state=0, verbose=False).fit(*cohort(2000, 0))
    table = {}
    for rows in 1000, 10_000, 100_000:
        x, y = cohort(rows, 1)
        models = {"with the estimator's predictions": estimator, "scoring": model_of(FIRST)}
        runs = {
            name: lambda model=model, x=x, y=y: evaluation.validate(model, x, y, HORIZON)
            for name, model in models.items()
        }
        in_r = seconds_in_r(1 - FIRST.survival(x, [HORIZON])[:, 0], y)
        table[rows] = race(runs, rounds=3) | {"Score in R": in_r}
    table = pd.DataFrame(table).T
    print(table.assign(ratio=table["Score in R"] / table.scoring).round(3).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
