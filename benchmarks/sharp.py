"""Strong signals with a known truth: ISFEstimator against each pycox class on a fine grid.

The error is the root mean square of the survival curves, for new subjects at 40 event quantiles.
"""

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed

from pycox_isf import ISFEstimator, evaluation

from . import swap, tasks

ROWS = 3000
NEW_ROWS = 1000
SEEDS = range(5)
TIMES = np.linspace(0, 6, 1201)[1:]  # The truths are given at these.
FINE = 65, "quantiles"
OURS = "ISFEstimator"


def accelerated_life(x):
    return np.exp(-((TIMES / np.exp(0.3 * x[:, :1] - 0.2 * x[:, 1:2])) ** 15))


def cure_with_early_events(x):
    cured = 1 / (1 + np.exp(-3 * x[:, :1] + 2 * x[:, 4:]))
    return cured + (1 - cured) * np.exp(-((4 * TIMES) ** 1.5) * np.exp(x[:, 1:2]))


def sudden_change(x):
    log_hazards = np.where(TIMES < 1, -1.5, 1.5) * (x[:, 4:] - 0.5) + 0.5 * x[:, :1]
    return np.exp(-0.4 * TIMES[0] * np.exp(log_hazards).cumsum(1))


def thresholds(x):
    a, b, c, _, flag = x.T[..., None]
    return np.exp(-0.1 * TIMES * np.exp(2.5 * (a > 0.5) + 2 * (b < -0.5) * flag + 1.5 * (c > 1)))


def simulated(truth):
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        x = np.c_[rng.normal(size=(rows, 4)), rng.integers(2, size=rows)].astype("float32")
        surv = truth(x.astype(float))
        life = np.r_[TIMES, np.inf][(surv > rng.random((rows, 1))).sum(1)]
        limit = rng.uniform(1, 8, rows).clip(max=TIMES[-1])
        return x, np.minimum(life, limit), life <= limit, pd.DataFrame(surv.T, TIMES)

    return draw


def contracts(rows, seed):
    *columns, hazards = tasks.renewals(rows, seed)
    return *columns, pd.DataFrame((1 - hazards).cumprod(1).T, np.arange(1.0, 37))


DESIGNS = {
    "Accelerated life": (simulated(accelerated_life), FINE),
    "Contracts": (contracts, (37, "equidistant")),
    "A cure fraction, with early events": (simulated(cure_with_early_events), FINE),
    "A sudden change in an effect": (simulated(sudden_change), FINE),
    "Thresholds": (simulated(thresholds), FINE),
}


def error(design, name, seed):
    draw, cuts = DESIGNS[design]
    x, durations, events, truth = draw(ROWS + NEW_ROWS, seed)
    rows = x[:ROWS], durations[:ROWS], events[:ROWS].astype(int)
    if name == OURS:
        model = ISFEstimator(random_state=seed, verbose=False).fit(rows[0], rows[1:])
    else:
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - pycox draws its controls there.
        model = swap.train(name, *rows, np.arange(ROWS) % 5 == 0, cuts=cuts)
    times = np.quantile(durations[events], np.linspace(0.02, 0.98, 40), method="lower")
    found = evaluation.survival_frame(model, x[ROWS:], times).to_numpy()
    gaps = found - truth.loc[times].to_numpy()[:, ROWS:]
    return {"design": design, "model": name, "error": np.sqrt(np.mean(gaps**2))}


def errors(models=(OURS, *swap.MODELS), seeds=SEEDS, n_jobs=-1):
    jobs = (delayed(error)(d, name, seed) for d in DESIGNS for name in models for seed in seeds)
    return pd.DataFrame(Parallel(n_jobs)(jobs)).pivot_table("error", "model", "design")


if __name__ == "__main__":
    print(errors().round(4).to_string())
