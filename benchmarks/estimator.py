"""ISFEstimator's defaults. Name the parts to run, or none for all:

small: small, rare-event and wide data, against ridge Cox.
forest: time against a random survival forest.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import sksurv.datasets
from sklearn.model_selection import GridSearchCV
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from pycox_isf import ISFEstimator, study
from pycox_isf.simulate import Weibull, censor

from .data import folds, load, standardised


def fitted(x, y, seed=0):
    return ISFEstimator(random_state=seed, verbose=False).fit(x, y)


def tuned_cox(x, durations, events):
    """Ridge Cox with its penalty chosen by cross-validation."""
    ridge = CoxnetSurvivalAnalysis(l1_ratio=1e-6, fit_baseline_model=True)
    grid = {"alphas": [[alpha] for alpha in (0.003, 0.03, 0.3, 3, 30) if alpha > x.shape[1] / 1e4]}
    with warnings.catch_warnings(action="ignore"):  # The weakest penalties fail on wide data.
        return (
            GridSearchCV(ridge, grid, cv=3)
            .fit(x, Surv.from_arrays(events, durations))
            .best_estimator_
        )


def linear_truth(rows, columns, **censoring):
    x = np.random.default_rng(rows).normal(size=(rows, columns))
    truth = Weibull(0.1, 1.2, np.r_[0.7, -0.5, 0.4, 0.3, np.zeros(columns - 4)])
    return x, censor(truth.sample(x, seed=0), seed=0, **censoring)


def small():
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


def forest():
    x, durations, events = load("SUPPORT")
    train, test = folds(len(x))[0]
    y, matrix = Surv.from_arrays(events, durations)[train], standardised(x, train)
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
    parts = {part.__name__: part for part in (small, forest)}
    for name in sys.argv[1:] or parts:
        parts[name]()
