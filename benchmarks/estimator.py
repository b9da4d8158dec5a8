"""ISFEstimator's defaults. Name the parts to run, or none for all:

real: the seven real data sets, against the best of nine recorded peers.
unseen: data that played no part in choosing the defaults, against ridge Cox.
simulations: the error against pycox's true curves.
bands: how often the band holds a known truth.
forest: time against a random survival forest.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import sksurv.datasets
from joblib import Parallel, delayed
from pycox.simulations import SimStudyNonLinearNonPH, SimStudySACCensorConst
from sklearn.model_selection import GridSearchCV
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis

from pycox_isf import ISFEstimator, study
from pycox_isf.outcomes import as_sksurv
from pycox_isf.seeding import seeded
from pycox_isf.simulate import Weibull, censor

from .data import SHARED, standardised, yardstick


def fitted(x, y, seed=0):
    return ISFEstimator(random_state=seed, verbose=False).fit(x, y)


def real_fold(name, fold):
    stick = yardstick()
    x, durations, events = stick.load(name)
    train, test = list(stick.folds(len(x)))[fold]
    times = stick.score_times(durations[test], events[test])
    model = fitted(x[train], (durations[train], events[train]))
    surv = model.predict_surv(x[test], times=times.clip(max=model.unique_times_[-1])).T
    return name, *stick.score(surv, times, durations[test], events[test])


def real():
    rows = Parallel(-1)(delayed(real_fold)(n, k) for n in yardstick().NAMES for k in range(5))
    table = pd.DataFrame(rows, columns=["data", "c_td", "ibs"]).groupby("data", sort=False).mean()
    peers = pd.read_csv(SHARED / "peers.csv").groupby("data")
    table = table.assign(peer_c_td=peers.c_td.max(), peer_ibs=peers.ibs.min())
    print(table.round(4), f"\nmean C-td margin {(table.c_td - table.peer_c_td).mean():+.4f}")


def tuned_cox(x, durations, events):
    """Ridge Cox with its penalty chosen by cross-validation."""
    ridge = CoxnetSurvivalAnalysis(l1_ratio=1e-6, fit_baseline_model=True)
    grid = {"alphas": [[alpha] for alpha in (0.003, 0.03, 0.3, 3, 30) if alpha > x.shape[1] / 1e4]}
    with warnings.catch_warnings(action="ignore"):  # The weakest penalties fail on wide data.
        return GridSearchCV(ridge, grid, cv=3).fit(x, as_sksurv(durations, events)).best_estimator_


def linear_truth(rows, columns, **censoring):
    x = np.random.default_rng(rows).normal(size=(rows, columns))
    truth = Weibull(0.1, 1.2, np.r_[0.7, -0.5, 0.4, 0.3, np.zeros(columns - 4)])
    return x, censor(truth.sample(x, seed=0), seed=0, **censoring)


def unseen():
    sets = {
        name: getattr(sksurv.datasets, f"load_{name}")()
        for name in ("whas500", "aids", "veterans_lung_cancer", "breast_cancer")
    }
    sets["150 rows"] = linear_truth(150, 10, dropout_rate=0.08)
    sets["2% events"] = linear_truth(4000, 10, end=0.17)
    sets["2,000 noise columns"] = linear_truth(600, 2004, dropout_rate=0.08)
    models = {"tuned ridge Cox": tuned_cox, "ISFEstimator": ISFEstimator(verbose=False)}
    tables = {}
    for name, (x, y) in sets.items():
        entered = models | ({"Cox, ridge 1": "Cox"} if x.shape[1] < 1000 else {})
        results = study.compare(entered, x, y, n_jobs=-1, verbose=False)
        tables[name] = study.summary(results, "ISFEstimator")
    shown = ["c_td", "c_td_diff_low", "c_td_diff_high", "ibs", "ibs_diff_low", "ibs_diff_high"]
    print(pd.concat(tables)[shown].round(4).to_string())


def simulation_error(kind, seed):
    with seeded(seed):
        simulation = kind()
        train, test = simulation.simulate(10_000), simulation.simulate(2000, surv_df=True)
    model = fitted(train["covs"], (train["durations"], train["events"]), seed)
    truth = test["surv_df"].iloc[:: max(1, len(test["surv_df"]) // 100)]
    times = truth.index.to_numpy().clip(max=model.unique_times_[-1])
    return kind.__name__, np.mean((model.predict_surv(test["covs"], times=times).T - truth) ** 2)


def simulations():
    kinds = SimStudyNonLinearNonPH, SimStudySACCensorConst
    rows = Parallel(-1)(delayed(simulation_error)(k, seed) for k in kinds for seed in range(3))
    print(pd.DataFrame(rows).groupby(0)[1].agg(["mean", "min", "max"]).round(4))


def band_coverage(rows, crossing, seed):
    truth = Weibull(0.2, 1.2, [0.7, -0.5, 0.3, 0, 0], [0, 0.3 * crossing, 0, 0, 0])
    x, times = np.random.default_rng(seed).normal(size=(rows + 500, 5)), np.linspace(0.5, 6, 12)
    y = censor(truth.sample(x[:rows], seed=seed), end=8, dropout_rate=0.1, seed=seed)
    low, high = fitted(x[:rows], y, seed).predict_surv_band(x[rows:], times)
    true = truth.survival(x[rows:], times).T
    return rows, crossing, ((low <= true) & (true <= high)).mean(axis=None)


def bands():
    cases = [(n, c, seed) for n in (300, 1000, 4000) for c in (False, True) for seed in range(4)]
    rows = pd.DataFrame(Parallel(-1)(delayed(band_coverage)(*case) for case in cases))
    print(rows.pivot_table(2, 0, 1).rename_axis(index="rows", columns="crossing").round(2))


def forest():
    stick = yardstick()
    x, durations, events = stick.load("support")
    train, test = next(stick.folds(len(x)))
    y, matrix = as_sksurv(durations, events)[train], standardised(x, train)
    for label in "first call, with torch's lazy imports", "second call":
        start = time.perf_counter()
        fitted(x[train], y).predict_surv_df(x[test])
        middle = time.perf_counter()
        trees = RandomSurvivalForest(200, min_samples_leaf=15, n_jobs=-1).fit(matrix[train], y)
        trees.predict_survival_function(matrix[test], return_array=True)
        ours, theirs = middle - start, time.perf_counter() - middle
        print(
            f"{label}: ISFEstimator {ours:.1f} s, forest {theirs:.1f} s, ratio {ours / theirs:.2f}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, unseen, simulations, bands, forest)}
    for name in sys.argv[1:] or parts:
        parts[name]()
